package manifest

import (
	"io/fs"
	"slices"
	"strconv"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/document"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
)

// A Bundle is a [Tree] whose manifest and declared files have been read. It is
// immutable and safe for concurrent use; its methods return copies.
type Bundle struct {
	*Tree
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

// Line returns the line in manifest.toml of the row or, given a path of keys
// and array indexes, of that value in it. For a key that is not written, it is
// the line of the nearest value around it.
func (r Row) Line(path ...string) int {
	return r.doc.Line(append([]string{"ops", strconv.Itoa(r.index)}, path...)...)
}

// MetadataLine is [Row.Line] for the row's metadata file. It takes the normal
// names of capability fields, however the file spells them.
func (r Row) MetadataLine(path ...string) int { return r.file.line(path...) }

// Options adjusts how a bundle is read. The zero value is what [Open] uses.
type Options struct {
	// Catalog supplies the signatures that launch plans are checked against;
	// nil means [catalog.Default].
	Catalog *catalog.Catalog
	// Parity refuses ordinary files, such as one with a byte order mark, where
	// the validator's loader does.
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

// New reads the bundle in a tree. The error is a [problem.List].
func New(t *Tree, opts Options) (*Bundle, error) {
	if len(t.orZero().files) == 0 {
		return nil, errNoTree
	}
	l := loader{Tree: t, catalog: opts.Catalog, metadata: map[string]*metadataFile{}}
	b := l.load()
	list := append(l.list, t.faults()...)
	refused := false
	for i, p := range list {
		if p.Code == "tree_invalid" || p.Code == "rebuild_invalid" || p.Code == "path_not_canonical" {
			continue // the validator finds these when it resolves
		}
		if opts.Parity && p.ValidatorRefuses {
			list[i].Severity = problem.Error
		}
		refused = refused || list[i].Severity == problem.Error
	}
	if list = list.Sorted(); refused {
		return nil, list
	}
	b.problems = list
	return b, nil
}

// Manifest returns the content of manifest.toml.
func (b *Bundle) Manifest() Manifest { return b.manifest.clone() }

// Line returns the line in manifest.toml of the value at a path of keys and
// array indexes, such as "competition", "target"; see [Row.Line].
func (b *Bundle) Line(path ...string) int { return b.doc.Line(path...) }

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
