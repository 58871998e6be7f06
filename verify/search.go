package verify

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/verify/reference"
)

// The search counts work and never time, so that a seed gives the same cases on any machine.
const (
	// searchBytes ends the default search early, where a domain admits only large calls.
	searchBytes = 128 << 20
	// shrinkCalls and shrinkBytes limit what shrinking one failure may take.
	shrinkCalls, shrinkBytes = 200, 2 << 30
)

// drawnPrefix starts the name of a generated case. Its number follows, and then,
// if the case was shrunk, its whole shape: "drawn-7,num_tokens=3,d=129,sparse".
const drawnPrefix = "drawn-"

// search tries generated cases until one fails, and shrinks that one. It returns the
// trials that it ran. The binder must be idle.
func (j *judge) search(ctx context.Context, m Machine, p *plan, probes []*trial) ([]*trial, error) {
	if !j.thorough || p.outOfContext {
		return nil, nil
	}
	if j.opts.Case != "" {
		return j.searchAgain(ctx, m)
	}
	decided := func(t *trial) bool {
		return t.result.Outcome == NoDecision || t.result.Outcome == Fail && !t.result.Open
	}
	if j.ended || !j.loaded || slices.ContainsFunc(slices.Concat(p.trials, probes), decided) {
		return nil, nil
	}
	count, budget := j.opts.Search, -1
	if count == 0 {
		count, budget = reference.QuickDraws, searchBytes
	}
	var ran []*trial
	for first := 0; first < count; first += reference.QuickDraws {
		var batch []*trial
		var numbers []int
		for n, spent := first, 0; n < min(first+reference.QuickDraws, count) && (budget < 0 || spent < budget); n++ {
			if t := j.generated(m, n); t != nil {
				batch, numbers, spent = append(batch, t), append(numbers, n), spent+t.calls[0].Bytes()
			}
		}
		n, err := j.tryUntil(ctx, batch, decided)
		if ran = append(ran, batch[:n]...); err != nil {
			return nil, err
		}
		if n > 0 && decided(batch[n-1]) {
			ran[len(ran)-1], err = j.shrink(ctx, m, numbers[n-1], batch[n-1])
			return ran, err
		}
	}
	return ran, nil
}

// tryUntil runs trials until stop is true of one or the session ends, and returns how many ran.
func (j *judge) tryUntil(ctx context.Context, trials []*trial, stop func(*trial) bool) (int, error) {
	f := startFeed(ctx, &j.binder, aheadBytes/4)
	defer f.stop()
	f.batches <- trials
	for i, t := range trials {
		if j.ended {
			return i, nil
		}
		j.opts.Progress(j.label() + ": " + t.result.Name)
		if err := f.next(ctx, func(bd *binding) error { return j.try(ctx, t, bd) }); err != nil || stop(t) {
			return i + 1, err
		}
	}
	return len(trials), nil
}

func (j *judge) tryOne(ctx context.Context, t *trial) error {
	_, err := j.tryUntil(ctx, []*trial{t}, func(*trial) bool { return true })
	return err
}

// generated returns the trial of the seed's case number n, or nil if the domain has none.
func (s *subject) generated(m Machine, n int) *trial {
	cfg := s.configOn(m)
	shape, ok := s.def.Generate(cfg, s.domain, s.opts.Seed, n)
	if !ok {
		return nil
	}
	c, err := s.def.Case(cfg, shape)
	if err != nil || s.beyondPlans(c) {
		return nil
	}
	return s.drawnTrial(m, drawnPrefix+strconv.Itoa(n), n, c)
}

func (s *subject) drawnTrial(m Machine, name string, n int, c *reference.Case) *trial {
	t := newTrial(Case{Name: name, Kind: KindProbe, Shape: c.Shape, Why: "drawn from the slot's contract"}, call{c, s.opts.Seed + 50021 + int64(n)})
	s.repeat(m, t)
	return t
}

// shrink returns the smallest trial that it finds to fail as the given one did.
func (j *judge) shrink(ctx context.Context, m Machine, n int, failed *trial) (*trial, error) {
	if failed.result.Outcome != Fail {
		return failed, nil
	}
	var (
		err          error
		calls, bytes int
		smallest     = failed
		code         = failed.result.Problems[0].Code
	)
	fails := func(c *reference.Case) bool {
		t := j.drawnTrial(m, shrunkName(n, c.Shape), n, c)
		if err = j.tryOne(ctx, t); err != nil || t.result.Outcome != Fail || !t.result.Problems.Has(code) {
			return false
		}
		smallest = t
		return true
	}
	j.saved = true // Of the calls that follow, only the last is to be saved.
	j.def.Shrink(j.configOn(m), j.domain, failed.result.Shape, func(c *reference.Case) bool {
		calls, bytes = calls+1, bytes+c.Bytes()
		return err == nil && calls <= shrinkCalls && bytes <= shrinkBytes && fails(c)
	})
	if err == nil && failed.result.Saved != "" && smallest != failed {
		j.saved = false // The small case's file replaces the large one's.
		if !fails(smallest.calls[0].Case) {
			return failed, err
		}
	}
	return smallest, err
}

// searchAgain runs the generated case that the options name, if they name one.
func (j *judge) searchAgain(ctx context.Context, m Machine) ([]*trial, error) {
	n, shape, ok := parseDrawnName(j.opts.Case)
	if !ok {
		return nil, nil
	}
	var t *trial
	if shape == nil {
		t = j.generated(m, n)
	} else if c, err := j.def.Case(j.configOn(m), shape); err == nil && c.Bytes() <= shrinkBytes && j.def.Admits(j.domain, c) {
		t = j.drawnTrial(m, j.opts.Case, n, c)
	}
	if t == nil {
		return nil, nil // The name may be that of another row's case.
	}
	if err := j.load(ctx); err != nil {
		return nil, err
	}
	return []*trial{t}, j.tryOne(ctx, t)
}

func shrunkName(n int, shape reference.Shape) string {
	name := drawnPrefix + strconv.Itoa(n)
	for _, p := range shape {
		if name += "," + p.Key; p.Value != true {
			name += fmt.Sprint("=", p.Value)
		}
	}
	return name
}

// parseDrawnName returns the number in a generated case's name, and its shape if it has one.
func parseDrawnName(name string) (n int, shape reference.Shape, ok bool) {
	rest, ok := strings.CutPrefix(name, drawnPrefix)
	parts := strings.Split(rest, ",")
	n, err := strconv.Atoi(parts[0])
	if !ok || err != nil || n < 0 || parts[0] != strconv.Itoa(n) {
		return 0, nil, false
	}
	for _, part := range parts[1:] {
		key, text, valued := strings.Cut(part, "=")
		var value any = true
		if valued && json.Unmarshal([]byte(text), &value) != nil {
			return 0, nil, false
		}
		switch v := value.(type) {
		case float64:
			if v == float64(int32(v)) {
				value = int(v)
			}
		case bool:
		default:
			return 0, nil, false
		}
		shape = shape.With(key, value)
	}
	return n, shape, true
}
