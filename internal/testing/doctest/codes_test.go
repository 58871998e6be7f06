package doctest

import (
	"maps"
	"slices"
	"testing"
)

func TestProblemCodesAreDocumented(t *testing.T) {
	pkgs := module(t)
	emitted := traceConstants(pkgs).reaching("problem", "Problem", "Code")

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
		if code != "" && !documented[code] {
			t.Errorf("docs/problems.md has no row for %s", code)
		}
	}
}
