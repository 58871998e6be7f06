package stats

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// A Measure takes one read of one arm. It need not set the read's Arm.
type Measure func(ctx context.Context) (Read, error)

// Timed measures work by the wall clock: the rate is one over the time of a call.
func Timed(work func(ctx context.Context) error) Measure {
	if work == nil {
		return nil // which Run refuses
	}
	return func(ctx context.Context) (Read, error) {
		start := time.Now()
		err := work(ctx)
		return Read{Rate: 1 / max(time.Since(start), 1).Seconds()}, err
	}
}

// Options adjust [Run]. The zero value runs [Sequential] with its default policy.
type Options struct {
	Schedule Schedule
	Policy   Policy
	// Reads counts the reads of both arms under Bracketed (3 if zero) and
	// Interleaved (18 if zero). The other schedules choose for themselves.
	Reads int
	// Progress, if set, is called after each read with its number, from 1.
	Progress func(n int, read Read)
}

// Run takes the reads that the schedule asks for, one at a time, alternating
// from the baseline, and grades them. It does not warm the arms up. If a
// measure fails or ctx ends there is no verdict.
func Run(ctx context.Context, baseline, candidate Measure, opts Options) (Verdict, error) {
	s := cmp.Or(opts.Schedule, Sequential)
	p, err := opts.Policy.settle(s)
	if err != nil {
		return Verdict{}, err
	}
	stops := map[Schedule][]int{
		Bracketed: {cmp.Or(opts.Reads, 3)}, V7: {2, 3}, V8: {3}, Interleaved: {cmp.Or(opts.Reads, roundReads)}, Sequential: looks[:],
	}[s]
	if least := map[Schedule]int{Bracketed: 3, Interleaved: minReads}[s]; stops[0] < least {
		return Verdict{}, errorf(BadPolicy, 0, "%s needs at least %d reads, not %d", s, least, opts.Reads)
	}
	if baseline == nil || candidate == nil {
		return Verdict{}, errorf(BadPolicy, 0, "each arm needs a function that measures it")
	}

	var reads []Read
	var v Verdict
	for _, stop := range stops {
		for n := len(reads); n < stop; n++ {
			if err := ctx.Err(); err != nil {
				return Verdict{}, err
			}
			arm, measure := Baseline, baseline
			if n%2 == 1 {
				arm, measure = Candidate, candidate
			}
			r, err := measure(ctx)
			if err != nil {
				return Verdict{}, fmt.Errorf("measuring %s: %w", describeRead(arm, n/2), err)
			}
			r.Arm = arm
			reads = append(reads, r)
			if opts.Progress != nil {
				opts.Progress(n+1, r)
			}
			if r.Windows == nil && !positive(r.Rate) {
				return Judge(s, reads, p) // names the read, without paying for the rest
			}
		}
		if v, err = Judge(s, reads, p); err != nil || !v.ReadAgain {
			break
		}
	}
	return v, err
}
