package bench_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/google/go-cmp/cmp"
)

func small(tokens ...int) bench.Options {
	opts := bench.Options{Verify: verify.Options{Case: "shape-0"}}
	for _, n := range tokens {
		opts.Shapes = append(opts.Shapes, shape(n, 64))
	}
	return opts
}

func run(t *testing.T, baseline, candidate verify.Kernel, opts bench.Options) *bench.Report {
	t.Helper()
	t.Setenv("PATH", "") // the device is simulated, so the real one's clocks are beside the point
	r := simulate(t, func(ctx context.Context) (*bench.Report, error) {
		return bench.Run(ctx, silu, baseline, candidate, opts)
	})
	if _, err := json.Marshal(r); err != nil {
		t.Error(err)
	}
	return r
}

// simulate runs a benchmark on a clock that only the simulated device moves.
func simulate(t *testing.T, f func(context.Context) (*bench.Report, error)) (r *bench.Report) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		if r, err = f(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
	return r
}

type summary struct {
	Decision problem.Verdict
	Reason   stats.Reason
	Shapes   []string
	Codes    []string
}

func summarise(r *bench.Report) summary {
	s := summary{Decision: r.Decision, Reason: r.Reason}
	for _, t := range r.Shapes {
		s.Shapes = append(s.Shapes, t.Summary())
	}
	for _, p := range r.Problems {
		s.Codes = append(s.Codes, p.Code)
	}
	return s
}

func TestEachShapeHasItsVerdict(t *testing.T) {
	d := newDevice(t)
	candidate := d.kernel(1)
	candidate.cost = func(rows int) float64 { return map[int]float64{1: 1.03, 2: 1, 8: 0.9}[rows] * 10_000 * float64(rows) }
	opts := small(1, 2, 8)
	opts.Share = 0.05
	r := run(t, d.kernel(1), candidate, opts)

	want := summary{stats.Pass, "", []string{"slower", "no gain", "faster"}, []string{"bench_shape_slower", "bench_immaterial"}}
	if diff := cmp.Diff(want, summarise(r)); diff != "" {
		t.Error(diff)
	}
	last, total := r.Shapes[2], 11/(1.03+2+7.2)
	for name, c := range map[string][3]float64{ // got, want, relative tolerance
		"speedup":         {last.Speedup, 1 / 0.9, 0.002},
		"control":         {last.Control, 1, 0.002},
		"overall speedup": {r.Speedup, total, 0.002},
		"seconds":         {last.CandidateSeconds, 72e-6, 0.05},
		"bandwidth":       {last.Bandwidth, 8 * 64 * 3 * 2 / last.CandidateSeconds, 1e-9},
		"bound":           {r.Materiality.Bound, 1 / (0.95 + 0.05/total), 1e-4},
	} {
		if math.Abs(c[0]/c[1]-1) > c[2] {
			t.Errorf("%s is %v, want %v", name, c[0], c[1])
		}
	}
	if !last.Graph || r.Cache != "cold" || r.Materiality.CouldClear || d.started.Load() != 2+4*3 {
		t.Errorf("graph %v, cache %s, could clear %v, %d sessions", last.Graph, r.Cache, r.Materiality.CouldClear, d.started.Load())
	}

	var svg bytes.Buffer
	var plot struct {
		Text []string `xml:"text"`
	}
	if err := errors.Join(r.WriteSVG(&svg), xml.Unmarshal(svg.Bytes(), &plot)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"num_tokens=8,d=64", "on <simulated>", "slower", "bar 1.005"} {
		if !strings.Contains(strings.Join(plot.Text, "\n"), want) {
			t.Errorf("the plot's text lacks %q", want)
		}
	}
}

func TestWarmAndEager(t *testing.T) {
	d, opts := newDevice(t), small(2)
	opts.Warm, opts.Eager = true, true
	r := run(t, d.kernel(1), d.kernel(1), opts)
	if s := r.Shapes[0]; s.Graph || r.Cache != "warm" || math.Abs(s.BaselineSeconds/10e-6-1) > 0.05 {
		t.Errorf("graph %v, cache %s, %v seconds", s.Graph, r.Cache, s.BaselineSeconds)
	}
}

