package manifest

import (
	"cmp"
	"io/fs"
	"slices"
	"strconv"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
)

// A Bundle is a [Tree] whose manifest and declared files have been read. It is
// immutable and safe for concurrent use; its methods return copies.
type Bundle struct {
	*Tree
	opts     Options // with the catalog that read the bundle
	manifest Manifest
	doc      *document.Document
	rows     []Row
	steps    []RebuildStep
	patches  []Patch
	problems problem.List
}

// A Row is an [[ops]] table with what its files declare.
type Row struct {
	Op
	Metadata Metadata `json:"metadata"`
	Domain   Domain   `json:"-"`
	// Model is the metadata's descriptive "model", or else its "model_profile".
	// It picks a model profile for verification, and is no part of the domain.
	Model string `json:"model,omitempty"`
	// Artifact is the row's prebuilt device code, if it declares any.
	Artifact *direct.Artifact `json:"-"`

	index int
	doc   *document.Document
	file  *metadataFile
}

// Place returns where in manifest.toml the row is or, given a path of keys and
// array indexes, that value in it. For a key that is not written, it is the
// place of the nearest value around it.
func (r Row) Place(path ...string) problem.Place {
	return r.doc.Place(append([]string{"ops", strconv.Itoa(r.index)}, path...)...)
}

// MetadataPlace is [Row.Place] for the row's metadata file. It takes the normal
// names of capability fields, however the file spells them.
func (r Row) MetadataPlace(path ...string) problem.Place { return r.file.place(path...) }

// Options adjusts how a bundle is read. The zero value is what [Open] uses.
type Options struct {
	// Catalog is the rule set to read the bundle under. If it is nil, the
	// manifest's own names choose a built-in one; see [catalog.For].
	Catalog *catalog.Catalog
	// Arena, if set, replaces the arena that the manifest names.
	Arena *catalog.Arena
	// Parity applies [problem.List.Parity], so that a file which the validator's
	// loader refuses, such as one with a byte order mark, is an error.
	Parity bool
}

// Open reads the bundle in a folder or a .tar.gz package. If the bundle is
// refused, the error is a [problem.List] of all that was found.
func Open(name string) (*Bundle, error) {
	t, err := OpenTree(name)
	if err != nil {
		return nil, err
	}
	return New(t, Options{})
}

// Load is [Open] for a file system whose root is the bundle's.
func Load(fsys fs.FS) (*Bundle, error) {
	t, err := LoadTree(fsys)
	if err != nil {
		return nil, err
	}
	return New(t, Options{})
}

// New reads the bundle in a tree. If the bundle is refused, the error is a
// [problem.List]. With [Options.Parity], passing a limit that only this library has
// gives a plain error instead, since the validator's answer is then unknown.
func New(t *Tree, opts Options) (*Bundle, error) {
	if len(t.orZero().files) == 0 {
		return nil, errNoTree
	}
	l := loader{Tree: t, catalog: opts.Catalog, metadata: map[string]*metadataFile{}}
	b := l.load()
	if l.err != nil {
		return nil, l.err
	}
	list := lines.Complete(slices.Concat(l.list, t.faults(), t.checkPythonSize()), t).Sorted()
	if opts.Parity {
		if view := list.Parity(problem.StageLoad); stopsLoading(view) {
			return nil, problem.Undecided(view.Sorted())
		}
	} else if stopsLoading(list) {
		return nil, list
	}
	b.problems, b.opts = list, Options{Catalog: l.catalog, Parity: opts.Parity}
	if opts.Arena != nil {
		b.opts.Arena = opts.Arena.Clone()
	}
	return b, nil
}

// stopsLoading reports whether an error in the list refuses the bundle now. One
// of a later stage lets it load, and package resolve refuses it.
func stopsLoading(list problem.List) bool {
	return slices.ContainsFunc(list.Errors(), func(p problem.Problem) bool { return p.Stage() <= problem.StageLoad })
}

