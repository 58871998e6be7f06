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

	documented := map[string]bool{}
	for _, key := range readPage(t, "docs/problems.md").keys {
		if documented[key.text] {
			t.Errorf("%s: %s has a row already", key.at, key.text)
		}
		if documented[key.text] = true; !emitted[key.text] {
			t.Errorf("%s: nothing emits %s", key.at, key.text)
		}
	}
	for _, code := range slices.Sorted(maps.Keys(emitted)) {
		if _, listed := problem.Lookup(code); code != "" && !(listed && documented[code]) {
			t.Errorf("add %s to problem/table.go, and run go test ./problem -update", code)
		}
	}
}
