package session

import (
	"database/sql/driver"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/federate/federate/internal/dialect"
)

// storedWrite is a loggedWrite in JSON.
type storedWrite struct {
	// SQL is left out if it is that of the write before.
	SQL    *storedValue  `json:"sql,omitempty"`
	Args   []storedValue `json:"args,omitempty"`
	Names  []string      `json:"names,omitempty"`
	Tables []storedTable `json:"tables,omitempty"`
	Count  int64         `json:"count"`
	Failed bool          `json:"failed,omitempty"`
}

type storedTable struct {
	// Relation has no rows.
	Relation dialect.Relation `json:"relation"`
	Rows     [][]storedValue  `json:"rows"`
}

func storeWrite(w loggedWrite) storedWrite {
	stored := storedWrite{SQL: &storedValue{w.statement.SQL}, Count: w.count, Failed: w.failed}
	for i, arg := range w.statement.Args {
		stored.Args = append(stored.Args, storedValue{arg.Value})
		if arg.Name != "" {
			stored.Names = append(append(stored.Names, make([]string, i-len(stored.Names))...), arg.Name)
		}
	}
	for _, table := range w.statement.Tables {
		t := storedTable{Relation: *table, Rows: storeRows(table.Rows)}
		t.Relation.Rows = nil
		stored.Tables = append(stored.Tables, t)
	}
	return stored
}

func (stored storedWrite) load(previousSQL string) loggedWrite {
	w := loggedWrite{statement: statement(previousSQL, loadRow(stored.Args)), count: stored.Count, failed: stored.Failed}
	if stored.SQL != nil {
		w.statement.SQL, _ = stored.SQL.value.(string)
	}
	for i, name := range stored.Names[:min(len(stored.Names), len(stored.Args))] {
		w.statement.Args[i].Name = name
	}
	for _, t := range stored.Tables {
		for _, row := range t.Rows {
			t.Relation.Rows = append(t.Relation.Rows, loadRow(row))
		}
		w.statement.Tables = append(w.statement.Tables, &t.Relation)
	}
	return w
}

func storeRows(rows [][]driver.Value) [][]storedValue {
	stored := make([][]storedValue, len(rows))
	for i, row := range rows {
		stored[i] = make([]storedValue, len(row))
		for j, v := range row {
			stored[i][j].value = v
		}
	}
	return stored
}

func loadRow(stored []storedValue) []driver.Value {
	row := make([]driver.Value, len(stored))
	for i, v := range stored {
		row[i] = v.value
	}
	return row
}

// storedValue is a value as text that keeps its type and every bit: "int:7", "text:seven", "null:".
type storedValue struct{ value driver.Value }

func (s storedValue) MarshalText() ([]byte, error) {
	switch v := s.value.(type) {
	case nil:
		return []byte("null:"), nil
	case int64:
		return strconv.AppendInt([]byte("int:"), v, 10), nil
	case float64:
		return strconv.AppendFloat([]byte("real:"), v, 'g', -1, 64), nil
	case bool:
		return strconv.AppendBool([]byte("bool:"), v), nil
	case time.Time:
		_, offset := v.Zone()
		return fmt.Appendf(nil, "time:%d %d %d", v.Unix(), v.Nanosecond(), offset), nil
	case []byte:
		if v == nil {
			return []byte("null:"), nil
		}
		return base64.StdEncoding.AppendEncode([]byte("blob:"), v), nil
	case string:
		if !utf8.ValidString(v) {
			return base64.StdEncoding.AppendEncode([]byte("bytes:"), []byte(v)), nil
		}
		return []byte("text:" + v), nil
	}
	return nil, fmt.Errorf("federate: a value of type %T cannot be stored for recovery", s.value)
}

func (s *storedValue) UnmarshalText(text []byte) (err error) {
	switch kind, body, _ := strings.Cut(string(text), ":"); kind {
	case "null":
		s.value = nil
	case "int":
		s.value, err = strconv.ParseInt(body, 10, 64)
	case "real":
		s.value, err = strconv.ParseFloat(body, 64)
	case "bool":
		s.value, err = strconv.ParseBool(body)
	case "time":
		var seconds, nanoseconds int64
		var offset int
		_, err = fmt.Sscan(body, &seconds, &nanoseconds, &offset)
		s.value = time.Unix(seconds, nanoseconds).In(time.FixedZone("", offset))
	case "blob":
		s.value, err = base64.StdEncoding.DecodeString(body)
	case "bytes":
		var b []byte
		b, err = base64.StdEncoding.DecodeString(body)
		s.value = string(b)
	case "text":
		s.value = body
	default:
		err = fmt.Errorf("unknown kind of value %.10q", kind)
	}
	return err
}
