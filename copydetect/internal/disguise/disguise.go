// Package disguise rewrites kernel source as a copier would, to test detection.
// It shares only the parser and the tokeniser with the detector.
package disguise

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Disguise rewrites one file. It returns the file and, if it moves code out
// of it, a second one: "part.py" or "part.cuh", in the same folder.
type Disguise struct {
	Name  string
	Apply func(src string, rng *rand.Rand) (main, part string)
}

type rewrite struct {
	name  string
	apply func(src string, rng *rand.Rand) string
}

// table returns each rewrite, the split, and all of them together.
func table(split func(string, *rand.Rand) (string, string), rewrites ...rewrite) []Disguise {
	var all []Disguise
	for _, r := range rewrites {
		all = append(all, Disguise{r.name, func(src string, rng *rand.Rand) (string, string) { return r.apply(src, rng), "" }})
	}
	return append(all, Disguise{"split-files", split}, Disguise{"combined", func(src string, rng *rand.Rand) (string, string) {
		for _, r := range rewrites {
			src = r.apply(src, rng)
		}
		return split(src, rng)
	}})
}

func fresh(rng *rand.Rand) string { return fmt.Sprintf("%c%x", 'g'+rng.IntN(20), rng.Uint64()>>24) }

// A renamer gives each name one new name.
type renamer map[string]string

func (r renamer) add(name string, rng *rand.Rand) {
	if r[name] == "" {
		r[name] = fresh(rng)
	}
}

// edits collects replacements of byte ranges. One that overlaps an earlier one is dropped.
type edits []edit

type edit struct {
	from, to int32
	text     string
}

func (e *edits) replace(from, to int32, text string) { *e = append(*e, edit{from, to, text}) }
func (e *edits) insert(at int32, text string)        { e.replace(at, at, text) }

func (e edits) apply(src string) string {
	slices.SortStableFunc(e, func(a, b edit) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	var out strings.Builder
	var at int32
	for _, x := range e {
		if x.from >= at {
			out.WriteString(src[at:x.from] + x.text)
			at = x.to
		}
	}
	return out.String() + src[at:]
}

// Arithmetic returns a random expression over the names, valid in Python and in C.
func Arithmetic(rng *rand.Rand, depth int, names ...string) string {
	if depth == 0 {
		return names[rng.IntN(len(names))]
	}
	op := []string{"+", "-", "*", "/", "%", "&", "|", "^", "<<", "<"}[rng.IntN(10)]
	return "(" + Arithmetic(rng, depth-1, names...) + " " + op + " " + Arithmetic(rng, rng.IntN(depth), names...) + ")"
}
