package copydetect

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/zeebo/xxh3"
)

// A Fingerprint is what copy detection keeps of a bundle: hashes, and the names
// and lines of its functions, but no source. It is the same on every platform,
// and safe for concurrent use.
type Fingerprint struct {
	readings [2]reading
	// version1 marks a fingerprint that was stored without the present normal reading.
	version1 bool
	parity   parity.Print
}

// A form is one of the two ways in which code is read.
type form int

const (
	literal form = iota // each operation as it is written
	normal              // with algebra, loops and block pointers in one form
)

// A reading is code in one form.
type reading struct {
	defs   []definition
	wholes []definition // see [flow.File]
}

// bestForm returns the best form that two fingerprints have in common.
func bestForm(p, q *Fingerprint) form {
	if p.version1 || q.version1 {
		return literal
	}
	return normal
}

// A definition is one function, or the rest of a file.
type definition struct {
	flow.Definition
	path string
	hash uint64 // of Steps
	// unused marks a function that nothing in its bundle refers to. Copying it still counts, but
	// it is left out of the total against which a share is measured.
	unused bool
	// unreached marks one that no chain of references leads to from an entry, so that it adds
	// nothing to derived work. Only the normal reading has it.
	unreached bool
}

// padding reports whether d is known never to run.
func (d *definition) padding(in form) bool { return d.unreached || in == literal && d.unused }

// idle reports whether d is a helper that nothing calls, like most of a shared
// header. A method may be called without being named.
func (d *definition) idle() bool {
	return d.unused && d.Role == flow.Helper && !strings.Contains(d.Name, ".")
}

// linked returns what a step of d becomes when the helpers that d calls are inlined.
func (d *definition) linked(step uint32) uint32 {
	if i, ok := slices.BinarySearch(d.Steps, step); ok && d.Linked != nil {
		return d.Linked[i]
	}
	return step
}

// lacking returns those of the given steps of d that the sorted set holds neither as written
// nor with helpers inlined.
func (d *definition) lacking(steps, set []uint32) []uint32 {
	if steps = subtract(steps, set); d.Linked == nil {
		return steps
	}
	return slices.DeleteFunc(steps, func(s uint32) bool {
		_, ok := slices.BinarySearch(set, d.linked(s))
		return ok
	})
}

// stepIn reports whether the sorted set holds a step of d, as written or with helpers inlined.
func (d *definition) stepIn(step uint32, set []uint32) bool {
	_, ok := slices.BinarySearch(set, step)
	if linked := d.linked(step); !ok && linked != flow.Gone {
		_, ok = slices.BinarySearch(set, linked)
	}
	return ok
}

// heldBy counts the steps of d that the sorted set holds, as written or with helpers inlined.
func (d *definition) heldBy(set []uint32) int {
	if d.Linked == nil {
		return countShared(d.Steps, set)
	}
	return len(d.Steps) - len(d.lacking(d.Steps, set))
}

func newDefinition(path string, d flow.Definition) definition {
	data := make([]byte, 0, 4*len(d.Steps))
	for _, s := range d.Steps {
		data = binary.LittleEndian.AppendUint32(data, s)
	}
	return definition{Definition: d, path: path, hash: xxh3.Hash(data)}
}

// Take fingerprints the Python that a bundle's rows import, its CUDA sources and
// its patches. If any does not parse, the error is a [problem.List] with the places;
// code past the limits on memory gives one with a [problem.LibraryLimit].
func Take(b *manifest.Bundle) (*Fingerprint, error) {
	if b == nil || b.Tree == nil {
		return nil, errors.New("copydetect: no bundle")
	}
	rows := b.Rows()
	imports := newImportGraph(b.Tree)
	languages := map[string]language{}
	var entries []string
	for _, row := range rows {
		entries = append(entries, row.Source)
		for _, path := range row.CUDASources {
			languages[path] = cudaSource
		}
	}
	for _, path := range imports.reach(entries, true) {
		languages[path] = pythonSource
	}
	for _, p := range b.Patches() {
		languages[p.Path] = patchSource
	}

	paths := slices.Sorted(maps.Keys(languages))
	var budget flow.Budget
	files := readSources(paths, func(path string) language { return languages[path] },
		func(i int) string {
			text, _ := b.File(paths[i])
			return text
		},
		func(i int) (*pyast.File, error) { return closure.Parse(b.Tree, paths[i]) }, &budget)
	if budget.Spent() {
		return nil, tooLarge("the code is too large or too tangled (the limits are 2 million tokens in a file, a million operations in a function and %d MiB of operations in all)", flow.MaxWeight>>20)
	}

	p := fingerprintOf(files)
	byPath := make(map[string]*source, len(files))
	var faults problem.List
	for i := range files {
		byPath[paths[i]] = &files[i]
		faults = append(faults, files[i].faults...)
	}
	if len(faults) > 0 {
		return nil, faults
	}
	p.markUnused(rows, files)
	var ok bool
	if p.parity, ok = validatorPrint(b, rows, imports, byPath); !ok {
		return nil, tooLarge("the paths of the files that each row imports pass the limit of %d MiB in all", maxClosures>>20)
	}
	p.parity.Exact = exactDigest(b, rows, paths)
	return p, nil
}

func tooLarge(format string, args ...any) problem.List {
	return problem.List{problem.Errorf(problem.LibraryLimit, "cannot be checked for copies: "+format, args...).WithFix("remove generated or unused code")}
}

func fingerprintOf(files []source) *Fingerprint {
	p := &Fingerprint{}
	for i := range files {
		for f, r := range files[i].readings {
			all := &p.readings[f]
			all.defs, all.wholes = append(all.defs, r.defs...), append(all.wholes, r.wholes...)
		}
	}
	return p
}

func (p *Fingerprint) markUnused(rows []manifest.Row, files []source) {
	named, uses := map[string]bool{flow.RestOfFile: true}, map[string][]string{}
	work := []string{"", flow.RestOfFile}
	for _, row := range rows {
		for _, name := range []string{row.Entry, row.Prepare, row.Setup} {
			named[name], work = true, append(work, name)
		}
	}
	for _, d := range p.readings[literal].defs {
		named[d.bareName()] = named[d.bareName()]
	}
	for _, f := range files {
		for _, name := range f.mentions {
			if _, defined := named[name]; defined {
				named[name] = true
			}
		}
		for _, u := range f.uses {
			uses[u.By] = append(uses[u.By], u.Name)
		}
	}
	reached := map[string]bool{}
	for len(work) > 0 {
		name := work[len(work)-1]
		if work = work[:len(work)-1]; !reached[name] {
			reached[name], work = true, append(work, uses[name]...)
		}
	}
	for f, r := range p.readings {
		for _, defs := range [][]definition{r.defs, r.wholes} {
			for i := range defs {
				d := &defs[i]
				inUse, defined := named[d.bareName()]
				d.unused, d.unreached = defined && !inUse, form(f) == normal && !reached[d.bareName()]
			}
		}
	}
}

func (d *definition) bareName() string { return d.Name[strings.LastIndexByte(d.Name, '.')+1:] }
