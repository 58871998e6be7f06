package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// The lanes of a round. The control runs the baseline's kernel too.
const (
	baselineLane = iota
	candidateLane
	controlLane
	laneCount
)

// cycles holds every order of the lanes. Each lane then comes first, second and
// third equally often, and follows each other lane equally often.
var cycles = [...][laneCount]int{{0, 1, 2}, {1, 2, 0}, {2, 0, 1}, {1, 0, 2}, {0, 2, 1}, {2, 1, 0}}

const (
	graphName = "bench"
	// A read takes samples for about readTime, within these limits.
	readTime               = 4 * time.Millisecond
	minSamples, maxSamples = 3, 24
	// The lanes take turns to warm up for this long, and at most this often.
	warmTime   = 30 * time.Millisecond
	warmCycles = 4
)

// A lane is one of a round's three sessions.
type lane struct {
	arm     stats.Arm
	harness *verify.Harness
	binding *verify.Binding
	// step is the request that takes the samples of one read.
	step verify.Step
	// rest is the seconds a sample that the last read took beyond what its samples report.
	rest float64
}

// A laneError is the failure of one arm's session.
type laneError struct {
	arm stats.Arm
	err error
}

func (e *laneError) Error() string { return fmt.Sprintf("the %s: %v", e.arm, e.err) }

// blame marks an error as that of the lane's arm.
func (l *lane) blame(err error) error {
	if err == nil {
		return nil
	}
	return &laneError{l.arm, err}
}

// A round times every shape of a match once, in three fresh sessions.
type round struct {
	*match
	opts   Options
	number int
	lanes  [laneCount]lane
}

// play runs the matches' rounds and concludes the report.
func (r *Report) play(ctx context.Context, matches []*match, opts Options) (*Report, error) {
	for _, m := range matches {
		err := r.playMatch(ctx, m, opts)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if failure, ok := errors.AsType[*laneError](err); ok {
			r.abandon(failure)
			return r, nil
		} else if err != nil {
			return nil, err
		}
	}
	r.conclude(matches, opts)
	return r, nil
}

func (r *Report) playMatch(ctx context.Context, m *match, opts Options) error {
	for n := range opts.Rounds {
		if err := r.playRound(ctx, &round{match: m, opts: opts, number: n}); err != nil {
			return err
		}
	}
	for _, h := range m.heats {
		if err := m.hiddenTime(h); err != nil {
			return &laneError{stats.Candidate, err}
		}
	}
	return nil
}

func (r *Report) playRound(ctx context.Context, rd *round) (err error) {
	defer func() {
		err = cmp.Or(err, rd.together(func(l *lane) error {
			if l.harness == nil {
				return nil
			}
			return l.harness.Close()
		}))
	}()
	rd.opts.Verify.Progress(fmt.Sprintf("round %d of %d: starting", rd.number+1, rd.opts.Rounds))
	if err := rd.open(ctx); err != nil {
		return err
	}
	for _, h := range rd.heats {
		rd.opts.Verify.Progress(fmt.Sprintf("round %d of %d: timing %s %s", rd.number+1, rd.opts.Rounds, rd.slot.ID, shapeText(h.shape)))
		if err := rd.together(func(l *lane) error { return rd.bind(ctx, l, h) }); err != nil {
			return err
		}
		o, err := rd.measure(ctx, h)
		if err != nil {
			return err
		}
		h.rounds = append(h.rounds, o)
		// The heaviest shape is the likeliest to throttle.
		if rd.number == rd.opts.Rounds-1 && r.Machine.Device == verify.CUDA && !slices.ContainsFunc(rd.heats, func(other *heat) bool { return other.bytes > h.bytes }) {
			if err := r.readClocks(ctx, &rd.lanes[candidateLane]); err != nil {
				return err
			}
		}
		if err := rd.together(func(l *lane) error { return rd.recheck(ctx, l, h) }); err != nil {
			return err
		}
	}
	return nil
}

// open starts the sessions, in an order that rotates from round to round, so that
// no lane always gets the first allocations.
func (rd *round) open(ctx context.Context) (err error) {
	for i := range laneCount {
		i = (i + rd.number) % laneCount
		l, c := &rd.lanes[i], rd.baseline
		if l.arm = stats.Baseline; i == candidateLane {
			l.arm, c = stats.Candidate, rd.candidate
		}
		opts := rd.opts.Verify
		opts.Row, opts.Model = c.row, cmp.Or(opts.Model, c.verified.Profile)
		opts.Seed += int64(rd.number)
		if l.harness, err = verify.OpenHarness(ctx, rd.slot, c.kernel, opts); err != nil {
			return l.blame(err)
		}
	}
	return nil
}

// together runs untimed work on all lanes at once. The baseline's failure comes
// first, since then the machine may be at fault.
func (rd *round) together(f func(*lane) error) error {
	var errs [laneCount]error
	var wg sync.WaitGroup
	for i := range rd.lanes {
		l := &rd.lanes[i]
		wg.Go(func() { errs[i] = l.blame(f(l)) })
	}
	wg.Wait()
	return cmp.Or(errs[baselineLane], errs[controlLane], errs[candidateLane])
}

// bind places a shape's inputs in a lane, warms the kernel up and captures its graph.
func (rd *round) bind(ctx context.Context, l *lane, h *heat) (err error) {
	if l.binding, err = l.harness.Bind(ctx, h.shape); err != nil {
		return err
	}
	l.step = verify.Step{Op: verify.OpTime, Count: minSamples, FlushL2: !rd.opts.Warm}
	steps := []verify.Step{{Op: verify.OpCall}, {Op: verify.OpWarm}}
	if rd.graphs {
		l.step.Name, steps = graphName, append(steps, verify.Step{Op: verify.OpCapture, Name: graphName})
	}
	_, err = l.binding.Do(ctx, steps...)
	return err
}

