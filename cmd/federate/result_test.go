package main

import (
	"testing"
	"time"
)

func TestResult_Table(t *testing.T) {
	noon := time.Date(2024, time.May, 6, 12, 0, 0, 0, time.UTC)
	got := result{
		columns: []string{"name", "amount", "at"},
		rows:    [][]any{{[]byte("Zoë"), 0.30000000000000004, noon}, {"東京都", int64(1200), nil}},
	}.table()
	const want = ` name   | amount | at
--------+--------+---------------------
 Zoë    |    0.3 | 2024-05-06 12:00:00
 東京都 |   1200 | NULL`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
