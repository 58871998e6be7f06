package stats_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A machine speeds up by drift with every read, whichever arm it serves.
type machine struct {
	drift, noise float64
	rng          *rand.Rand
	order        string
}

func newMachine(drift, noise float64) *machine {
	return &machine{drift: drift, noise: noise, rng: rand.New(rand.NewPCG(1, 2))}
}

func (m *machine) arm(letter string, rate float64) stats.Measure {
	return func(context.Context) (stats.Read, error) {
		r := stats.Read{Rate: rate * math.Exp(m.drift*float64(len(m.order))+m.noise*m.rng.NormFloat64())}
		m.order += letter
		return r, nil
	}
}

func TestRun(t *testing.T) {
	type result struct {
		Decision problem.Verdict
		Reason   stats.Reason
		Order    string
	}
	pairs := func(n int) string { return strings.Repeat("BC", n) }
	for name, c := range map[string]struct {
		opts               stats.Options
		gain, drift, noise float64
		want               result
	}{
		"bracket":                    {stats.Options{Schedule: stats.Bracketed, Reads: 5}, 0.03, 0, 0.001, result{stats.Pass, "", "BCBCB"}},
		"v7 stops at a clear win":    {stats.Options{Schedule: stats.V7}, 0.1, 0, 0, result{stats.Pass, "", "BC"}},
		"v7 reads again if close":    {stats.Options{Schedule: stats.V7}, 0.03, 0, 0, result{stats.Pass, "", "BCB"}},
		"v8 takes drift for gain":    {stats.Options{Schedule: stats.V8}, 0, 0.015, 0.001, result{stats.Pass, "", "BCB"}},
		"interleaved does not":       {stats.Options{Schedule: stats.Interleaved}, 0, 0.015, 0.001, result{stats.Fail, stats.ThresholdNotMet, pairs(9)}},
		"sequential stops at a win":  {stats.Options{}, 0.03, 0.015, 0.002, result{stats.Pass, "", pairs(6)}},
		"sequential stops at a loss": {stats.Options{}, -0.03, 0, 0.002, result{stats.Fail, stats.CandidateSlower, pairs(6)}},
		"sequential gives up at 36":  {stats.Options{}, 0.03, 0, 0.08, result{stats.Fail, stats.ThresholdNotMet, pairs(18)}},
		"no noise and no gain":       {stats.Options{}, 0, 0, 0, result{stats.Fail, stats.ThresholdNotMet, pairs(6)}},
		"a sure gain below the bar":  {stats.Options{}, 0.004, 0, 0, result{stats.Fail, stats.ThresholdNotMet, pairs(6)}},
		"no noise and a gain":        {stats.Options{}, 0.006, 0, 0, result{stats.Pass, "", pairs(6)}},
		"the margin is the policy's": {stats.Options{Policy: stats.Policy{MinMargin: 0.05}}, 0.03, 0, 0, result{stats.Fail, stats.ThresholdNotMet, pairs(6)}},
	} {
		m, seen := newMachine(c.drift, c.noise), 0
		c.opts.Progress = func(n int, _ stats.Read) { seen = n }
		v, err := stats.Run(t.Context(), m.arm("B", 100), m.arm("C", 100*(1+c.gain)), c.opts)
		if diff := cmp.Diff(c.want, result{v.Decision, v.Reason, m.order}); err != nil || diff != "" || seen != len(m.order) {
			t.Errorf("%s: %v, progress %d, %s\n%s", name, err, seen, v.Explanation, diff)
		}
	}
}

func TestRunGivesNoVerdictOnAFailure(t *testing.T) {
	m, broken := newMachine(0, 0), errors.New("engine down")
	_, err := stats.Run(t.Context(), m.arm("B", 1), stats.Timed(func(context.Context) error { return broken }), stats.Options{})
	if !errors.Is(err, broken) || !strings.Contains(err.Error(), "C (candidate read 1)") {
		t.Errorf("a failing arm gave %v", err)
	}

	m = newMachine(0, 0)
	if _, err = stats.Run(t.Context(), m.arm("B", 1), m.arm("C", 0), stats.Options{}); class(err) != stats.BadRate || m.order != "BC" {
		t.Errorf("a zero rate gave %v after the reads %s", err, m.order)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err = stats.Run(ctx, m.arm("B", 1), m.arm("C", 1), stats.Options{Progress: func(int, stats.Read) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}
}

func class(err error) stats.ErrorClass {
	if e, ok := errors.AsType[*stats.Error](err); ok {
		return e.Class
	}
	return ""
}

func alternating(n int, rate func(t float64) float64, speedup float64) (reads []stats.Read) {
	for i := range n {
		r := stats.Read{Arm: stats.Baseline, Rate: rate(float64(i))}
		if i%2 == 1 {
			r = stats.Read{Arm: stats.Candidate, Rate: r.Rate * speedup}
		}
		reads = append(reads, r)
	}
	return reads
}

func TestFitSeesThroughDriftAndAStall(t *testing.T) {
	reads := alternating(18, func(t float64) float64 { return 1480 * math.Exp(0.004*t-0.0001*t*t) }, 1.02)
	reads[7].Rate /= 2
	v, err := stats.Judge(stats.Interleaved, reads, stats.Policy{})
	want := &stats.Estimate{Speedup: 1.02, Low: 1.02, High: 1.02, Drift: math.Expm1(0.004*17 - 0.0001*17*17)}
	if diff := cmp.Diff(want, v.Estimate, cmpopts.EquateApprox(0, 1e-5)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestNoIntervalFromReadsInBlocks(t *testing.T) {
	var reads []stats.Read
	for i := range 18 {
		reads = append(reads, stats.Read{Arm: []stats.Arm{stats.Baseline, stats.Candidate, stats.Baseline}[i/6], Rate: 100 + float64(i%5)})
	}
	if _, err := stats.Judge(stats.Interleaved, reads, stats.Policy{}); class(err) != stats.BadReads {
		t.Errorf("got %v", err)
	}
	if v, err := stats.Judge(stats.Bracketed, reads, stats.Policy{}); err != nil || v.Estimate != nil {
		t.Errorf("got the estimate %v, %v", v.Estimate, err)
	}
}

func TestSequentialOnRecordedReads(t *testing.T) {
	reads := alternating(20, func(t float64) float64 { return 100 + 0.1*math.Sin(t) }, 1.03)
	if v, _ := stats.Judge(stats.Sequential, reads[:10], stats.Policy{}); !v.ReadAgain || v.Decision != "" {
		t.Errorf("decided %s between looks", v.Decision)
	}
	v, _ := stats.Judge(stats.Sequential, reads, stats.Policy{})
	if v.Decision != stats.Pass || v.BaselinesUsed != 6 || !slices.Contains(codes(v), "reads_after_stop") {
		t.Errorf("got %s from %d baselines, with %v", v.Decision, v.BaselinesUsed, codes(v))
	}
}