// during says when a kernel's problems arose.
func during(when string, err error) error {
	list, ok := errors.AsType[problem.List](err)
	if !ok {
		return err
	}
	list = slices.Clone(list)
	for i := range list {
		list[i].Message = when + ": " + list[i].Message
	}
	return list
}

// recheck proves that the very step that was timed still gives the right answer,
// and that no sample stored outside its outputs.
func (rd *round) recheck(ctx context.Context, l *lane, h *heat) error {
	err := l.binding.Poison(ctx)
	if err == nil {
		_, err = l.binding.Do(ctx, l.step)
	}
	if err == nil {
		err = l.binding.Check(ctx)
	}
	if err != nil {
		return during("after timing "+shapeText(h.shape), err)
	}
	if _, err := l.binding.Do(ctx, verify.Step{Op: verify.OpRelease, Name: graphName}); err != nil {
		return err
	}
	return l.binding.Close(ctx)
}

// read returns the seconds of one call: the mean of the middle half of the
// samples, each being that of the slowest rank. Unlike a median, that mean
// resolves less than one tick of the device's clock.
func (l *lane) read(ctx context.Context) (float64, error) {
	start := time.Now()
	// The sample to check must not follow from the seed, which a kernel can learn.
	replies, err := l.binding.Time(ctx, l.step, rand.IntN(l.step.Count))
	elapsed := time.Since(start)
	if err != nil {
		return 0, err
	}
	samples := make([]float64, l.step.Count)
	for _, reply := range replies {
		const day = float64(24 * time.Hour)
		if len(reply.Times) != 1 || len(reply.Times[0]) != len(samples) || slices.ContainsFunc(reply.Times[0], func(ns float64) bool { return !(0 <= ns && ns < day) }) {
			return 0, fmt.Errorf("the session did not answer with %d possible times", len(samples))
		}
		for i, ns := range reply.Times[0] {
			samples[i] = max(samples[i], ns)
		}
	}
	l.rest = (float64(elapsed) - floats.Sum(samples)) / float64(len(samples)) / 1e9
	mean := middleMean(samples)
	if mean < 1 {
		return 0, errors.New("the session timed a call at less than a nanosecond")
	}
	return mean / 1e9, nil
}

// middleMean sorts the samples, and returns the mean of their middle half.
func middleMean(samples []float64) float64 {
	slices.Sort(samples)
	cut := (len(samples) + 1) / 4
	return stat.Mean(samples[cut:len(samples)-cut], nil)
}

// warmUp runs the lanes in turn, and gives all the same number of samples in a read.
func (rd *round) warmUp(ctx context.Context) error {
	start := time.Now()
	for cycle := 0; cycle < 2 || cycle < warmCycles && time.Since(start) < warmTime; cycle++ {
		var slowest float64
		for i := range rd.lanes {
			seconds, err := rd.lanes[i].read(ctx)
			if err != nil {
				return rd.lanes[i].blame(err)
			}
			slowest = max(slowest, seconds)
		}
		for i := range rd.lanes {
			rd.lanes[i].step.Count = int(max(minSamples, min(readTime.Seconds()/slowest, maxSamples)))
		}
	}
	return nil
}

// measure interleaves the lanes' reads, with one lane on the device at a time.
func (rd *round) measure(ctx context.Context, h *heat) (o outcome, err error) {
	if err := rd.warmUp(ctx); err != nil {
		return o, err
	}
	var taken interleaved
	for _, cycle := range cycles {
		for _, i := range cycle {
			i = (i + rd.number) % laneCount
			s, err := rd.lanes[i].read(ctx)
			if err != nil {
				return o, rd.lanes[i].blame(err)
			}
			taken.add(i, s)
			h.rest[i] = append(h.rest[i], rd.lanes[i].rest)
		}
		l := &rd.lanes[candidateLane]
		if err := l.binding.CheckKept(ctx); err != nil {
			return o, l.blame(during("in a timed sample of "+shapeText(h.shape)+", on inputs that it had not seen", err))
		}
	}
	return taken.outcome()
}

// interleaved collects the reads of one shape in one round, in the order in which they were taken.
type interleaved struct {
	against [laneCount][]stats.Read // each lane's reads among the baseline's
	seconds [laneCount][]float64
}

func (in *interleaved) add(lane int, seconds float64) {
	in.seconds[lane] = append(in.seconds[lane], seconds)
	if lane != baselineLane {
		in.against[lane] = append(in.against[lane], stats.Read{Arm: stats.Candidate, Rate: 1 / seconds})
		return
	}
	for _, other := range []int{candidateLane, controlLane} {
		in.against[other] = append(in.against[other], stats.Read{Arm: stats.Baseline, Rate: 1 / seconds})
	}
}

func (in *interleaved) outcome() (o outcome, err error) {
	against, seconds := in.against, in.seconds
	candidate, errCandidate := stats.Judge(stats.Interleaved, against[candidateLane], stats.Policy{})
	control, errControl := stats.Judge(stats.Interleaved, against[controlLane], stats.Policy{})
	if err := cmp.Or(errCandidate, errControl); err != nil {
		return o, err
	}
	o.control = math.Log(control.Speedup)
	o.gain = math.Log(candidate.Speedup) - o.control/2
	o.margin = math.Log(candidate.Estimate.High / candidate.Speedup)
	o.baseline, o.candidate = (ordered.Median(seconds[baselineLane])+ordered.Median(seconds[controlLane]))/2, ordered.Median(seconds[candidateLane])
	return o, nil
}
