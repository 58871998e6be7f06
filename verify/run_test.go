package verify_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
	"github.com/google/go-cmp/cmp"
)

const siluSlot = "activation.silu_and_mul"

func slotOf(t testing.TB, id string) catalog.Slot {
	t.Helper()
	slot, ok := catalog.Default().Slot(id)
	if !ok {
		t.Fatalf("no slot %q", id)
	}
	return slot
}

func silu(c *verify.Call) error { return siluRows(c, c.Tensor("out").Rows(), 1) }

func siluRows(c *verify.Call, rows int, gain float32) error {
	x, out := c.Tensor("x"), c.Tensor("out")
	d := out.Width()
	row := make([]float32, 2*d)
	for r := range rows {
		x.Read(row, r*2*d)
		for j, gate := range row[:d] {
			row[j] = gain * gate / (1 + float32(math.Exp(float64(-gate)))) * row[d+j]
		}
		out.Write(row[:d], r*d)
	}
	return nil
}

// after returns a right kernel that then does something more.
func after(f func(c *verify.Call)) verify.Func {
	return func(c *verify.Call) error {
		defer f(c)
		return silu(c)
	}
}

func shape(tokens, d int) reference.Shape {
	return reference.Shape{{Key: "num_tokens", Value: tokens}, {Key: "d", Value: d}}
}

// small gives silu two small shapes and three probes, to keep the tests quick.
func small(t testing.TB, opts verify.Options) verify.Options {
	t.Helper()
	def, err := reference.For(slotOf(t, siluSlot), "")
	if err != nil {
		t.Fatal(err)
	}
	def.Shapes = []reference.Shape{shape(8, 64), shape(30, 256)}
	def.Axes = nil
	def.Extra = func(reference.Config) []reference.Probe {
		return []reference.Probe{
			{Name: "thirteen", Why: "an odd width", Shape: shape(3, 13), Open: true},
			{Name: "one-token", Why: "a single row", Shape: shape(1, 64)},
			{Name: "wide", Why: "a wide row", Shape: shape(16, 512)},
		}
	}
	opts.Definitions, opts.Search = []*reference.Definition{def}, -1
	return opts
}

func run(t testing.TB, k verify.Kernel, opts verify.Options) *verify.Report {
	t.Helper()
	r, err := verify.Run(t.Context(), slotOf(t, siluSlot), k, small(t, opts))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Fatal(err)
	}
	return r
}

// A verdict is what the tables compare: both outcomes and the first problem's code.
type verdict struct {
	Outcome, Parity verify.Outcome
	Code            string
}

func check(t *testing.T, r *verify.Report, want verdict, message string) {
	t.Helper()
	got, text := verdict{Outcome: r.Outcome, Parity: r.ParityOutcome}, ""
	if len(r.Problems) > 0 {
		got.Code, text = r.Problems[0].Code, r.Problems[0].Message
	}
	if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(text, message) {
		t.Errorf("-want +got:\n%s\nwant the message to hold %q:\n%v\n%v", diff, message, r.Rows, r.Problems)
	}
}

const (
	pass, numerical, fail = verify.Pass, verify.NumericalPass, verify.Fail
	undecided, notApply   = verify.NoDecision, verify.NotApplicable
)

