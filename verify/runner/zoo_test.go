package runner_test

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/verify"
)

// parityDiffers lists the cases whose parity outcome is not the peer's exit
// status, with what we answer instead.
var parityDiffers = map[string]bool{
	"silu-replaces-torch-silu":        false, // the peer's reference shares a process with the kernel
	"rmsnorm-correct-relative-import": true,  // the peer's command cannot load what its validator can
	"cuda-rmsnorm-host-call-in-jit":   false, // the peer's command lacks the arena's Triton
	"moe-nvfp4-ignores-w13-layout":    true,  // unmeasured; the validator's cases have only the other layout
}

// onlyStrict lists the faulty cases whose fault needs an input that the engine cannot send.
var onlyStrict = map[string]bool{"moe-negative-id-shifts-groups": true}

// caughtBy names, for the faults that only an engine's inputs show, a probe that must show it.
var caughtBy = map[string]string{
	"all-reduce-ignores-group":             "subgroup",
	"decode-zero-weight-times-stale-value": "stale-cache",
	"moe-later-chunks-reuse-weights":       "most-tokens",
	"moe-negative-id-shifts-groups":        "padding-ids",
	"moe-nvfp4-ignores-w13-layout":         "interleaved",
	"moe-one-hot-dispatch-spreads-nan":     "padding-rows",
	"prefill-plan-keyed-by-sizes":          "other-prefixes",
	"prefill-slots-in-16-bits":             "high-slots",
	"prefill-threshold-drops-ties":         "equal-keys",
	"rmsnorm-assumes-packed-rows":          "strided",
	"silu-result-kept-for-same-tensor":     "plain",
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
	if c.Name == "moe-nvfp4-ignores-w13-layout" && os.Getenv("CACHEON_LONG") != "1" {
		opts.Case = caughtBy[c.Name] // The model's own shapes take a gigabyte each.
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
	case opts.Strict && !slices.ContainsFunc(r.Rows[0].Probes, func(p verify.Case) bool { return p.Outcome == verify.Fail }):
		t.Errorf("no probe failed:\n%s", show(r))
	case caughtBy[c.Name] != "" && !slices.ContainsFunc(r.Rows[0].Probes, func(p verify.Case) bool { return p.Name == caughtBy[c.Name] && p.Outcome == verify.Fail }):
		t.Errorf("the probe %s did not fail:\n%s", caughtBy[c.Name], show(r))
	default:
		t.Log(r.Failures()[0])
	}
}

// checkNoAlarm also refuses a warning from an open probe.
func checkNoAlarm(t *testing.T, r *verify.Report) {
	t.Helper()
	for _, row := range r.Rows {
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

// TestNoFalseAlarms takes each correct case through every dtype, over
// CACHEON_SEEDS seeds. It logs how much of the probes' allowance was used.
func TestNoFalseAlarms(t *testing.T) {
	if os.Getenv("CACHEON_LONG") != "1" {
		t.Skip("set CACHEON_LONG=1 to run the sweep")
	}
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("CACHEON_SEEDS"), "20"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range zoo(t, "cpu") {
		if c.Header["truth"] != "correct" {
			continue
		}
		for _, dtype := range []catalog.DType{catalog.BFloat16, catalog.Float16, catalog.Float32} {
			t.Run(c.Name+"/"+string(dtype), func(t *testing.T) {
				t.Parallel()
				b, opts, runs := c.Bundle(t), zooOptions(c), 0
				var tightest verify.Case
				for seed := range seeds {
					opts.DType, opts.Seed = dtype, int64(seed)*1000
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
