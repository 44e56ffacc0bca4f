package federate_test

import (
	"flag"
	"testing"

	_ "github.com/federate/federate"
	"github.com/federate/federate/internal/difftest"
)

var rewrite = flag.Bool("rewrite", false, "update the plans and other expected text in testdata/*.txt")

// TestCases runs the text cases. Package difftest describes their language.
func TestCases(t *testing.T) {
	difftest.RunFiles(t, "testdata/*.txt", *rewrite)
}
