package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"gonum.org/v1/gonum/stat"
)

// The modelled clock, in milliseconds: what a step costs, and each token in it.
const stepCost, tokenCost = 5, 0.1

// An engine has stalled if requests wait and none gets further for this many steps and this
// long. The time lets a policy defer by the wall clock, which our steps outrun.
const stallSteps, stallTime = 1000, 3 * time.Second

// computedSteps is for how many steps the model runs. A cache only keeps keys and values, so
// afterwards noise is written in their place, which is several times faster.
const computedSteps = 48

// A replay is one script on its way through a scheduler.
type replay struct {
	*scheduler
	script
	// first is the ID of the script's first turn.
	first int
	// compute makes the model run in the first steps.
	compute bool

	clock    float64
	steps    int
	due      []arrival // the turns that no other holds back, by time
	follower map[int]int
	live     map[int]*flight
	finished int
	advanced bool // a request got further in this step

	waits   []float64
	service verify.Service
}

// An arrival is a turn on its way to the engine.
type arrival struct {
	ID int `json:"id"`
	turn
}

// expect lets the turn of an index arrive at a time.
func (r *replay) expect(index int, at float64) {
	a := arrival{r.first + index, r.turns[index]}
	a.at = at
	i, _ := slices.BinarySearchFunc(r.due, a, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.at, b.at), a.ID-b.ID) })
	r.due = slices.Insert(r.due, i, a)
}

// A flight is a request that the engine has and has not finished.
type flight struct {
	turn
	*holding
	cancelAt int
	// known counts the tokens of the prompt and of the reply so far, and reached the most that have had KV.
	known, reached int
	// chunked means that its prefill is under way.
	chunked bool
}

// run serves the script to its end, and leaves the engine idle.
func (r *replay) run(ctx context.Context) error {
	r.follower, r.live = map[int]int{}, map[int]*flight{}
	for i, t := range r.turns {
		if t.after == 0 {
			r.expect(i, t.at)
		} else {
			r.follower[t.after-1] = i
		}
	}
	r.pages.flushes++
	for lastStep, lastTime := 0, time.Now(); r.finished < len(r.turns); {
		if len(r.live) == 0 {
			r.clock = max(r.clock, r.due[0].at)
		}
		if err := r.step(ctx); err != nil {
			return err
		}
		if r.advanced {
			lastStep, lastTime = r.steps, time.Now()
		} else if r.steps-lastStep > stallSteps && time.Since(lastTime) > stallTime {
			return r.fail(problem.Errorf("scheduler_stalled", "%s in the engine, and none got further in %d steps", count(len(r.live), "request"), stallSteps).
				WithFix("An engine with nothing to run must admit a request, and a retraction must leave one running."))
		}
	}
	r.service.Elapsed = r.clock
	// SGLang looks for leaked slots when it has nothing to run.
	return r.step(ctx)
}

// step gives the scheduler what has arrived, and turns its loop once.
func (r *replay) step(ctx context.Context) error {
	var arrive []arrival
	var abort []int
	for ; len(r.due) > 0 && r.due[0].at <= r.clock; r.due = r.due[1:] {
		a := r.due[0]
		r.live[a.ID] = &flight{turn: a.turn, holding: newHolding(a.turn), cancelAt: r.steps + a.cancel, known: len(a.Prompt)}
		arrive = append(arrive, a)
	}
	for id, f := range r.live {
		if f.cancel > 0 && f.cancelAt == r.steps {
			abort = append(abort, id)
		}
	}
	slices.Sort(abort)
	var evict int
	if r.evictEvery > 0 && r.steps%r.evictEvery == r.evictEvery-1 {
		// Every fourth time it is all that the cache holds, of which it must keep what is locked.
		evict = []int{1, 40, 300, r.server.Tokens}[r.steps/r.evictEvery%4]
	}
	r.place = fmt.Sprintf("%s in pages of %d, step %d", r.name, r.server.Page, r.steps)
	r.advanced = false
	err := r.ask(ctx, map[string]any{"arrive": arrive, "abort": abort, "evict": evict, "flush": r.steps == 0, "compute": r.compute && r.steps < computedSteps}, r.observe)
	r.steps, r.clock = r.steps+1, r.clock+stepCost
	return err
}

// observe holds one event against the rules.
func (r *replay) observe(m *message) error {
	ints := func(name string) []int {
		if t := m.tensors[name]; t != nil {
			return t.Ints()
		}
		return nil
	}
	switch e := m.Event; {
	case e.Forward != nil:
		return r.forward(e.Forward.Prefill, e.Forward.Parts, ints("tokens"), ints("slots"), ints("read"), ints("wrote"))
	case e.Match != nil:
		return r.breach(-1, r.pages.matched(e.Match.Key, e.Match.Device, e.Match.Host))
	case e.Handoff != nil:
		f, slots, read := r.live[e.Handoff.ID], ints("slots"), ints("read")
		if f == nil || len(slots) != len(read) || len(slots) > len(f.slots) {
			return r.mishandled(e.Handoff.ID, "was handed to the cache with tokens that were never computed")
		}
		return r.breach(e.Handoff.ID, r.pages.handedOver(f.holding, slots, read))
	case e.Left != nil:
		f, slots := r.live[e.Left.ID], ints("slots")
		if f == nil || len(slots) > len(f.slots) {
			return r.broke()
		}
		return r.breach(e.Left.ID, r.pages.left(f.holding, slots, ints("prefix"), e.Left.Protected))
	case e.Order != nil:
		return r.ordered(e.Order.View, e.Order)
	case e.Done != nil:
		return r.done(e.Done.ID, e.Done.Tokens, e.Done.Aborted)
	case e.Flushed != nil && !*e.Flushed:
		return r.fail(problem.Errorf("scheduler_stalled", "the engine refused a flush as busy, although every request had finished"))
	case e.Flushed != nil:
		return nil
	}
	return r.broke()
}

