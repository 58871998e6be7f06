package runner_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/verify"
)

// parityDiffers lists the cases whose parity outcome is not the peer's exit
// status, with what we answer instead.
var parityDiffers = map[string]bool{
	"silu-replaces-torch-silu":        false, // the peer's reference shares a process with the kernel
	"rmsnorm-correct-relative-import": true,  // the peer's command cannot load what its validator can
	"cuda-rmsnorm-host-call-in-jit":   false, // the peer's command lacks the arena's Triton
	"moe-nvfp4-ignores-w13-layout":    true,  // unmeasured; the validator's cases have only the other layout
	"cuda-silu-cast-of-single-row":    true,  // unmeasured; the validator's jitter gives no case of one token at seed 0
}

// onlyStrict lists the faulty cases whose fault needs an input that the engine cannot send.
var onlyStrict = map[string]bool{"moe-negative-id-shifts-groups": true}

// A symptom is a case that is aimed at a fault, and the words that its failure must have.
// A name of "shape-" stands for any of the validator's shapes, whose sizes vary with the seed.
type symptom struct{ name, words string }

// symptoms holds one for each faulty case, so that none fails only by accident.
var symptoms = map[string]symptom{
	"all-reduce-five-percent-low":          {"plain", "output_"},
	"all-reduce-ignores-group":             {"subgroup", "kernel_raised"},
	"all-reduce-rank-one-skips":            {"shape-0", "kernel_timeout"},
	"ar-norm-residual-added-per-rank":      {"plain", "output_"},
	"block-score-ignores-seq-lens":         {"plain", "output_"},
	"cuda-moe-branch-frozen":               {"shape-", "cuda graph replay"},
	"cuda-rmsnorm-arange-not-power-of-two": {"shape-", "must be a power of 2"},
	"cuda-rmsnorm-host-call-in-jit":        {"shape-0", "next_power_of_2"},
	"cuda-rmsnorm-item-sync":               {"shape-0", "when stream is capturing"},
	"cuda-rmsnorm-unmasked-load":           {"odd-width", "output_"},
	"cuda-silu-cast-of-single-row":         {"one-token", "has no attribute 'to'"},
	"cuda-silu-side-stream":                {"shape-0", "unjoined work"},
	"cuda-silu-store-past-end":             {"odd-width", "out_of_bounds_store"},
	"decode-ignores-seq-lens":              {"plain", "output_"},
	"decode-padding-reads-block-zero":      {"plain", "output_"},
	"decode-zero-weight-times-stale-value": {"stale-cache", "output_"},
	"epilogue-one-row-per-200":             {"many-tokens", "output_"},
	"finalize-ignores-head-trim":           {"deep-trim", "output_"},
	"moe-accumulates-into-out":             {"plain", "output_"},
	"moe-caches-first-result":              {"plain", "output_"},
	"moe-later-chunks-reuse-weights":       {"most-tokens", "output_"},
	"moe-negative-id-shifts-groups":        {"padding-ids", "output_"},
	"moe-nvfp4-ignores-w13-layout":         {"interleaved", "output_"},
	"moe-one-hot-dispatch-spreads-nan":     {"padding-rows", "output_"},
	"moe-reduce-never-reduces":             {"plain", "output_"},
	"moe-skips-last-expert":                {"crowded", "output_"},
	"moe-writes-zeros":                     {"plain", "output_"},
	"prefill-duplicate-index":              {"served-shape", "output_"},
	"prefill-ignores-init-blocks":          {"init-blocks", "output_"},
	"prefill-plan-keyed-by-sizes":          {"other-prefixes", "output_"},
	"prefill-slots-in-16-bits":             {"high-slots", "output_"},
	"prefill-threshold-drops-ties":         {"equal-keys", "output_"},
	"rmsnorm-assumes-packed-rows":          {"strided", "output_"},
	"rmsnorm-fixed-eps":                    {"eps-larger", "output_"},
	"rmsnorm-half-squares":                 {"large-values", "output_"},
	"rmsnorm-last-row-unwritten":           {"odd-width", "output_"},
	"sdpa-always-causal":                   {"not-causal", "output_"},
	"sdpa-ignores-cached-prefix":           {"cached-prefix", "output_"},
	"sdpa-ignores-scale":                   {"scale-larger", "output_"},
	"sdpa-returns-result":                  {"plain", "output_"},
	"sdpa-tile-loop-never-ends":            {"shape-0", "kernel_timeout"},
	"sdpa-unstable-softmax":                {"large-logits", "output_"},
	"silu-assumes-2d":                      {"leading-axes", "kernel_raised"},
	"silu-exp-overflow":                    {"large-values", "output_"},
	"silu-halves-swapped":                  {"plain", "output_"},
	"silu-mutates-single-token":            {"one-token", "input_mutated"},
	"silu-replaces-torch-silu":             {"plain", "output_"},
	"silu-result-kept-for-same-tensor":     {"plain", "output_"},
	"silu-stores-past-end":                 {"shape-0", "out_of_bounds_store"},
}

func (s symptom) showsIn(r *verify.Report) bool {
	return slices.ContainsFunc(r.Rows, func(row verify.Row) bool {
		return slices.ContainsFunc(slices.Concat(row.Cases, row.Probes), func(c verify.Case) bool {
			named := c.Name == s.name || s.name == "shape-" && strings.HasPrefix(c.Name, s.name)
			return named && c.Outcome == verify.Fail && strings.Contains(c.Problems[0].Code+" "+c.Problems[0].Message, s.words)
		})
	})
}

func zooOptions(c casefile.Case) verify.Options {
	opts := verify.Options{Device: verify.Device(c.Header["device"]), DType: catalog.DType(c.Header["dtype"])}
	opts.WorldSize, _ = strconv.Atoi(c.Header["world_size"])
	if c.Header["peer"] == "hang" {
		opts.Timeout = 5 * time.Second
	}
	return opts
}

