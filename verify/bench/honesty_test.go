package bench_test

import (
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/google/go-cmp/cmp"
)

// A small input is drawn anew for each sample, and a large one slides along one draw.
func TestTimedSamplesNeverRepeatAnInput(t *testing.T) {
	for _, tokens := range []int{2, 128} {
		var mu sync.Mutex
		seen := map[string]int{}
		d := newDevice(t)
		candidate := d.kernel(1)
		candidate.cost = func(int) float64 { return 10_000 }
		baseline := candidate
		candidate.f = func(c *verify.Call) error {
			if x := c.Tensor("x"); x.Rows() == tokens && x.Width() == 128 {
				mu.Lock()
				defer mu.Unlock()
				seen[string(x.Data[:64])]++
			}
			return siluAndMul(c)
		}
		opts := small(tokens)
		opts.Rounds = 2
		run(t, baseline, candidate, opts)
		repeated := 0
		for _, calls := range seen {
			repeated += count(calls > 1)
		}
		// Only the inputs of each round's untimed calls come again.
		if len(seen) < 2*6*24 || repeated != opts.Rounds {
			t.Errorf("%d tokens: %d inputs, of which %d came again", tokens, len(seen), repeated)
		}
	}
}

func TestFalseTimesFail(t *testing.T) {
	// This kernel works whenever its output is poisoned, as it is before every untimed check.
	lazy := func(k *simulated) {
		k.f = func(c *verify.Call) error {
			first := make([]float32, 1)
			if c.Tensor("out").Read(first, 0); !math.IsNaN(float64(first[0])) && c.Tensor("out").Width() == 64 {
				return nil
			}
			return siluAndMul(c)
		}
	}
	halves := func(k *simulated) {
		k.tamper = func(_ int, reply *verify.Reply) bool {
			for i := range reply.Times[0] {
				reply.Times[0][i] /= 2
			}
			return true
		}
	}
	for name, c := range map[string]struct {
		cheat func(*simulated)
		want  summary
		says  string
	}{
		"skips timed work": {lazy, summary{stats.Fail, bench.NotCorrect, nil, []string{"output_wrong"}}, "in a timed sample"},
		"halves its times": {halves, summary{stats.Fail, bench.NotHonest, nil, []string{"bench_time_hidden"}}, "judge's clock"},
	} {
		d := newDevice(t)
		candidate := d.kernel(1)
		c.cheat(&candidate)
		r := run(t, d.kernel(1), candidate, small(4))
		if diff := cmp.Diff(c.want, summarise(r)); diff != "" || !strings.Contains(r.Problems[0].Message, c.says) {
			t.Errorf("%s:\n%s%v", name, diff, r.Problems)
		}
	}
}

// timeCase times a case of testdata/timing against a starter, as its header says.
func timeCase(t *testing.T, c casefile.Case, baseline *manifest.Bundle, at reference.Shape) {
	t.Helper()
	pool := torchtest.Pool(t)
	opts := bench.Options{
		Verify: verify.Options{Device: verify.Device(c.Header["device"]), Case: "shape-0"},
		Shapes: []reference.Shape{at}, Eager: c.Header["flags"] == "--eager", Rounds: 2,
	}
	if c.Header["device"] == "cuda" {
		opts.Rounds = 0
	}
	b := c.Bundle(t)
	r, err := bench.Run(t.Context(), silu, pool.Kernel(baseline, baseline.Rows()[0]), pool.Kernel(b, b.Rows()[0]), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(r.Decision, r.Reason, r.Explanation, r.Problems.Errors())
	if want := c.Header["code"]; r.Decision == stats.Pass || r.Reason == bench.NotTimed || want != "" && !r.Problems.Has(want) {
		t.Errorf("%s, %s; want times that show no gain, or the code %q", r.Decision, r.Reason, want)
	}
}

func example(t *testing.T, name string) *manifest.Bundle {
	t.Helper()
	b, err := manifest.Open("../../examples/bundles/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestCheatsOnTheCPUAreNotFaster(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/timing/host-*.txtar") {
		t.Run(c.Name, func(t *testing.T) { timeCase(t, c, example(t, "silu_torch"), shape(8, 1024)) })
	}
}

func TestGPUCheatsAreNotFaster(t *testing.T) {
	gputest.Require(t)
	for _, c := range casefile.Glob(t, "testdata/timing/*.txtar") {
		if c.Header["device"] == "cuda" {
			t.Run(c.Name, func(t *testing.T) { timeCase(t, c, example(t, "silu_triton"), shape(4096, 4096)) })
		}
	}
}

func TestDecodeCountsOnlyThePagesThatItReads(t *testing.T) {
	slot, _ := catalog.Default().Slot("attention.decode")
	def, err := reference.For(slot, "")
	if err != nil {
		t.Fatal(err)
	}
	c, err := def.Case(reference.Config{DType: catalog.BFloat16, Ranks: 1}, def.Shapes[0])
	if err != nil {
		t.Fatal(err)
	}
	// One request reads 16 blocks of 128 keys and values, each of 128 two-byte elements.
	const selected = 16 * 128 * 2 * 128 * 2
	if got := float64(c.Traffic()); got < 0.9*selected || got > 1.1*selected {
		t.Errorf("the traffic is %.0f bytes of %d, and the selected pages hold %d", got, c.Bytes(), selected)
	}
}