func TestGoKernels(t *testing.T) {
	pastEnd := after(func(c *verify.Call) { out := c.Tensor("out"); out.Data[:len(out.Data)+1][len(out.Data)] = 0 })
	oddWidth := after(func(c *verify.Call) {
		if out := c.Tensor("out"); out.Width() == 13 {
			out.Set(0, 99)
		}
	})
	cache := map[*byte][]byte{}
	release := make(chan struct{})
	defer close(release)
	tests := []struct {
		name    string
		f       verify.Func
		opts    verify.Options
		want    verdict
		message string
	}{
		{name: "right", f: silu, want: verdict{numerical, numerical, ""}},
		{name: "right in float32", f: silu, opts: verify.Options{DType: "fp32", Seed: -5}, want: verdict{numerical, numerical, ""}},
		{name: "skips a row", f: func(c *verify.Call) error { return siluRows(c, c.Tensor("out").Rows()-1, 1) },
			want: verdict{fail, fail, "output_wrong"}, message: "last row never written"},
		{name: "slightly high", f: func(c *verify.Call) error { return siluRows(c, c.Tensor("out").Rows(), 1.005) }, opts: verify.Options{DType: catalog.Float16},
			want: verdict{fail, numerical, "output_imprecise"}},
		{name: "mutates", f: after(func(c *verify.Call) { c.Tensor("x").Set(5, 42) }),
			want: verdict{fail, fail, "input_mutated"}, message: "input 'x' was mutated: x[0, 5] = 42"},
		{name: "stores past the end", f: pastEnd, want: verdict{fail, numerical, "out_of_bounds_store"}, message: "'out': the kernel stored past the end"},
		{name: "stores past the end, parity", f: pastEnd, opts: verify.Options{Parity: true}, want: verdict{numerical, numerical, ""}},
		{name: "rebinds", f: after(func(c *verify.Call) { out := c.Tensor("out"); out.Data = slices.Clone(out.Data) }),
			want: verdict{fail, fail, "binding_changed"}, message: "'out' no longer uses"},
		{name: "returns an error", f: func(*verify.Call) error { return errors.New("no") }, want: verdict{fail, fail, "kernel_raised"}, message: "kernel raised: no"},
		{name: "panics", f: func(c *verify.Call) error { c.Float("eps"); return nil }, want: verdict{fail, fail, "kernel_raised"}, message: `no float argument "eps"`},
		{name: "hangs", f: func(*verify.Call) error { <-release; return nil }, opts: verify.Options{Timeout: 10 * time.Millisecond}, want: verdict{fail, fail, "kernel_timeout"}},
		{name: "caches by address", f: func(c *verify.Call) error {
			out := c.Tensor("out")
			if old, ok := cache[&out.Data[0]]; ok && len(old) == len(out.Data) {
				copy(out.Data, old)
				return nil
			}
			defer func() { cache[&out.Data[0]] = slices.Clone(out.Data) }()
			return silu(c)
		}, want: verdict{fail, numerical, "output_wrong"}, message: "called again with new values"},
		{name: "takes the maximum with the output", f: func(c *verify.Call) error {
			out := c.Tensor("out")
			old := out.Float32s()
			err := silu(c)
			for i, v := range old {
				if float64(v) > out.At(i) {
					out.Set(i, float64(v))
				}
			}
			return err
		}, want: verdict{fail, numerical, "output_wrong"}, message: "every element never written"},
		{name: "fails an open probe, which is not run", f: oddWidth, want: verdict{numerical, numerical, ""}},
		{name: "fails an open probe, strict", f: oddWidth, opts: verify.Options{Strict: true}, want: verdict{fail, numerical, "output_wrong"}},
		{name: "no GPU", f: silu, opts: verify.Options{Device: verify.CUDA}, want: verdict{undecided, undecided, "environment_unavailable"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) { check(t, run(t, test.f, test.opts), test.want, test.message) })
	}
}

func refuse(op verify.Op, f verify.Fault) func(int, verify.Step) *verify.Fault {
	return func(_ int, step verify.Step) *verify.Fault {
		if f := f; step.Op == op {
			return &f
		}
		return nil
	}
}

