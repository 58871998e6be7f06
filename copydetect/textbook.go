package copydetect

import (
	_ "embed"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/pyast"
)

var (
	//go:embed textbook/python.txt
	textbookPython []byte
	//go:embed textbook/cuda.txt
	textbookCUDA []byte
)

// textbookSteps pools the steps of all the textbook routines, so that one which
// mixes their styles is known too.
var textbookSteps = sync.OnceValue(func() (steps []uint32) {
	f, err := pyast.Parse(textbookPython)
	for _, d := range slices.Concat(readPython("", f, err).defs, readNative("", textbookCUDA, cudaSource).defs) {
		steps = append(steps, d.Steps...)
	}
	return ordered.Set(steps)
})

// beyondTextbook returns those of d's steps that two strangers would not both
// write. A definition that departs from the textbook is its author's as a whole.
func (d *definition) beyondTextbook(steps []uint32) []uint32 {
	if !atLeast(countShared(d.Steps, textbookSteps()), takenShare, len(d.Steps)) {
		return steps
	}
	return subtract(steps, textbookSteps())
}
