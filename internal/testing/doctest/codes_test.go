package doctest

import (
	"go/constant"
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/problem"
)

// TestProblemCodesAreDocumented holds the table that "cacheon codes" prints, and each
// table of codes in the manual, against the codes that the source can report.
func TestProblemCodesAreDocumented(t *testing.T) {
	pkgs := module(t)
	emitted := traceConstants(pkgs).reaching("problem", "Problem", "Code")
	// A worker's fault arrives as JSON, and its kind becomes the code.
	for _, p := range pkgs {
		for _, name := range p.Types.Scope().Names() {
			if c, ok := p.Types.Scope().Lookup(name).(*types.Const); ok && strings.HasSuffix(c.Type().String(), "/verify.FaultKind") {
				emitted[constant.StringVal(c.Val())] = true
			}
		}
	}

	for _, code := range problem.Codes() {
		if !emitted[code.Name] {
			t.Errorf("problem/table.go lists %s, but nothing emits it", code.Name)
		}
	}
	for _, code := range slices.Sorted(maps.Keys(emitted)) {
		if _, listed := problem.Lookup(code); code != "" && !listed {
			t.Errorf("add %s to problem/table.go", code)
		}
	}
	for _, p := range readPages(t) {
		for _, key := range p.keys {
			if !emitted[key.text] {
				t.Errorf("%s: nothing emits %s", key.at, key.text)
			}
		}
	}
}
