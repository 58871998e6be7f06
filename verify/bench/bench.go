// Package bench times a correct kernel against a baseline, shape by shape.
//
//	report, err := bench.Bundle(ctx, nil, candidate, r.Kernel, bench.Options{})
//	fmt.Println(report.Decision, report.Speedup, report.Low, report.High)
//
// Both kernels are verified first. Timing then goes in rounds. Each round starts
// three fresh sessions (the candidate, the baseline, and the baseline again as a
// control) and interleaves their reads. Every sample gets new inputs, the outputs
// of some are checked, and the judge's own clock must bear the times out. A
// process or an allocation can be a little faster than its twin for no reason in
// the code, so the interval comes from how rounds and controls differ.
//
// A gain here is that of one call on an otherwise idle GPU. The validator times a
// whole serving engine; [Options.Share] bounds what the gain can be worth there.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
	"golang.org/x/sync/errgroup"
)

const (
	defaultRounds = 4
	maxRounds     = 100
)

// Options says what to time and how. The zero value times the slot's shapes on
// CUDA in four rounds, as graphs, with a cold L2 cache.
type Options struct {
	// Verify governs verification, inputs and time limits. An empty Device means
	// CUDA; on the CPU, which must be asked for, a sample is a call's wall time.
	Verify verify.Options

	// Shapes replace the slot's own. A key left out is as in the slot's first shape.
	Shapes []reference.Shape
	// Rounds is from 2 to 100; 4 if zero. More rounds narrow the interval.
	Rounds int
	// Warm leaves the L2 cache as the last sample left it.
	Warm bool
	// Eager times calls instead of graph launches. So does a row that needs no
	// graph proof; RequireGraphs demands that proof.
	Eager bool
	// MinMargin is the least gain that wins, and the arena's bar less 1; 0.005 if zero.
	MinMargin float64
	// Share, if not zero, is the slot's share of the engine's critical path.
	Share float64
}

// Validate reports an option that is wrong whatever the slot.
func (o Options) Validate() error {
	if o.Verify.Catalog == nil {
		o.Verify.Model = "" // what it may name depends on the bundle's rules
	}
	_, err := o.complete()
	return err
}

func (o Options) complete() (Options, error) {
	o.Verify.Device, o.Rounds = cmp.Or(o.Verify.Device, verify.CUDA), cmp.Or(o.Rounds, defaultRounds)
	o.MinMargin = cmp.Or(o.MinMargin, stats.DefaultPolicy().MinMargin)
	if o.Verify.Catalog == nil {
		o.Verify.Catalog = catalog.Default()
	}
	var mu sync.Mutex
	progress := o.Verify.Progress
	o.Verify.Progress = func(text string) {
		if progress != nil {
			mu.Lock()
			defer mu.Unlock()
			progress(text)
		}
	}
	switch {
	case o.Rounds < 2 || o.Rounds > maxRounds:
		return o, fmt.Errorf("the number of rounds is %d; it must be from 2 to %d", o.Rounds, maxRounds)
	case !(0 < o.MinMargin && o.MinMargin < 1):
		return o, fmt.Errorf("the margin is %v; it must be above 0 and below 1 (0.005 is 0.5%%)", o.MinMargin)
	case o.Share != 0:
		if _, err := stats.Bound(o.Share, 1); err != nil {
			return o, err
		}
	}
	return o, o.Verify.Validate()
}

// Run times a kernel against a baseline. Each is started several times, so each
// session must be independent of the last. A wrong kernel and a missing GPU are
// decisions; an error means bad options or the end of ctx.
func Run(ctx context.Context, slot catalog.Slot, baseline, candidate verify.Kernel, opts Options) (*Report, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	if baseline == nil || candidate == nil {
		return nil, errors.New("bench: no kernel")
	}
	r := newReport(opts)
	var base *verify.Report
	g, both := errgroup.WithContext(ctx)
	g.Go(func() (err error) { r.Verification, err = verify.Run(both, slot, candidate, opts.Verify); return err })
	g.Go(func() (err error) { base, err = verify.Run(both, slot, baseline, opts.Verify); return err })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if !r.verified(r.Verification, stats.Candidate) || !r.verified(base, stats.Baseline) {
		return r, nil
	}
	c := contender{kernel: candidate, row: opts.Verify.Row, verified: r.Verification.Rows[0]}
	b := contender{kernel: baseline, row: opts.Verify.Row, verified: base.Rows[0]}
	matches, err := r.plan(slot, []contender{b}, []contender{c}, opts)
	if err != nil {
		return nil, err
	}
	return r.play(ctx, matches, opts)
}
