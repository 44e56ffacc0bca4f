package suites

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/federate/federate"
	"github.com/federate/federate/internal/difftest"
	"github.com/federate/federate/internal/testdb"
)

const (
	sharedDir = "../../../shared"
	members   = 3
)

func readShared(t *testing.T, name string) string {
	t.Helper()
	if _, err := os.Stat(sharedDir); errors.Is(err, fs.ErrNotExist) {
		testdb.Missing(t, "there is no folder named shared beside the repository")
	}
	text, err := os.ReadFile(filepath.Join(sharedDir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// eachMixture runs f on members of each engine, and on all three mixed with each as home.
func eachMixture(t *testing.T, f func(t *testing.T, engines []testdb.Engine)) {
	t.Helper()
	for _, e := range testdb.Engines {
		t.Run(string(e), func(t *testing.T) { f(t, difftest.Uniform(e, members)) })
	}
	for _, e := range testdb.Engines {
		t.Run("mixed-"+string(e), func(t *testing.T) { f(t, difftest.Mixed(e, members)) })
	}
}

// floatDigits allows for the order of addition where money is stored as floats. Elsewhere every digit counts.
func floatDigits(home testdb.Engine) int {
	if home == testdb.SQLite {
		return 12
	}
	return 0
}