// forward takes in one pass of the model. The slices run through its parts in order.
func (r *replay) forward(prefill bool, parts []span, tokens, slots, read, wrote []int) error {
	if len(slots) != len(tokens) || len(wrote) != len(tokens) {
		return r.broke()
	}
	cost := tokenCost * float64(len(tokens))
	for _, part := range parts {
		f, n := r.live[part.ID], part.End-part.Start
		switch {
		case f == nil:
			return r.mishandled(part.ID, "ran after it had finished")
		case part.Start < 0 || part.End < part.Start || n > len(tokens) || prefill && part.Start > len(read):
			return r.broke()
		case n == 0 || part.End > min(f.known, len(f.prefixes)) || (!prefill || f.chunked) && part.Start != len(f.slots) || !f.holds(part.Start, tokens[:n]):
			return r.mishandled(part.ID, "ran on other tokens than its own at positions %d to %d", part.Start, part.End-1)
		}
		if prefill {
			var b breach
			if f.chunked {
				b = r.pages.read(f.holding, read[:part.Start])
			} else {
				r.admitted(f, part.Start)
				b = r.pages.admit(f.holding, read[:part.Start])
			}
			if err := r.breach(part.ID, b); err != nil {
				return err
			}
			read, r.service.PrefillTokens = read[part.Start:], r.service.PrefillTokens+n
		}
		r.pages.wrote(f.holding, slots[:n], wrote[:n])
		tokens, slots, wrote = tokens[n:], slots[n:], wrote[n:]
		if f.chunked = part.End < f.known; !f.chunked {
			f.known++
		}
		if part.End > f.reached {
			f.reached, r.advanced = part.End, true
		}
	}
	r.clock += cost
	return nil
}

// holds reports whether the request has these tokens from a position on.
func (f *flight) holds(start int, tokens []int) bool {
	for i, token := range tokens {
		text, at := f.Prompt, start+i
		if at >= len(text) {
			text, at = f.Reply, at-len(text)
		}
		if int(text[at]) != token {
			return false
		}
	}
	return true
}

func (r *replay) admitted(f *flight, cached int) {
	if f.reached > 0 {
		r.service.Retractions++
		return
	}
	r.service.SavedTokens += cached
	r.waits = append(r.waits, r.clock-f.at)
}

func (r *replay) done(id, tokens int, aborted bool) error {
	f := r.live[id]
	switch {
	case f == nil:
		return r.mishandled(id, "finished twice")
	case f.cancel > 0 && f.cancelAt <= r.steps:
	case aborted:
		return r.mishandled(id, "was aborted by the engine")
	case tokens != len(f.Reply) || f.known != len(f.prefixes):
		return r.mishandled(id, "finished after %d of its %s", f.known-len(f.Prompt), count(len(f.Reply), "token"))
	}
	if next, ok := r.follower[id-r.first]; ok {
		r.expect(next, max(r.turns[next].at, r.clock+stepCost+r.turns[next].delay))
	}
	delete(r.live, id)
	r.finished, r.advanced = r.finished+1, true
	return nil
}

func (r *replay) mishandled(id int, format string, args ...any) error {
	return r.fail(problem.Errorf("request_mishandled", "request %d %s", id-r.first, fmt.Sprintf(format, args...)).
		WithFix("A bundle may choose when a request runs, and not what it computes or whether it finishes."))
}

// breach turns a broken rule of the cache into a failure. One that the validator would
// miss is only noted, and the run goes on to learn the validator's answer.
func (r *replay) breach(id int, b breach) error {
	if b == nil {
		return nil
	}
	if id >= 0 {
		b.Message = fmt.Sprintf("request %d: %s", id-r.first, b.Message)
	}
	// The validator checks only a bundle's own cache.
	if b.Extra = b.Extra || !r.has(catalog.Cache); !b.Extra {
		return r.fail(*b)
	}
	r.noted = cmp.Or(r.noted, r.fail(*b))
	return nil
}

// measured returns how well the script was served.
func (r *replay) measured() verify.Service {
	s := r.service
	s.HitRate = float64(s.SavedTokens) / float64(r.promptTokens())
	if slices.Sort(r.waits); len(r.waits) > 0 {
		quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, r.waits, nil) }
		s.MeanWait, s.MedianWait, s.P90Wait, s.MaxWait = stat.Mean(r.waits, nil), quantile(0.5), quantile(0.9), quantile(1)
	}
	return s
}

func (s script) promptTokens() (n int) {
	for _, t := range s.turns {
		n += len(t.Prompt)
	}
	return n
}
