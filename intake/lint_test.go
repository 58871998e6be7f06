package intake_test

import (
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/lint"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestStaticCheckFindsWhatLintDoes(t *testing.T) {
	for _, c := range slices.Concat(casefile.Glob(t, "../resolve/testdata/*/*.txtar"), casefile.Glob(t, "../scan/testdata/conformance/*.txtar")) {
		dir := c.Dir(t)
		checked, err := intake.Check(t.Context(), intake.Request{Path: dir}, intake.Options{Static: true})
		if err != nil {
			t.Fatal(c.Name, err)
		}
		linted, err := lint.Open(t.Context(), dir, lint.Options{})
		if err != nil {
			t.Fatal(c.Name, err)
		}
		var found problem.List
		for _, g := range checked.Gates {
			found = append(found, g.Problems...)
		}
		if diff := cmp.Diff(linted.Problems, lint.NewReport(nil, "", found).Problems, cmpopts.IgnoreFields(problem.Problem{}, "Extra")); diff != "" || checked.OK != (linted.Problems.Err() == nil) {
			t.Errorf("%s: ok is %v: %s", c.Name, checked.OK, diff)
		}
	}
}
