package federate_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/federate/federate/internal/shop"
)

// FuzzPlan checks that no text makes the planner panic or hang. It only explains, so the tables never change.
func FuzzPlan(f *testing.F) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil {
		f.Fatal(err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, " orders") && line[0] >= 'A' && line[0] <= 'Z' {
				f.Add(line)
			}
		}
	}
	db, err := sql.Open("federate", "federate["+shop.Placement+"]:sqlite::memory:;sqlite::memory:;sqlite::memory:")
	if err != nil {
		f.Fatal(err)
	}
	defer db.Close()
	if err := shop.Load(f.Context(), db, shop.SQLite, shop.Generate(shop.Small, 1)...); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, ";") {
			return // what follows it would run
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := spell(ctx, db, "EXPLAIN FEDERATE "+text, 1, "x"); err != nil && (strings.Contains(err.Error(), "internal error") || ctx.Err() != nil) {
			t.Fatal(err)
		}
	})
}
