package verify

import (
	"fmt"

	"github.com/cacheon-go/cacheon/verify/internal/memory"
)

// givenPrefix begins the name of a probe that the options asked for.
const givenPrefix = "given-"

// given returns a probe for each of the options' shapes.
func (s *subject) given(m Machine, p *plan) (trials []*trial, err error) {
	if p.outOfContext {
		return nil, nil
	}
	for i, given := range s.opts.Shapes {
		shape, err := s.def.Complete(given)
		if err != nil {
			return nil, err
		}
		c, err := s.def.Case(s.configOn(m), shape)
		if err != nil {
			return nil, fmt.Errorf("the shape %v: %w", shape, err)
		}
		result := Case{Name: fmt.Sprint(givenPrefix, i), Kind: KindProbe, Shape: shape, Why: "a shape that was asked for"}
		if out := s.misfit(c); !out.fits() {
			result.Outcome, result.Detail = NotApplicable, "outside the declared domain: "+out.why
			trials = append(trials, newTrial(result))
			continue
		}
		t := newTrial(result, call{c, s.opts.Seed + 50021 + int64(i)})
		if s.needsGraphs && m.Graphs {
			t.replays = 1
		}
		if free := memory.Available(); free > 0 && 2*int64(t.bytes()) > free {
			return nil, fmt.Errorf("the shape %v needs more memory than is free", shape)
		}
		trials = append(trials, t)
	}
	return trials, nil
}