func TestGraphPhases(t *testing.T) {
	const (
		no, ok    = verify.PhaseNotRun, verify.PhasePassed
		bad, lost = verify.PhaseCandidateFailed, verify.PhaseInfrastructureFailed
	)
	raised := verify.Fault{Kind: verify.FaultRaised, Blame: verify.BlameCandidate, Message: "boom"}
	tests := []struct {
		name    string
		gpu     simulatedGPU
		want    verdict
		phases  []verify.Phase
		replays int
		code    string
	}{
		{"right", simulatedGPU{}, verdict{pass, pass, ""}, []verify.Phase{ok, ok, ok}, 3, "graph_verification_pass"},
		{"slow to wake", simulatedGPU{wake: 60 * time.Millisecond}, verdict{pass, pass, ""}, []verify.Phase{ok, ok, ok}, 3, "graph_verification_pass"},
		{"slow, and without graphs", simulatedGPU{wake: 60 * time.Millisecond, noGraphs: true}, verdict{numerical, numerical, "graphs_not_verified"}, []verify.Phase{ok, lost, no}, 0, "graph_evidence_incomplete"},
		{"raises", simulatedGPU{fault: refuse(verify.OpCall, raised)}, verdict{fail, fail, "kernel_raised"}, []verify.Phase{bad, no, no}, 0, "graph_eager_failed"},
		{"cannot be captured", simulatedGPU{fault: refuse(verify.OpCapture, raised)}, verdict{fail, fail, "kernel_raised"}, []verify.Phase{ok, bad, no}, 0, "graph_capture_failed"},
		{"an empty graph", simulatedGPU{frozen: true}, verdict{fail, fail, "output_wrong"}, []verify.Phase{ok, ok, bad}, 1, "graph_replay_failed"},
		{"faults on replay", simulatedGPU{fault: refuse(verify.OpReplay, verify.Fault{Kind: verify.FaultDevice, Blame: verify.BlameCandidate, Fatal: true})},
			verdict{fail, fail, "device_fault"}, []verify.Phase{ok, ok, lost}, 0, "graph_evidence_incomplete"},
		{"our fault", simulatedGPU{fault: refuse(verify.OpStage, verify.Fault{Kind: verify.FaultUnavailable, Blame: verify.BlameInfrastructure, Fatal: true})},
			verdict{undecided, undecided, "environment_unavailable"}, []verify.Phase{lost, no, no}, 0, "graph_evidence_incomplete"},
		{"does not load", simulatedGPU{fault: refuse(verify.OpLoad, verify.Fault{Kind: verify.FaultLoad, Blame: verify.BlameCandidate})},
			verdict{fail, fail, "kernel_load_failed"}, []verify.Phase{no, no, no}, 0, "graph_evidence_incomplete"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			test.gpu.f = silu
			r := run(t, test.gpu, verify.Options{})
			check(t, r, test.want, "")
			c := r.Rows[0].Cases[0]
			if got := []verify.Phase{c.Eager, c.Capture, c.Replay}; !slices.Equal(got, test.phases) || c.Replays != test.replays || r.Graphs.Code != test.code {
				t.Errorf("got %v, %d replays, %+v; want %v, %d, %s", got, c.Replays, r.Graphs, test.phases, test.replays, test.code)
			}
			if verified := r.Rows[0].Graph == verify.GraphsVerified; verified != (r.Outcome == pass) {
				t.Errorf("graph=%s with outcome %s", r.Rows[0].Graph, r.Outcome)
			}
		})
	}
}

func rowWith(t testing.TB, metadata string) *manifest.Row {
	t.Helper()
	m, problems := manifest.ParseMetadata([]byte(metadata))
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	return &manifest.Row{Metadata: m, Domain: manifest.NewDomain(manifest.Op{}, m)}
}

func TestDomains(t *testing.T) {
	tests := []struct {
		metadata string
		parity   bool
		want     verdict
		line     string
	}{
		{`{"max_last_dim": 128}`, false, verdict{numerical, numerical, ""},
			"N/A shape={'num_tokens': 39, 'd': 256}  validator N/A (outside declared capability domain): last_dim outside_domain: expected at most 128, got 512"},
		{`{"dtypes": ["float32"]}`, false, verdict{notApply, notApply, "not_applicable"}, "[N/A] activation.silu_and_mul"},
		{`{"architectures": ["sm90"]}`, false, verdict{notApply, notApply, "not_applicable"}, "architecture missing"},
		{`{"capabilities": {"last_dim": 1024}}`, false, verdict{numerical, fail, "no_applicable_shape"}, "parity=FAIL"},
		{`{"capabilities": {"last_dim": 1024}}`, true, verdict{fail, fail, "no_applicable_shape"}, "coverage=0/1 n/a=2"},
		{`{"capabilities": {"last_dim": 7}}`, false, verdict{fail, fail, "no_applicable_shape"}, "[FAIL]"},
	}
	for _, test := range tests {
		t.Run(test.metadata, func(t *testing.T) {
			r := run(t, verify.Func(silu), verify.Options{Row: rowWith(t, test.metadata), Parity: test.parity})
			check(t, r, test.want, "")
			if text := r.Rows[0].String(); !strings.Contains(text, test.line) {
				t.Errorf("no %q in\n%s", test.line, text)
			}
		})
	}
}

