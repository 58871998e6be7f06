package node

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
)

// A view is a waiting queue as queue_order sees it. For each request it gives the tokens
// left to prefill, the tokens cached, and the tokens prefilled since it arrived.
type view [][3]int64

func (v view) String() string {
	var rows []string
	for _, row := range v[:min(len(v), 6)] {
		rows = append(rows, fmt.Sprintf("(%d, %d, %d)", row[0], row[1], row[2]))
	}
	if len(v) > len(rows) {
		rows = append(rows, fmt.Sprintf("and %d more", len(v)-len(rows)))
	}
	return "the view " + strings.Join(rows, ", ")
}

// An ordering is an answer of queue_order. Returned is set if it is not a list or tuple of ints.
type ordering struct {
	View      view    `json:"view"`
	Positions []int64 `json:"positions"`
	Returned  string  `json:"returned"`
}

// flaw says why the answer is no permutation of n positions, or returns "".
func (o *ordering) flaw(n int) string {
	if o.Returned != "" {
		return fmt.Sprintf("%.100s", o.Returned)
	}
	given := make([]bool, n)
	for _, position := range o.Positions {
		switch {
		case position < 0 || position >= int64(n):
			return fmt.Sprintf("the position %d, in a queue of %d", position, n)
		case given[position]:
			return fmt.Sprintf("the position %d twice", position)
		}
		given[position] = true
	}
	if left := slices.Index(given, false); left >= 0 {
		return fmt.Sprintf("an order without the position %d", left)
	}
	return ""
}

// maxViews bounds the views of a run that are asked again.
const maxViews = 500

// ordered checks an answer for a view, and keeps it so that a later one can be held against it.
func (s *scheduler) ordered(v view, o *ordering) error {
	row := slices.IndexFunc(s.bound, func(i int) bool { return s.kind(i) == catalog.QueueOrder })
	if row < 0 || s.stock {
		return s.broke()
	}
	defer func(was int) { s.binding = was }(s.binding)
	s.binding = row
	if flaw := o.flaw(len(v)); flaw != "" {
		return s.fail(problem.Errorf("queue_not_permutation", "for %v the entry returned %s", v, flaw).
			WithFix("Return a list or tuple that holds each of 0 to len(view)-1 once, as plain ints. Sort the positions, and not the triples, which may be equal."))
	}
	key := fmt.Sprint([][3]int64(v))
	switch earlier, ok := s.answers[key]; {
	case !ok:
		if s.server.Page == 0 || len(s.views) < maxViews {
			s.answers[key], s.views = o.Positions, append(s.views, v)
		}
	case !slices.Equal(earlier, o.Positions) && s.noted == nil:
		at := 0
		for earlier[at] == o.Positions[at] {
			at++
		}
		s.noted = s.fail(extra(problem.Errorf("queue_impure", "for %v the entry once put position %d in place %d, and then position %d", v, earlier[at], at, o.Positions[at]).
			WithFix("Every rank asks by itself, and ranks that disagree build different batches. Use no counter, clock, random number or earlier view."), true))
	}
	return nil
}

// askAgain has a worker with no engine order the views that the engine showed, and others of an
// arena's sizes. It asks for each twice, after other histories, so that any state shows.
func (s *scheduler) askAgain(ctx context.Context) error {
	if err := s.start(ctx, s.model, false); err != nil {
		return err
	}
	views := slices.Concat(arenaViews(s.opts.Seed), agedViews(), s.views)
	again := slices.Clone(views)
	rand.New(rand.NewPCG(uint64(s.opts.Seed), 1)).Shuffle(len(again), func(i, j int) { again[i], again[j] = again[j], again[i] })
	views = append(views, again...)
	s.place = "asked outside the engine"
	var answered int
	err := s.ask(ctx, map[string]any{"views": views}, func(m *message) error {
		if m.Event.Order == nil || answered == len(views) {
			return s.broke()
		}
		answered++
		return s.ordered(views[answered-1], m.Event.Order)
	})
	if f, _ := outcomeOf(err); f != nil && answered < len(views) && f.Code != "queue_not_permutation" {
		f.Message = strings.Replace(f.Message, s.place, "for "+views[answered].String(), 1)
	} else if err == nil && answered < len(views) {
		return s.broke()
	}
	return err
}

// arenaViews returns queues that a busy arena can show and the miniature cannot: long prompts, old requests and many ties.
func arenaViews(seed int64) []view {
	random := rand.New(rand.NewPCG(uint64(seed), 2))
	upTo := func(bits int) int64 { return random.Int64N(1 << random.IntN(bits+1)) }
	var views []view
	for _, n := range []int{1, 2, 3, 4, 7, 8, 16, 17, 32, 33, 64, 65, 128, 129, 300, 1100} {
		varied, tied := make(view, n), make(view, n)
		for i := range varied {
			varied[i] = [3]int64{1 + upTo(18), upTo(18) &^ 63, upTo(26)}
			tied[i] = varied[random.IntN(min(i+1, 3))]
		}
		views = append(views, varied, tied, slices.Repeat(view{{1, 0, 0}}, n), slices.Repeat(varied[:1], n))
	}
	return views
}

// ancient is an age by which a fair policy has long since admitted a request.
const ancient = 1 << 30

// agedViews returns queues of one ancient request, which stock put first, and one that has just arrived.
func agedViews() (views []view) {
	kinds := [][2]int64{{32768, 0}, {16, 0}, {16, 32768}, {32768, 32768}}
	for _, old := range kinds {
		for _, fresh := range kinds {
			views = append(views, view{{old[0], old[1], ancient}, {fresh[0], fresh[1], 0}})
		}
	}
	return views
}

// starved returns a warning if the entry's answers let new requests overtake an old one for ever.
func (s *scheduling) starved() (problem.Problem, bool) {
	for _, v := range agedViews() {
		if order := s.answers[fmt.Sprint([][3]int64(v))]; order != nil && order[0] != 0 {
			return problem.Warnf("queue_starves", "a request with %d tokens left and %d cached stays behind a new one with %d and %d, even after a billion tokens of waiting",
				v[0][0], v[0][1], v[1][0], v[1][1]).
				WithFix("Under steady load it is never served, and arenas bound the slowest turns. Let the third number of a triple move a request forward."), true
		}
	}
	return problem.Problem{}, false
}
