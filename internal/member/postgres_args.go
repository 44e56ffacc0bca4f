package member

import (
	"context"
	"database/sql/driver"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lib/pq"
	"github.com/lib/pq/oid"

	"github.com/federate/federate/internal/dialect"
)

func (p *postgresConnector) CheckNamedValue(arg *driver.NamedValue) (err error) {
	if driver.IsValue(arg.Value) {
		return nil
	}
	if binary, ok := arg.Value.(interface{ BinaryValue() ([]byte, error) }); ok && p.rawBytes {
		arg.Value, err = binary.BinaryValue()
		return err
	}
	switch v := underlying(arg.Value); {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		arg.Value, err = pq.Array(v.Interface()).Value()
	case v.Kind() == reflect.Uint64 && v.Uint() >= math.MaxInt64:
		arg.Value = strconv.FormatUint(v.Uint(), 10)
	default:
		return convertByDefault(arg)
	}
	return err
}

// underlying follows pointers. It returns the zero Value for nil and for a value that converts itself.
func underlying(value any) reflect.Value {
	v := reflect.ValueOf(value)
	for v.IsValid() {
		if _, ok := v.Interface().(driver.Valuer); ok {
			return reflect.Value{}
		}
		if v.Kind() != reflect.Pointer {
			break
		}
		v = v.Elem()
	}
	return v
}

func convertByDefault(arg *driver.NamedValue) error {
	value, err := driver.DefaultParameterConverter.ConvertValue(arg.Value)
	if err == nil {
		arg.Value = value
	}
	return err
}

// encode makes arguments mean under binary_parameters what they mean without it. There lib/pq sends
// each []byte as binary and each string as text; without it, the parameter's type decides.
func (c *postgresConn) encode(ctx context.Context, st dialect.Statement) ([]driver.NamedValue, error) {
	args, copied := st.Args, false
	if c.connector.rawBytes {
		return args, nil
	}
	var isBytea []bool
	for i, arg := range st.Args {
		text, isString := arg.Value.(string)
		if bytes, _ := arg.Value.([]byte); bytes != nil {
			text = string(bytes)
		} else if !isString {
			continue
		}
		binary := false
		if !readsAsItself(text) {
			if isBytea == nil {
				var err error
				if isBytea, err = c.findByteaParams(ctx, st.SQL); err != nil {
					return nil, err
				}
			}
			binary = i < len(isBytea) && isBytea[i]
		}
		if binary != isString {
			continue
		}
		if !copied {
			args, copied = slices.Clone(args), true
		}
		if binary {
			args[i].Value = []byte(text)
		} else {
			args[i].Value = text
		}
	}
	return args, nil
}

// readsAsItself reports text that gives the same bytes when the server reads it as a bytea.
func readsAsItself(text string) bool {
	return strings.IndexByte(text, '\\') < 0 && strings.IndexByte(text, 0) < 0 && utf8.ValidString(text)
}

const maxByteaStatements = 256

func (c *postgresConn) findByteaParams(ctx context.Context, sql string) ([]bool, error) {
	if isBytea, ok := c.byteaParams[sql]; ok && c.generation == c.pool.generation.Load() {
		return isBytea, nil
	}
	isBytea := []bool{}
	if verbOf(sql) == "copy" {
		return isBytea, nil
	}
	describe := func() error {
		stmt, err := c.prepare(sql)
		if err != nil {
			return err
		}
		defer stmt.Close()
		types, err := peek(stmt, reflect.Slice, "paramTyps")
		for i := 0; err == nil && i < types.Len(); i++ {
			isBytea = append(isBytea, types.Index(i).Uint() == uint64(oid.T_bytea))
		}
		return err
	}
	if err := c.pinned(ctx, func() error { return c.do(ctx, describe) }); err != nil {
		return nil, err
	}
	if c.byteaParams == nil || len(c.byteaParams) >= maxByteaStatements {
		c.byteaParams = map[string][]bool{}
	}
	if len(sql) <= maxCachedText {
		c.byteaParams[sql] = isBytea
	}
	return isBytea, nil
}