func TestValidatorsCaseDigest(t *testing.T) {
	opts := verify.Options{DType: catalog.Float32, Case: "shape-0"}
	r, err := verify.Run(t.Context(), slotOf(t, siluSlot), verify.Func(silu), opts)
	if err != nil {
		t.Fatal(err)
	}
	c := r.Rows[0].Cases[0]
	if c.Digest != "dcdbcde012708a64763b5e62cbf9baed62ffe43250a31a1bad209f21a8c7a79a" || c.Shape.String() != "{'num_tokens': 3, 'd': 1024}" {
		t.Errorf("got %v with digest %s", c.Shape, c.Digest)
	}
}

func TestRerunAndSaveOneCase(t *testing.T) {
	wrong := after(func(c *verify.Call) { c.Tensor("out").Set(3, 50) })
	all := run(t, wrong, verify.Options{Seed: 7})
	for _, want := range []verify.Case{all.Rows[0].Cases[1], all.Rows[0].Probes[1]} {
		row := run(t, wrong, verify.Options{Seed: 7, Case: want.Name, SaveDir: t.TempDir()}).Rows[0]
		got := slices.Concat(row.Cases, row.Probes)
		if len(got) != 1 || got[0].Detail != want.Detail || row.Outcome != fail {
			t.Fatalf("got %v, want only %v", got, want)
		}
		data, err := os.ReadFile(got[0].Saved)
		if err != nil {
			t.Fatal(err)
		}
		file, err := tensor.ParseFile(data)
		if err != nil {
			t.Fatal(err)
		}
		x, d := file.Tensors["x"], want.Shape.Int("d")
		expected := x.At(3) / (1 + math.Exp(-x.At(3))) * x.At(d+3)
		if file.Tensors["out"].At(3) != 50 || math.Abs(file.Tensors["out.expected"].At(3)-expected) > 0.02*math.Abs(expected) || file.Metadata["seed"] != "7" {
			t.Errorf("the file does not hold the failing call: %v", file.Metadata)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for want, opts := range map[string]verify.Options{
		"int8": {DType: "int8"}, "tpu": {Device: "tpu"}, "MiniMax-M3": {Model: "minimax"},
		"negative": {WorldSize: -1}, "no case or probe": {Case: "shape-9"},
	} {
		if _, err := verify.Run(t.Context(), slotOf(t, siluSlot), verify.Func(silu), small(t, opts)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", opts, err, want)
		}
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := verify.Run(ctx, slotOf(t, siluSlot), after(func(*verify.Call) { cancel() }), small(t, verify.Options{}))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestHarness(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	h, err := verify.OpenHarness(ctx, slotOf(t, siluSlot), simulatedGPU{f: silu}, small(t, verify.Options{}))
	must(err)
	defer h.Close()
	r, err := h.Verify(ctx)
	must(err)
	check(t, r, verdict{pass, pass, ""}, "")
	shapes, err := h.Shapes(ctx)
	must(err)
	b, err := h.Bind(ctx, shapes[1])
	must(err)
	replies, err := b.Do(ctx, verify.Step{Op: verify.OpTime, Count: 2})
	if must(err); len(replies[0].Times[0]) != 2 {
		t.Errorf("got the times %v", replies[0].Times)
	}
	must(b.Check(ctx))
	must(b.Poison(ctx))
	if list, _ := errors.AsType[problem.List](b.Check(ctx)); !list.Has("output_wrong") {
		t.Errorf("poisoned outputs gave %v", list)
	}
	must(b.Close(ctx))
	if b.Check(ctx) == nil {
		t.Error("a closed binding passed")
	}
}
