package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compare"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/cacheon-go/cacheon/verify/reference"
	"gonum.org/v1/gonum/floats"
)

// Nodes verifies a bundle of nodes, and times whole steps of the model with it against
// the same steps with a baseline. A nil baseline stands for stock SGLang. Each
// [Timing] is one step, and its Slot is the step's phase.
//
// MinMargin defaults to the rule set's bar. The nodes' share of each step is measured;
// give Share only to ask what the gain would be worth where they take another.
func Nodes(ctx context.Context, engine *node.Engine, baseline, candidate *manifest.Bundle, opts Options) (*Report, error) {
	if engine == nil || candidate == nil {
		return nil, errors.New("bench: no engine or no bundle")
	}
	opts, err := opts.forNodes(candidate.Rules())
	if err != nil {
		return nil, err
	}
	for _, b := range []*manifest.Bundle{candidate, baseline} {
		if b != nil && slices.ContainsFunc(b.Rows(), func(row manifest.Row) bool {
			return !b.Rules().UsesAddresses() || b.Rules().KindOf(catalog.Address(row.Slot)) != catalog.Node
		}) {
			return nil, errors.New("only nodes of the model are timed against each other; for a cache or a scheduler, verify gives figures beside stock's")
		}
	}
	arena, _ := candidate.Arena()
	opts.Verify.Arena = cmp.Or(opts.Verify.Arena, arena)
	r := newReport(opts)
	if r.Verification, err = engine.Verify(ctx, candidate, opts.Verify); err != nil {
		return nil, err
	}
	if r.Stock = baseline == nil; !r.verified(r.Verification, stats.Candidate) {
		return r, nil
	}
	opts.Verify.Model = r.Verification.Rows[0].Node.ModelName
	rounding := roundingOf(r.Verification)
	if baseline != nil {
		lenient := opts.Verify
		lenient.Strict = false
		base, err := engine.Verify(ctx, baseline, lenient)
		if err != nil {
			return nil, err
		}
		if !r.verified(base, stats.Baseline) {
			return r, nil
		}
		rounding = max(rounding, roundingOf(base))
	}
	return r.timeNodes(ctx, engine, opts, node.TimeOptions{Lanes: []*manifest.Bundle{baseline, candidate, baseline}, Subject: candidate, Rounding: rounding})
}

// Shares measures where stock SGLang spends each kind of step of a model. It runs no bundle.
// A model or a GPU that cannot be had is a [problem.List].
func Shares(ctx context.Context, engine *node.Engine, opts Options) (*Profile, error) {
	if engine == nil {
		return nil, errors.New("bench: no engine")
	}
	opts, err := opts.forNodes(catalog.Current())
	if err != nil {
		return nil, err
	}
	times, err := engine.Time(ctx, node.TimeOptions{Verify: opts.Verify, Warm: opts.Warm, Eager: opts.Eager})
	if err != nil {
		return nil, err
	}
	return newProfile(times, opts), nil
}

func (o Options) forNodes(rules *catalog.Catalog) (Options, error) {
	if o.Verify.Catalog = cmp.Or(o.Verify.Catalog, rules); len(o.Shapes) > 0 {
		return o, errors.New("nodes are timed on whole steps of the model, so no shape can be given")
	}
	o.MinMargin = cmp.Or(o.MinMargin, nodeMargin)
	return o.complete()
}

// nodeMargin is the gain over the best earlier result that the validator pays for.
const nodeMargin = 0.015

// roundingOf estimates what a bundle's accepted errors add to the logits. Those of different modules are independent.
func roundingOf(r *verify.Report) float64 {
	var squares float64
	for _, row := range r.Rows {
		squares += float64(row.Node.Modules) * float64(row.Node.WorstError*row.Node.WorstError)
	}
	return 2 * math.Sqrt(squares)
}

