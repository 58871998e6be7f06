package copydetect

import (
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
)

// An edit changes the steps of the operations that it feeds, three levels down. Their outlines
// see fewer levels, so those further from the edit are still found, and count in part.
var outlineCredits = [...]struct {
	shift   int // leaves the part of an outline that is compared
	percent int
}{{0, 75}, {16, 40}}

// closely is how much of a kernel an edited one holds. In public projects, kernels that were
// written independently seldom reach 65%.
const closely = 0.7

// edited reports whether later is the function d after a few edits, and returns the steps of later
// that stand for steps of d. Own and shared are as [view.find] leaves them.
//
// Outlines are common, so they cannot show whose work a kernel is. It has to be ownable by its
// steps, some of which the two share exactly, and neither may be a version of a public kernel.
func (v *view) edited(d, later *definition, own, shared weights) (moved []uint32, ok bool) {
	ownable, weight := standards[normal].ownable, own.total()
	if d.Role == flow.Glue || d.Outlines == nil || later.Outlines == nil || weight < ownable || 3*shared.total() < ownable ||
		!atLeast(len(own), nearlyAll, len(d.Steps)) || !atLeast(weight, hardly, unit*len(own)) || 3*v.weigh(later, later.Steps).total() < 2*ownable {
		return nil, false
	}
	steps, evidence := 100*len(shared), 100*shared.total()
	missing, spare := maps.Clone(own), subtract(later.Steps, d.Steps)
	maps.DeleteFunc(missing, func(step uint32, _ int) bool { _, held := shared[step]; return held })
	for _, credit := range outlineCredits {
		byOutline := map[uint32][]uint32{}
		for _, s := range spare {
			key := later.outline(s) >> credit.shift
			byOutline[key] = append(byOutline[key], s)
		}
		for i, s := range d.Steps {
			key := d.Outlines[i] >> credit.shift
			if w, lacked := missing[s]; lacked && len(byOutline[key]) > 0 {
				steps, evidence = steps+credit.percent, evidence+credit.percent*w
				moved, byOutline[key] = append(moved, byOutline[key][0]), byOutline[key][1:]
				delete(missing, s)
			}
		}
		slices.Sort(moved)
		spare = subtract(spare, moved)
	}
	// A larger function holds more outlines by chance, so half of what it adds counts against it.
	size := len(own) + max(len(later.Steps)-len(d.Steps), 0)/2
	return moved, atLeast(steps/size+evidence/weight, closely, 200)
}

func (d *definition) outline(step uint32) uint32 {
	i, _ := slices.BinarySearch(d.Steps, step)
	return d.Outlines[i]
}
