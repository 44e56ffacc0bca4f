//go:build !cgo

package member

import (
	"strings"
	"testing"
)

func TestSQLiteWithoutCgoNamesTheCure(t *testing.T) {
	_, err := NewConnector(must(ParseURL("sqlite::memory:"))(t), Options{})
	if err == nil || !strings.Contains(err.Error(), "CGO_ENABLED=1") {
		t.Errorf("got %v", err)
	}
}