func checkZooCase(t *testing.T, c casefile.Case) {
	opts, correct := zooOptions(c), c.Header["truth"] == "correct"
	opts.Strict = onlyStrict[c.Name]
	if c.Name == "moe-nvfp4-ignores-w13-layout" && !sweep.Long() {
		opts.Case = symptoms[c.Name].name // The model's own shapes take a gigabyte each.
		if r := verifyBundle(t, c.Bundle(t), opts); !r.Problems.Has("output_wrong") {
			t.Errorf("want a wrong output:\n%s", show(r))
		}
		return
	}
	r := verifyBundle(t, c.Bundle(t), opts)
	parity, differs := parityDiffers[c.Name]
	if !differs {
		parity = c.Header["peer"] == "pass"
	}
	is := func(o verify.Outcome, pass bool) bool { return o.Passed() && pass || o == verify.Fail && !pass }
	switch {
	case !is(r.Outcome, correct) || !is(r.ParityOutcome, parity):
		t.Errorf("%s\nwant truth=%s and a parity pass=%v:\n%s", c.Comment, c.Header["truth"], parity, show(r))
	case correct && opts.Device == verify.CUDA && r.Graphs.Decision != verify.Pass:
		t.Errorf("graphs were not verified:\n%s", show(r))
	case correct:
		checkNoAlarm(t, r)
	case !symptoms[c.Name].showsIn(r):
		t.Errorf("want the failure %v:\n%s", symptoms[c.Name], show(r))
	default:
		t.Log(r.Failures()[0])
	}
}

// checkNoAlarm refuses any warning that comes of running a row, and any failed case, even of an open probe.
// Warnings about the manifest stay, since some correct kernels declare a domain that the validator never calls.
func checkNoAlarm(t *testing.T, r *verify.Report) {
	t.Helper()
	for _, row := range r.Rows {
		for _, p := range row.Problems {
			if p.Code != "no_applicable_shape" {
				t.Errorf("false alarm in %s at seed %d: %v", row.DType, r.Seed, p)
			}
		}
		for _, c := range slices.Concat(row.Cases, row.Probes) {
			if c.Outcome == verify.Fail {
				t.Errorf("false alarm in %s at seed %d: %v", row.DType, r.Seed, c)
			}
		}
	}
}

func zoo(t *testing.T, device string) []casefile.Case {
	return slices.DeleteFunc(casefile.Glob(t, "testdata/kernels/*.txtar"), func(c casefile.Case) bool { return c.Header["device"] != device })
}

func TestZoo(t *testing.T) {
	for _, c := range zoo(t, "cpu") {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			checkZooCase(t, c)
		})
	}
}

func TestGPUZoo(t *testing.T) {
	gputest.Require(t)
	for _, c := range zoo(t, "cuda") {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			checkZooCase(t, c)
		})
	}
}

func TestFaultsFailOnEverySeed(t *testing.T) { faultsFailOnEverySeed(t, "cpu") }

func TestGPUFaultsFailOnEverySeed(t *testing.T) {
	gputest.Require(t)
	faultsFailOnEverySeed(t, "cuda")
}

func faultsFailOnEverySeed(t *testing.T, device string) {
	sweep.OnlyLong(t)
	for _, c := range zoo(t, device) {
		if c.Header["truth"] == "correct" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			b, opts := c.Bundle(t), zooOptions(c)
			opts.Strict = onlyStrict[c.Name]
			for _, seed := range sweep.Seeds(t, 10) {
				opts.Seed = seed*1000 + 1
				if r := verifyBundle(t, b, opts); r.Outcome != verify.Fail || !symptoms[c.Name].showsIn(r) {
					t.Errorf("seed %d: want the failure %v:\n%s", opts.Seed, symptoms[c.Name], show(r))
				}
			}
		})
	}
}

func TestNoFalseAlarms(t *testing.T) { noFalseAlarms(t, "cpu") }

func TestGPUNoFalseAlarms(t *testing.T) {
	gputest.Require(t)
	noFalseAlarms(t, "cuda")
}

// noFalseAlarms takes each correct case through every dtype, over
// CACHEON_SEEDS seeds. It logs how much of the probes' allowance was used.
func noFalseAlarms(t *testing.T, device string) {
	sweep.OnlyLong(t)
	for _, c := range zoo(t, device) {
		if c.Header["truth"] != "correct" {
			continue
		}
		for _, dtype := range []catalog.DType{catalog.BFloat16, catalog.Float16, catalog.Float32} {
			t.Run(c.Name+"/"+string(dtype), func(t *testing.T) {
				t.Parallel()
				b, opts, runs := c.Bundle(t), zooOptions(c), 0
				var tightest verify.Case
				for _, seed := range sweep.Seeds(t, 20) {
					opts.DType, opts.Seed = dtype, seed*1000
					r := verifyBundle(t, b, opts)
					if r.Outcome == verify.NotApplicable {
						t.Skip("not verified in this dtype")
					} else if !r.Outcome.Passed() {
						t.Errorf("seed %d: %v", r.Seed, r.Failures())
					}
					checkNoAlarm(t, r)
					for _, row := range r.Rows {
						for _, c := range slices.Concat(row.Cases, row.Probes) {
							if c.Bound != nil && (tightest.Bound == nil || c.Bound.Score > tightest.Bound.Score) {
								tightest = c
							}
						}
					}
					runs++
				}
				if tightest.Bound != nil {
					t.Logf("%d runs; at most %.2f of an allowance, in %s", runs, tightest.Bound.Score, tightest.Name)
				}
			})
		}
	}
}
