package calibrate

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/problem"
	starters "github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/google/go-cmp/cmp"
)

func TestMutants(t *testing.T) {
	const source = "N = 1\ndef f(x: T, y: T) -> None:\n    \"\"\"Doc.\"\"\"\n    y.add_(x - 2)  # note\n"
	var got []string
	for _, m := range must(Mutants(source, 0)) {
		got = append(got, m.Kind+" "+m.Line)
	}
	slices.Sort(got)
	want := []string{
		"dropped-term pass", "dropped-term y", "dropped-term y.add_(2)", "dropped-term y.add_(x)",
		"off-by-one y.add_(x - 1)", "off-by-one y.add_(x - 3)",
		"swapped-argument y.add_(2 - x)", "swapped-argument y.add_(y - 2)", "wrong-operator y.add_((x + 2))",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !cmp.Equal(must(Mutants(source, 1)), must(Mutants(source, 1))) || cmp.Equal(must(Mutants(source, 1)), must(Mutants(source, 2))) {
		t.Error("the order must follow the seed")
	}
}

// A fate is what became of a mutant.
type fate string

const (
	wrong     fate = "gave a wrong result"
	raised    fate = "raised"
	warned    fate = "failed only an open probe"
	unchanged fate = "cannot change the result"
	missed    fate = "was missed"
)

// survivors reads the mutants that are known to pass: each under a line
// "# same: why" if it cannot change a result, or "# missed: why" if it can.
func survivors() map[string]fate {
	known := map[string]fate{}
	var current fate
	for line := range strings.Lines(string(must(os.ReadFile("testdata/survivors.txt")))) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "# same:"):
			current = unchanged
		case strings.HasPrefix(line, "# missed:"):
			current = missed
		case line != "" && line[0] != '#':
			known[line] = current
		}
	}
	return known
}

// hunt verifies a mutant in each setting, the quickest case first, until one catches it.
func hunt(t *testing.T, s starter, m Mutant, settings []verify.Options) fate {
	result := missed
	for _, only := range []string{"plain", ""} {
		for _, opts := range settings {
			if only != "" && opts.DType != "" {
				continue
			}
			opts.Device, opts.Case = verify.CPU, only
			for _, r := range s.run(t, m.Source, false, opts) {
				switch {
				case r.Outcome == verify.NoDecision || r.Problems.Has(string(verify.FaultTimeout)): // no starter has a loop that could spin
					t.Fatalf("%v: %v", m, r.Problems)
				case r.Outcome == verify.Fail && slices.ContainsFunc(r.Failures(), func(p problem.Problem) bool { return strings.HasPrefix(p.Code, "kernel_") }):
					return raised
				case r.Outcome == verify.Fail:
					return wrong
				case slices.ContainsFunc(r.Rows[0].Probes, func(c verify.Case) bool { return c.Outcome == verify.Fail }):
					result = warned
				}
			}
		}
	}
	return result
}

// TestMutantsAreCaught tries a few mutants of each starter, chosen by CACHEON_SEED,
// or with CACHEON_LONG=1 all of them.
func TestMutantsAreCaught(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("CACHEON_SEED"), 10, 64)
	known, tally, tried := survivors(), map[fate]int{}, map[string]bool{}
	for _, target := range starters.Targets() {
		if target == "collective.moe_epilogue.v1" {
			continue // its functions are those of its members' starters
		}
		t.Run(target, func(t *testing.T) {
			s, settings, own := loadStarter(target), []verify.Options{{}}, map[fate]int{}
			defer func() { t.Log(own) }()
			if must(catalog.ProfileOf(catalog.DefaultModel)).Changes(target) {
				settings = append(settings, verify.Options{Model: catalog.DefaultModel})
			}
			settings = append(settings, verify.Options{DType: catalog.Float32}, verify.Options{DType: catalog.Float16})
			mutants := must(Mutants(s.source(), seed))
			mutants = slices.DeleteFunc(mutants, func(m Mutant) bool { return tried[m.String()] }) // starters share functions
			for i, m := range mutants {
				if tried[m.String()] = true; i >= 4 && !sweep.Long() {
					continue
				}
				result := hunt(t, s, m, settings)
				switch explained, ok := known[m.String()]; {
				case result == missed && ok:
					result = explained
				case result == missed:
					t.Errorf("survived, with no explanation: %v", m)
				case ok:
					t.Errorf("is listed as a survivor, but %s: %v", result, m)
				case result == warned:
					t.Logf("%s: %v", result, m)
				}
				tally[result]++
				own[result]++
			}
		})
	}
	for _, f := range []fate{wrong, raised, warned, missed, unchanged} {
		t.Logf("%4d %s", tally[f], f)
	}
	// Those that raise are too easy to count.
	if escaped := tally[warned] + tally[missed]; sweep.Long() && escaped*20 > escaped+tally[wrong] {
		t.Errorf("%d of the %d mutants that run and change the result were not failed; at most 5%% may be", escaped, escaped+tally[wrong])
	}
}
