package verify

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/verify/reference"
)

// The search counts work and never time, so that a seed gives the same cases on any machine.
const (
	// searchBytes ends the default search early, where a domain admits only large calls.
	searchBytes = 128 << 20
	// interpretedTokens bounds a case of the default search under the interpreter,
	// whose time grows with the number of programs. Named probes have more tokens.
	interpretedTokens = 256
	// shrinkCalls and shrinkBytes limit what shrinking one failure may take.
	shrinkCalls, shrinkBytes = 200, 2 << 30
)

// drawnPrefix starts the name of a generated case. Its number follows, and then,
// if the case was shrunk, its whole shape: "drawn-7,num_tokens=3,d=129,sparse".
const drawnPrefix = "drawn-"

// search tries generated cases until one fails, and shrinks that one. It is given the
// first round and the named trials, and returns the trials that it ran. The binder must be idle.
func (j *judge) search(ctx context.Context, m Machine, first, named []*trial) ([]*trial, error) {
	if j.opts.Case != "" {
		return j.searchAgain(ctx, m)
	}
	decided := func(t *trial) bool {
		return t.result.Outcome == NoDecision || t.result.Outcome == Fail && !t.result.Open
	}
	if j.ended || !j.loaded || slices.ContainsFunc(named, decided) {
		return nil, nil
	}
	var ran []*trial
	for round, batch := 1, first; len(batch) > 0; round++ {
		n, err := j.tryUntil(ctx, batch, decided)
		if ran = append(ran, batch[:n]...); err != nil {
			return nil, err
		}
		if n > 0 && decided(batch[n-1]) {
			ran[len(ran)-1], err = j.shrink(ctx, m, batch[n-1])
			return ran, err
		}
		batch = j.searchRound(m, round)
	}
	return ran, nil
}

// searchRound returns the trials that the options ask for of one round of generated cases.
func (s *subject) searchRound(m Machine, round int) (trials []*trial) {
	count, budget := s.opts.Search-round*reference.RoundDraws, math.MaxInt
	if s.opts.Search == 0 && round == 0 {
		count, budget = reference.RoundDraws, searchBytes
	}
	if count <= 0 || s.opts.Case != "" {
		return nil
	}
	for i, t := range s.generated(m, round) {
		if t == nil || s.opts.Search == 0 && m.Interpreted != "" && t.calls[0].Shape.Int("num_tokens") > interpretedTokens {
			continue
		}
		if i < count && budget > 0 {
			trials, budget = append(trials, t), budget-t.calls[0].Bytes()
		}
	}
	return trials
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

// generated returns the trials of one round of the seed's cases. One that the domain lacks is nil.
func (s *subject) generated(m Machine, round int) []*trial {
	cfg, trials := s.configOn(m), make([]*trial, reference.RoundDraws)
	for i, shape := range s.def.Generate(cfg, s.domain, s.opts.Seed, round) {
		if c, err := s.def.Case(cfg, shape); shape != nil && err == nil && !s.beyondPlans(c) {
			n := round*reference.RoundDraws + i
			trials[i] = s.drawnTrial(m, drawnPrefix+strconv.Itoa(n), n, c)
		}
	}
	return trials
}

func (s *subject) drawnTrial(m Machine, name string, n int, c *reference.Case) *trial {
	t := newTrial(Case{Name: name, Kind: KindProbe, Shape: c.Shape, Why: "drawn from the slot's contract"}, call{c, s.opts.Seed + 50021 + int64(n)})
	// The named probes have all been called twice, so in the first round a new shape finds more than a second call.
	s.repeat(m, t, n >= reference.RoundDraws || n%4 == 0)
	return t
}

// shrink returns the smallest trial that it finds to fail as the given one did.
func (j *judge) shrink(ctx context.Context, m Machine, failed *trial) (*trial, error) {
	if failed.result.Outcome != Fail {
		return failed, nil
	}
	n, _, _ := parseDrawnName(failed.result.Name)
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
		t = j.generated(m, n/reference.RoundDraws)[n%reference.RoundDraws]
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