func TestOnlyCorrectKernelsAreTimed(t *testing.T) {
	lazy := func(k *simulated) { k.f = func(*verify.Call) error { return nil } }
	tires := func(k *simulated) { k.tamper = func(n int, _ *verify.Reply) bool { return n < 4 } }
	answers := func(ns float64) func(*simulated) {
		return func(k *simulated) {
			k.tamper = func(_ int, reply *verify.Reply) bool { reply.Times[0][1] = ns; return true }
		}
	}
	for name, c := range map[string]struct {
		baseline, candidate func(*simulated)
		want                summary
	}{
		"wrong from the start":    {nil, lazy, summary{stats.Fail, bench.NotCorrect, nil, []string{"output_wrong"}}},
		"stops working if timed":  {nil, tires, summary{stats.Fail, bench.NotCorrect, nil, []string{"output_wrong"}}},
		"a wrong baseline":        {lazy, nil, summary{stats.NoDecision, bench.NotTimed, nil, []string{"bench_baseline_failed"}}},
		"a baseline that stops":   {tires, nil, summary{stats.NoDecision, bench.NotTimed, nil, []string{"bench_baseline_failed"}}},
		"a negative time":         {nil, answers(-1), summary{stats.NoDecision, bench.NotTimed, nil, []string{"bench_session_failed"}}},
		"a time that is no count": {nil, answers(math.NaN()), summary{stats.NoDecision, bench.NotTimed, nil, []string{"bench_session_failed"}}},
	} {
		d := newDevice(t)
		baseline, candidate := d.kernel(1), d.kernel(0.5)
		if c.baseline != nil {
			c.baseline(&baseline)
		} else {
			c.candidate(&candidate)
		}
		if diff := cmp.Diff(c.want, summarise(run(t, baseline, candidate, small(2)))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestNoisyProcessesDecideNothing(t *testing.T) {
	d := newDevice(t)
	d.processNoise = 0.1
	if r := run(t, d.kernel(1), d.kernel(0.99), small(2)); r.Reason != stats.SpeedNoise {
		t.Errorf("%s, %s", r.Decision, r.Explanation)
	}
}

func TestNoGPUIsNoDecision(t *testing.T) {
	r := run(t, verify.Func(siluAndMul), verify.Func(siluAndMul), small(2))
	if diff := cmp.Diff(summary{stats.NoDecision, bench.NotTimed, nil, []string{"environment_unavailable"}}, summarise(r)); diff != "" {
		t.Error(diff)
	}
}

func TestErrors(t *testing.T) {
	d := newDevice(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for want, change := range map[string]func(*bench.Options){
		"from 2 to 100":      func(o *bench.Options) { o.Rounds = 1 },
		"0.03 is 3%":         func(o *bench.Options) { o.Share = 3 },
		`has no key "width"`: func(o *bench.Options) { o.Shapes = []reference.Shape{{{Key: "width", Value: 8}}} },
		"d must be":          func(o *bench.Options) { o.Shapes = []reference.Shape{shape(1, 0)} },
	} {
		opts := small(2)
		change(&opts)
		if _, err := bench.Run(ctx, silu, d.kernel(1), d.kernel(1), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	opts := small(2)
	opts.Verify.Progress = func(text string) {
		if strings.Contains(text, "timing") {
			cancel()
		}
	}
	if _, err := bench.Run(ctx, silu, d.kernel(1), d.kernel(1), opts); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}
}

// variants makes a bundle with a row for each variant, with its predicate on last_dim.
func variants(t *testing.T, ranges map[string]string) *manifest.Bundle {
	t.Helper()
	text := "bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n"
	files := fstest.MapFS{"k.py": {Data: []byte("def f(x, out):\n    out.copy_(x)\n")}}
	for name, bounds := range ranges {
		text += "[[ops]]\nslot = \"activation.silu_and_mul\"\nsource = \"k.py\"\nentry = \"f\"\nvariant = \"" + name + "\"\nmetadata = \"metadata/" + name + ".json\"\n"
		files["metadata/"+name+".json"] = &fstest.MapFile{Data: []byte(`{"capabilities": {"last_dim": ` + bounds + `}}`)}
	}
	files["manifest.toml"] = &fstest.MapFile{Data: []byte(text)}
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestBundleMeetsTheBaselineRowOfEachCall(t *testing.T) {
	t.Setenv("PATH", "")
	d := newDevice(t)
	kernelFor := func(_ context.Context, _ *manifest.Bundle, row manifest.Row) (verify.Kernel, error) {
		return d.kernel(map[string]float64{"mine": 1, "narrow": 2, "wide": 0.5, manifest.DefaultVariant: 4}[row.Variant]), nil
	}
	candidate := variants(t, map[string]string{"mine": "[16, 32, 64, 2048]"})
	baseline := variants(t, map[string]string{"narrow": "[16, 2048]", "wide": "[32, 5760]"})
	opts := bench.Options{Verify: verify.Options{Parity: true}, Rounds: 2, Shapes: []reference.Shape{shape(2, 8), shape(2, 16), shape(2, 32), shape(2, 64)}}
	play := func(ctx context.Context) (*bench.Report, error) {
		return bench.Bundle(ctx, baseline, candidate, kernelFor, opts)
	}
	r := simulate(t, play)
	got, skipped := summarise(r), 0
	for _, code := range got.Codes {
		skipped += count(code == "bench_shape_not_timed")
	}
	if diff := cmp.Diff([]string{"faster", "slower"}, got.Shapes); diff != "" || skipped != 2 || r.Starter {
		t.Errorf("%s%v", diff, r.Problems)
	}

	opts.Verify.Case = "shape-0"
	baseline, candidate = nil, variants(t, map[string]string{"mine": `{"min": 2}`})
	r = simulate(t, play)
	if !r.Starter || !strings.Contains(r.Conditions(), "starter") || math.Abs(r.Speedup-4) > 0.05 {
		t.Errorf("%s: %s\n%v", r.Conditions(), r.Explanation, r.Problems)
	}
}
