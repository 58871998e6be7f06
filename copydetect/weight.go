package copydetect

import (
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
)

// unit is the weight of a step that no public project holds. Weights are integers, so that a
// verdict is the same on every platform.
const unit = 64

// commonByChance is how many common steps an original function may have. One with more has them
// from a kernel that many projects hold, and so needs more unknown steps to be its author's own.
const commonByChance = 64

// commons is the code that belongs to nobody, in one reading.
type commons struct {
	tables []*Table
	named  *finder // Options.Public and Options.References
}

// holders returns how many public projects hold a step of d, as written or with helpers inlined.
func (c *commons) holders(d *definition, step uint32) (n int) {
	linked := d.linked(step)
	for _, t := range c.tables {
		if held := t.holders(step); held > 0 || linked == step || linked == flow.Gone {
			n += held
		} else {
			n += t.holders(linked)
		}
	}
	return n
}

// knows reports whether a public project holds a function with just the steps of d.
func (c *commons) knows(d *definition) bool {
	return slices.ContainsFunc(c.tables, func(t *Table) bool { return t.holders(uint32(d.hash)) > 0 })
}

// weights maps steps to the evidence that each gives of copying.
type weights map[uint32]int

func (w weights) total() (sum int) {
	for _, weight := range w {
		sum += weight
	}
	return sum
}

// merge adds the steps of other. One that both have counts once.
func (w weights) merge(other weights) {
	for s, weight := range other {
		w[s] = max(w[s], weight)
	}
}

// weigh returns the weights of some steps of d, or nil if they are public code.
//
// A step that no project holds weighs one unit, and each project that holds it halves that.
// Original code meets a few such steps by chance, while a public kernel is made of them. So
// they are also scaled by the share of d's uncommon steps that are unknown, and never outweigh
// those. If that share is under a fifth, d is a version of a public kernel, perhaps only from
// another release, and all its steps weigh less in proportion.
func (c *commons) weigh(d *definition, steps []uint32) weights {
	held, unknown, uncommon := make([]int, len(steps)), 0, 0
	for i, s := range steps {
		if held[i] = c.holders(d, s); held[i] == 0 {
			unknown++
		}
		if held[i] < mostHeld {
			uncommon++
		}
	}
	if unknown == 0 {
		return nil
	}
	w, full := make(weights, len(steps)), min(unit, 5*unit*unknown/max(uncommon, 2*(len(steps)-commonByChance)))
	for i, s := range steps {
		switch {
		case held[i] == 0:
			w[s] = full
		case held[i] < mostHeld:
			w[s] = full * unknown / uncommon >> held[i]
		default:
			w[s] = 0
		}
	}
	return w
}

// unknown returns those of some steps of d that no public project holds.
func (c *commons) unknown(d *definition, steps []uint32) []uint32 {
	return slices.DeleteFunc(slices.Clone(steps), func(s uint32) bool { return c.holders(d, s) > 0 })
}

// hardly is the share of unknown steps below which a function is shown as public.
const hardly = 0.1

// private returns the steps of d that are not public code. Those of a function that has hardly
// any unknown steps are only the unknown ones.
func (c *commons) private(d *definition) []uint32 {
	steps := c.named.remove(d)
	unknown := c.unknown(d, steps)
	if atLeast(len(unknown), hardly, len(steps)) {
		return steps
	}
	return unknown
}