// Rules returns the rule set that read the bundle.
func (b *Bundle) Rules() *catalog.Catalog {
	if b == nil || b.opts.Catalog == nil {
		return catalog.Default()
	}
	return b.opts.Catalog
}

// Arena returns the arena that would measure the bundle: that of [Options], or
// the one that the manifest names, or the default one of its rules. It reports
// false if the manifest names an arena of which nothing is known.
func (b *Bundle) Arena() (*catalog.Arena, bool) {
	switch {
	case b != nil && b.opts.Arena != nil:
		return b.opts.Arena.Clone(), true
	case b != nil && b.manifest.Competition != nil:
		return b.Rules().Arena(b.manifest.Competition.Arena)
	}
	return b.Rules().Arena("")
}

// Under returns the bundle as read under another rule set and arena. A nil
// argument keeps the bundle's own. The error is that of [New].
func (b *Bundle) Under(rules *catalog.Catalog, arena *catalog.Arena) (*Bundle, error) {
	if b == nil {
		return nil, errNoTree
	}
	opts := Options{Catalog: cmp.Or(rules, b.opts.Catalog), Arena: cmp.Or(arena, b.opts.Arena), Parity: b.opts.Parity}
	switch {
	case opts.Catalog != b.opts.Catalog:
		return New(b.Tree, opts)
	case arena == nil:
		return b, nil
	}
	moved := *b
	moved.opts.Arena = arena.Clone()
	return &moved, nil
}

// Rules returns the built-in rule set that the names in a tree's manifest choose,
// whether or not the bundle loads. It is [catalog.Default] if there are none to read.
func (t *Tree) Rules() *catalog.Catalog {
	l := loader{Tree: t.orZero()}
	if doc := l.parseManifest(); doc != nil {
		return chooseRules(doc)
	}
	return catalog.Default()
}

// Manifest returns the content of manifest.toml.
func (b *Bundle) Manifest() Manifest { return b.manifest.clone() }

// Place returns where in manifest.toml the value at a path of keys and array
// indexes is, such as "competition", "target"; see [Row.Place].
func (b *Bundle) Place(path ...string) problem.Place { return b.doc.Place(path...) }

// Edit returns the edit of manifest.toml that makes the value at a path a string.
// It is zero if the manifest has no value there.
func (b *Bundle) Edit(text string, path ...string) problem.Edit {
	if b.doc == nil {
		return problem.Edit{}
	}
	return b.doc.Replace(text, path...)
}

// Rows returns the rows in the manifest's order. Rows that name one metadata
// file share one copy of it.
func (b *Bundle) Rows() []Row {
	rows := slices.Clone(b.rows)
	copies := map[*metadataFile]Metadata{}
	for i, r := range rows {
		if _, ok := copies[r.file]; !ok {
			copies[r.file] = r.Metadata.clone()
		}
		rows[i].Op, rows[i].Metadata = r.Op.clone(), copies[r.file]
	}
	return rows
}

// RebuildSteps returns the valid steps of rebuild.json, in the order in which they run.
func (b *Bundle) RebuildSteps() []RebuildStep { return slices.Clone(b.steps) }

// Patches returns the declared patches in the manifest's order. Those that name
// one file share one copy of its changes.
func (b *Bundle) Patches() []Patch {
	patches := slices.Clone(b.patches)
	copies := map[string][]Change{}
	for i, p := range patches {
		if _, ok := copies[p.Path]; !ok {
			copies[p.Path] = slices.Clone(p.Changes)
		}
		patches[i].Changes = copies[p.Path]
	}
	return patches
}

// Problems returns what was found that does not stop a bundle from loading:
// warnings, and the errors that stop it from resolving (tree_invalid,
// rebuild_invalid and path_not_canonical). Package resolve reports them too.
func (b *Bundle) Problems() problem.List { return slices.Clone(b.problems) }
