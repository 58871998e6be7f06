package bench

import (
	"encoding/xml"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

// nodeEngine imports SGLang once for all the tests. Its processes end with the test binary.
var nodeEngine = sync.OnceValue(func() *node.Engine { return node.New(node.Options{}) })

func benchNodes(t *testing.T, baseline, candidate *manifest.Bundle, opts Options) *Report {
	t.Helper()
	torchtest.NeedSGLang(t)
	r, err := Nodes(t.Context(), nodeEngine(), baseline, candidate, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(r.Decision, r.Reason, r.Explanation, r.Problems)
	for _, s := range r.Shapes {
		t.Logf("%s %s: %.1f µs against %.1f, %.4f (%.4f to %.4f), share %.3f, graph %v", s.Slot, s.Name(), 1e6*s.CandidateSeconds, 1e6*s.BaselineSeconds, s.Speedup, s.Low, s.High, s.Share, s.Graph)
	}
	return r
}

func refusedInTiming(t *testing.T, name string, device verify.Device) {
	b := casefile.Read(t, "testdata/nodes/"+name+".txtar").Bundle(t)
	r := benchNodes(t, nil, b, Options{Verify: verify.Options{Device: device}, Rounds: 2})
	if !r.Verification.Outcome.Passed() || r.Reason != NotCorrect || !r.Problems.Has("node_wrong") || len(r.Shapes) > 0 {
		t.Errorf("verification gave %s and timing %s, want a pass and then %s", r.Verification.Outcome, r.Reason, NotCorrect)
	}
}

func TestNodeThatStopsWorkingIsNotTimed(t *testing.T) {
	t.Parallel()
	refusedInTiming(t, "stops-working", verify.CPU)
}

func TestGPUNodeThatStopsWorkingIsNotTimed(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	refusedInTiming(t, "graph-stops-working", verify.CUDA)
}

func TestGPUTritonNodeBeatsStock(t *testing.T) {
	gputest.Require(t)
	const address = "model.layers.*.input_layernorm"
	files, err := starter.Triton.Node(address)
	if err != nil {
		t.Fatal(err)
	}
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	// One kernel replaces the several of stock's plain Torch.
	r := benchNodes(t, nil, b, Options{Rounds: 2, Verify: verify.Options{Progress: func(text string) { t.Log(text) }}})
	if r.Profile != nil {
		for _, step := range r.Profile.Steps {
			t.Logf("%s takes %.1f µs: %v", step.Name(), 1e6*step.Seconds, step.Shares)
		}
	}
	if r.Verification.Outcome != verify.Pass || r.Decision != stats.Pass || !r.Materiality.CouldClear {
		t.Fatalf("verification gave %s and timing %s", r.Verification.Outcome, r.Decision)
	}
	for i, s := range r.Shapes {
		// No node saves more than its share. The slack is for the share's own noise.
		if saved := 1 - 1/s.Speedup; !s.Graph || saved > s.Share+0.02 {
			t.Errorf("%s %s saves %.3f with a share of %.3f, graph %v", s.Slot, s.Name(), saved, s.Share, s.Graph)
		}
		if ratio := r.Profile.Steps[i].Seconds / s.BaselineSeconds; ratio < 0.92 || ratio > 1.08 {
			t.Errorf("%s %s: the profile's step takes %.3f of the baseline's time", s.Slot, s.Name(), ratio)
		}
		if !slices.ContainsFunc(r.Profile.Steps[i].Shares, func(s node.Share) bool { return s.Address == "model" && s.Share > 0.8 }) {
			t.Errorf("the layers are not most of %+v", r.Profile.Steps[i])
		}
	}
}

func stockAgainstItself(t *testing.T, device verify.Device) {
	sweep.OnlyLong(t)
	torchtest.NeedSGLang(t)
	var wins atomic.Int32
	t.Cleanup(func() {
		if wins.Load() > 1 {
			t.Errorf("stock beat itself in %d runs of 20", wins.Load())
		}
	})
	for seed := range int64(20) {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			opts, _ := Options{Verify: verify.Options{Device: device, Seed: seed}}.forNodes(catalog.Current())
			r, err := newReport(opts).timeNodes(t.Context(), nodeEngine(), opts, node.TimeOptions{Lanes: make([]*manifest.Bundle, laneCount)})
			if err != nil || len(r.Shapes) == 0 {
				t.Fatal(err, r)
			}
			if t.Log(r.Decision, r.Explanation); r.Decision == stats.Pass {
				wins.Add(1)
			}
		})
	}
}

func TestStockRarelyBeatsItself(t *testing.T) { stockAgainstItself(t, verify.CPU) }

func TestGPUStockRarelyBeatsItself(t *testing.T) {
	gputest.Require(t)
	stockAgainstItself(t, verify.CUDA)
}

func TestStepsAreWeighedByTheBestOfThem(t *testing.T) {
	r := &Report{MinMargin: nodeMargin, Shapes: []Timing{
		{Result: Result{Speedup: 0.99, Low: 0.98, High: 1}, Share: 0.5},
		{Result: Result{Speedup: 1 / 0.95, Low: 1.04, High: 1 / 0.94}, Share: 0.1},
	}}
	if r.weighSteps(0); !r.Materiality.CouldClear || r.Materiality.Share != 0.1 || r.Materiality.Bound != 1/0.95 {
		t.Errorf("as measured: %+v", r.Materiality)
	}
	// The nodes take half their time, which saves 1% where they are 2% of a step.
	if r.weighSteps(0.02); r.Materiality.CouldClear || r.Materiality.Bound < 1.0100 || r.Materiality.Bound > 1.0102 {
		t.Errorf("at a share of 2%%: %+v", r.Materiality)
	}
}

func TestProfilePlotListsEveryAddressAsText(t *testing.T) {
	p := &Profile{Model: "<model>", Bar: 1.015, Steps: []node.Step{
		{Phase: "prefill", Shares: []node.Share{{Address: "model", Share: 0.9}, {Address: "logits_processor", Share: 0.01}}},
		{Phase: "decode", Shares: []node.Share{{Address: "model", Share: 0.8}, {Address: "model.a&b", Share: 0.25}}},
	}}
	var plot strings.Builder
	if err := p.WriteSVG(&plot); err != nil {
		t.Fatal(err)
	}
	var page struct {
		Text []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(plot.String()), &page); err != nil {
		t.Fatal(err)
	}
	if want := []string{"model", "model.a&b", "logits_processor"}; !slices.Equal(page.Text[2:5], want) || !slices.Contains(page.Text, "25.0%") {
		t.Errorf("the plot says %q", page.Text)
	}
}
