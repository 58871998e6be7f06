package ledger_test

import (
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
)

func TestImproversOwnWhatTheyAdd(t *testing.T) {
	s := newStory(t)
	s.send(1, "winner", sample.Of(1).In(glm))
	s.result(1, sample.Audited("1.1", 100)) // public from block 2500
	s.send(2499, "early", sample.Of(1, 7).In(glm))
	s.send(2500, "improver", sample.Of(1, 2).In(glm))
	s.send(2501, "thief", sample.Of(2, 3).In(glm))
	s.send(2502, "other", sample.Of(1, 4).In(glm))
	s.send(2503, "lazy", sample.Bundle{Works: []int{1}, Label: "x", Extra: "    del rest\n"}.In(glm))

	all := s.list()
	inMemory := must(s.rules.Decide(all))(t)
	for i, want := range []struct{ copyOf, from string }{{}, {s.ids[1], ""}, {"", s.ids[1]}, {s.ids[2500], ""}, {"", s.ids[1]}, {s.ids[1], ""}} {
		for _, got := range []intake.Submission{all[i], inMemory[i]} {
			if got.CopyOf != want.copyOf || (got.Status == intake.Failed) != (want.copyOf != "") {
				t.Errorf("%s is %s %s", got.Author, got.Status, got.Reason)
			}
			if w := got.Work; (w == nil) != (want.from == "") || w != nil && (len(w.From) != 1 || w.From[0].ID != want.from || w.New < 0.3 || w.Inherited < 0.3) {
				t.Errorf("%s is credited with %v", got.Author, w)
			}
		}
	}
}