func (r *Report) timeNodes(ctx context.Context, engine *node.Engine, opts Options, race node.TimeOptions) (*Report, error) {
	race.Verify, race.Warm, race.Eager = opts.Verify, opts.Warm, opts.Eager
	for n := range opts.Rounds {
		var order []int
		for _, cycle := range cycles {
			for _, lane := range cycle {
				order = append(order, (lane+n)%laneCount)
			}
		}
		race.Rounds = append(race.Rounds, order)
	}
	times, err := engine.Time(ctx, race)
	if list, ok := errors.AsType[problem.List](err); ok {
		r.Problems = slices.Concat(list, r.Problems)
		r.stop(stats.NoDecision, NotTimed, "The model could not be timed here.")
		return r, nil
	} else if err != nil {
		return nil, err
	}
	if r.Machine = times.Machine; len(times.Problems) > 0 {
		failure := &laneError{stats.Baseline, times.Problems}
		if times.Failed == candidateLane {
			failure.arm = stats.Candidate
		}
		r.abandon(failure)
		return r, nil
	}

	var heats []*heat
	var timings []Timing
	for _, step := range times.Steps {
		h, err := heatOf(step)
		if err != nil {
			return nil, err
		}
		// A read of a whole step leaves the host more to do than a kernel's, so it has the slack of a call.
		if err := new(match).hiddenTime(h); err != nil {
			r.abandon(&laneError{stats.Candidate, err})
			return r, nil
		}
		heats, timings = append(heats, h), append(timings, Timing{
			Slot: step.Phase, Variant: manifest.DefaultVariant, Shape: h.shape, Result: estimate(h.rounds, opts.MinMargin), Graph: step.Graph, Share: step.Bundle,
		})
	}
	r.Shapes, r.Profile = timings, newProfile(times, opts)
	if r.Machine.Device != verify.CUDA {
		r.Cache = ""
		r.warnf(codeNotComparable, "these are a CPU's times, which say nothing of the arena's")
	} else if slices.ContainsFunc(timings, func(t Timing) bool { return !t.Graph }) && !opts.Eager {
		r.warnf(codeEager, "a prefill could not be captured in a graph, so prefills were timed as eager calls, with the host's time to launch them")
	}
	r.weighSteps(opts.Share)
	opts.Share = 0
	r.decide(heats, opts)
	return r, nil
}

func heatOf(step node.Step) (*heat, error) {
	h := &heat{shape: reference.Shape{}.With("requests", step.Requests).With("length", step.Length)}
	for _, reads := range step.Rounds {
		var taken interleaved
		for _, read := range reads {
			rest := (read.Elapsed.Seconds() - floats.Sum(read.Seconds)) / float64(len(read.Seconds))
			h.rest[read.Lane] = append(h.rest[read.Lane], rest)
			taken.add(read.Lane, middleMean(read.Seconds))
		}
		o, err := taken.outcome()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", step.Name(), err)
		}
		h.rounds = append(h.rounds, o)
	}
	return h, nil
}

// weighSteps says whether the gain could clear the bar. Whatever mix of steps the arena serves,
// it gains no more than the best of them. A share other than 0 replaces the measured one.
func (r *Report) weighSteps(share float64) {
	best := slices.MaxFunc(r.Shapes, func(a, b Timing) int { return cmp.Compare(a.Speedup, b.Speedup) })
	m := &Materiality{Share: cmp.Or(share, best.Share), Bar: 1 + r.MinMargin, Needed: compare.Float(math.Inf(1))}
	rescaled := func(speedup float64) float64 {
		if share == 0 {
			return speedup
		}
		saved := min(1, (1-1/speedup)/max(best.Share, 1e-3)) // of the nodes' own time
		return 1 / max(1-share*saved, 1e-3)
	}
	m.Bound, m.Low, m.High = rescaled(best.Speedup), rescaled(best.Low), rescaled(best.High)
	if needed, err := stats.SpeedupNeeded(m.Share, m.Bar); err == nil {
		m.Needed = compare.Float(needed)
	}
	m.CouldClear, r.Materiality = m.High >= m.Bar, m
}
