package copydetect

import (
	_ "embed"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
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
	for _, f := range readTextbook() {
		for _, d := range slices.Concat(f.defs, f.wholes) {
			steps = append(steps, d.Steps...)
		}
	}
	return ordered.Set(steps)
})

func readTextbook() []source {
	return readSources([]string{"textbook.cu", "textbook.py"}, languageOf,
		func(int) string { return string(textbookCUDA) }, func(int) (*pyast.File, error) { return pyast.Parse(textbookPython) }, nil)
}

// beyondTextbook returns those of d's steps that two independent authors would not both write.
// If d differs enough from the textbook routines, that is all of them.
func (d *definition) beyondTextbook(steps []uint32) []uint32 {
	if !atLeast(d.heldBy(textbookSteps()), takenShare, len(d.Steps)) {
		return steps
	}
	return d.lacking(steps, textbookSteps())
}
