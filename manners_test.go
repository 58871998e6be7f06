package cacheon_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/runner"
	"github.com/cacheon-go/cacheon/verify/tensor"
	"github.com/google/go-cmp/cmp"
)

func errorOf[T any](_ T, err error) error { return err }

// A problem.List would blame a bundle, and there is none to blame.
func TestMissingArgumentsAreErrors(t *testing.T) {
	ctx := t.Context()
	r, pool := runner.New(runner.Options{}), python.NewPool(nil, python.Options{})
	defer r.Close()
	defer pool.Close()
	silu, _ := catalog.Default().Slot("activation.silu_and_mul")
	idle := verify.Func(func(*verify.Call) error { return nil })
	calls := map[string]error{
		"manifest.Load":       errorOf(manifest.Load(nil)),
		"manifest.New":        errorOf(manifest.New(nil, manifest.Options{})),
		"manifest.New, zero":  errorOf(manifest.New(new(manifest.Tree), manifest.Options{})),
		"copydetect.LoadCode": errorOf(copydetect.LoadCode(nil)),
		"Index.Add":           copydetect.NewIndex(copydetect.Options{}).Add(copydetect.Entry{}),
		"stats.Run":           errorOf(stats.Run(ctx, nil, nil, stats.Options{})),
		"tensor.Quantize":     errorOf(tensor.Quantize(nil)),
		"Case.Expect":         errorOf(new(reference.Case).Expect(ctx, nil)),
		"verify.Run, kernel":  errorOf(verify.Run(ctx, silu, nil, verify.Options{})),
		"verify.Run, slot":    errorOf(verify.Run(ctx, catalog.Slot{}, idle, verify.Options{})),
		"verify.OpenHarness":  errorOf(verify.OpenHarness(ctx, silu, nil, verify.Options{})),
		"bench.Run":           errorOf(bench.Run(ctx, silu, nil, nil, bench.Options{})),
		"compile.CUDA":        errorOf(compile.CUDA(ctx, nil, "k.cu", compile.Options{})),
	}
	for kind, b := range map[string]*manifest.Bundle{", nil": nil, ", zero": {}} {
		calls["resolve.Bundle"+kind] = errorOf(resolve.Bundle(b, resolve.Options{}))
		calls["scan.Bundle"+kind] = errorOf(scan.Bundle(ctx, b, scan.Options{}))
		calls["copydetect.Take"+kind] = errorOf(copydetect.Take(b))
		calls["Runner.Verify"+kind] = errorOf(r.Verify(ctx, b, verify.Options{}))
		calls["bench.Bundle"+kind] = errorOf(bench.Bundle(ctx, nil, b, r.Kernel, bench.Options{}))
		calls["Pool.Compile"+kind] = errorOf(pool.Compile(ctx, b, python.CompileOptions{}))
		calls["Pool.Kernel"+kind] = errorOf(pool.Kernel(b, manifest.Row{}).Start(ctx, verify.Setup{Ranks: 1}))
		calls["intake.Check"+kind] = errorOf(intake.Check(ctx, intake.Request{Bundle: b}, intake.Options{}))
	}
	for name, err := range calls {
		if _, blames := errors.AsType[problem.List](err); err == nil || blames {
			t.Errorf("%s: %#v", name, err)
		}
	}
}

func TestFaultyTensorsNeverPass(t *testing.T) {
	good := tensor.New(catalog.Float32, 2, 4)
	for name, bad := range map[string]*tensor.Tensor{
		"nil": nil, "zero": {}, "short": {Layout: good.Layout, Data: good.Data[:8:8]}, "another shape": tensor.New(catalog.Float32, 4, 2),
	} {
		for _, pair := range [][2]*tensor.Tensor{{good, bad}, {bad, good}} {
			if (verify.Comparator{Mode: catalog.AllClose}).Compare(pair[0], pair[1]).Pass ||
				verify.CompareBound(pair[0], pair[1], &reference.Bound{Scale: []float32{1, 1}}).Pass ||
				verify.Mutation(pair[0], pair[1]).String() != "the dtype or the shape differs" {
				t.Errorf("%s passed", name)
			}
		}
	}
	if verify.CompareBound(good, good, nil).Pass {
		t.Error("a missing bound passed")
	}
}

func roundTrip[T any](t *testing.T) func(T, error) {
	return func(result T, err error) {
		t.Helper()
		var again T
		first, marshalErr := json.Marshal(result)
		if err = errors.Join(err, marshalErr, json.Unmarshal(first, &again)); err != nil {
			t.Fatalf("%T: %v", result, err)
		}
		second, err := json.Marshal(again)
		if diff := cmp.Diff(string(first), string(second)); diff != "" || err != nil {
			t.Errorf("%T: %v %s", result, err, diff)
		}
	}
}

func TestResultsSurviveJSON(t *testing.T) {
	ctx := t.Context()
	silu, _ := catalog.Default().Slot("activation.silu_and_mul")
	files, _ := starter.For(silu.ID)
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	fingerprint, err := copydetect.Take(b)
	entries := []copydetect.Entry{{ID: "a", Fingerprint: fingerprint}, {ID: "b", Fingerprint: fingerprint}}
	idle := verify.Func(func(*verify.Call) error { return nil }) // leaves NaN in its report
	oneCase := verify.Options{Device: verify.CPU, Case: "shape-0"}

	roundTrip[[]copydetect.Entry](t)(entries, err)
	roundTrip[*copydetect.Relations](t)(copydetect.Survey(ctx, entries, copydetect.Options{}))
	roundTrip[*resolve.Resolution](t)(resolve.Bundle(b, resolve.Options{}))
	roundTrip[resolve.Choice](t)(resolve.Choose(resolve.Change{Outside: []string{"batching"}}, resolve.ChooseOptions{}), nil)
	roundTrip[*scan.Report](t)(scan.Refusal(t.Context(), nil, problem.List{problem.Errorf("symlink", "not allowed")}))
	roundTrip[stats.Verdict](t)(stats.Bracket{Baseline: []float64{100}, Candidate: []float64{103}}.Judge(stats.Policy{}))
	roundTrip[*verify.Report](t)(verify.Run(ctx, silu, idle, oneCase))
	roundTrip[*bench.Report](t)(bench.Run(ctx, silu, idle, idle, bench.Options{Verify: oneCase}))
}
