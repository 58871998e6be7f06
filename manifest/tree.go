package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/internal/memo"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/problem"
)

// An EntryKind says what a name in a tree is.
type EntryKind string

// The kinds of entry. Only a hashed file has content, and only those travel in a package.
const (
	Hashed  EntryKind = "file"    // a regular file that the content hash covers
	Skipped EntryKind = "skipped" // a regular file that it leaves out, such as a .pyc
	Folder  EntryKind = "folder"
	Symlink EntryKind = "symlink"
	Special EntryKind = "special" // a FIFO, socket or device
)

// An Entry is one name in a tree.
type Entry struct {
	Path string    `json:"path"`
	Kind EntryKind `json:"kind"`
	// Link is where a symlink points.
	Link string `json:"link,omitempty"`
}

// A File is a hashed file. Its bytes are held as a string, which cannot change.
type File struct {
	Path string `json:"path"`
	Data string `json:"data"`
}

// derived is where other packages cache what they compute from a tree, such as its
// parsed sources. The unexported name keeps the embedded field out of the API.
type derived = memo.Store

// A Tree is an immutable snapshot of a bundle's files, with at least one
// hashed file. Paths are slash-separated and relative to the bundle's root.
// It is safe for concurrent use. The zero Tree has no files and no hash.
type Tree struct {
	//lint:ignore U1000 it makes a Tree a memo.Holder, through an unexported method
	derived
	files   []File // in hash order
	data    map[string]string
	entries map[string]Entry
	hash    func() string
}

func newTree(files []File, entries map[string]Entry) *Tree {
	slices.SortFunc(files, func(a, b File) int { return comparePaths(a.Path, b.Path) })
	t := &Tree{files: files, entries: entries, data: make(map[string]string, len(files))}
	for _, f := range files {
		t.data[f.Path] = f.Data
	}
	t.hash = sync.OnceValue(t.computeHash)
	return t
}

var errNoTree = errors.New("manifest: no tree")

// orZero lets the methods serve the zero [Bundle], whose tree is nil.
func (t *Tree) orZero() *Tree {
	if t == nil {
		return new(Tree)
	}
	return t
}

// Files returns the hashed files, in the order in which they are hashed.
func (t *Tree) Files() []File { return slices.Clone(t.orZero().files) }

// File returns the bytes of the hashed file at a path.
func (t *Tree) File(path string) (data string, ok bool) {
	data, ok = t.orZero().data[path]
	return data, ok
}

// Entries returns every name in the tree, sorted as the files are. Of what
// lies in .git and __pycache__ it lists only symlinks.
func (t *Tree) Entries() []Entry {
	t = t.orZero()
	entries := make([]Entry, 0, len(t.entries))
	for _, e := range t.entries {
		if e.Kind == Hashed || e.Kind == Symlink || !inCache(e.Path) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return comparePaths(a.Path, b.Path) })
	return entries
}

// Lookup returns the entry at a path. It follows no symlinks.
func (t *Tree) Lookup(path string) (Entry, bool) {
	e, ok := t.orZero().entries[path]
	return e, ok
}

// Hash returns the content hash, which is the bundle's identity: the SHA-256
// of the hashed files' paths and bytes, in lower-case hex.
func (t *Tree) Hash() string {
	if t.orZero().hash == nil {
		return ""
	}
	return t.hash()
}

func (t *Tree) computeHash() string {
	h := sha256.New()
	buf := make([]byte, 0, 4096)
	for _, f := range t.files {
		buf = binary.BigEndian.AppendUint32(buf[:0], uint32(len(f.Path)))
		buf = append(buf, f.Path...)
		buf = binary.BigEndian.AppendUint64(buf, uint64(len(f.Data)))
		h.Write(buf)
		for rest := f.Data; rest != ""; {
			n := copy(buf[:cap(buf)], rest)
			h.Write(buf[:n])
			rest = rest[n:]
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}

// CheckHash returns a [problem.List] with the code hash_mismatch unless want
// is the content hash. Letter case and surrounding space do not matter.
func (t *Tree) CheckHash(want string) error {
	if t.Hash() == "" {
		return errNoTree
	}
	if strings.EqualFold(strings.TrimSpace(want), t.Hash()) {
		return nil
	}
	return problem.List{problem.Errorf("hash_mismatch", "the content hash is %s, not %.80s", t.Hash(), want).
		WithFix("use the hash that `cacheon hash` prints, not a checksum of the archive; any change to a file changes it")}
}

// Extract writes the hashed files under dir, which it creates if need be. It
// replaces no file and writes nothing outside dir.
func (t *Tree) Extract(dir string) error {
	if len(t.orZero().files) == 0 {
		return errNoTree
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, f := range t.files {
		if err := root.MkdirAll(filepath.FromSlash(path.Dir(f.Path)), 0o755); err != nil {
			return err
		}
		out, err := root.OpenFile(filepath.FromSlash(f.Path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		_, err = io.WriteString(out, f.Data)
		if err = cmp.Or(err, out.Close()); err != nil {
			return err
		}
	}
	return nil
}

// faults returns what the validator refuses in the tree itself.
func (t *Tree) faults() problem.List {
	var list problem.List
	for _, e := range t.entries {
		var what, fix string
		switch {
		case e.Kind == Symlink:
			what, fix = "a symlink", "replace it with a copy of what it points to"
		case e.Kind == Special && !inCache(e.Path):
			what, fix = "a FIFO, socket or device", "remove it"
		case e.Kind == Hashed && strings.Contains(e.Path, `\`):
			what, fix = "a name with a backslash", "rename it"
		default:
			continue
		}
		list = append(list, problem.Errorf("tree_invalid", "a bundle may not hold %s", what).At(e.Path, 0).WithFix("%s", fix))
	}
	return list
}

// comparePaths orders paths component by component, so "a/b" precedes "a-b".
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// inCache reports whether a path is, or lies in, .git or __pycache__.
func inCache(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == ".git" || name == "__pycache__" {
			return true
		}
	}
	return false
}

// skippedName reports whether the hash leaves out a file for its own name.
func skippedName(name string) bool {
	suffix := pytext.Suffix(name)
	return name == ".git" || name == "__pycache__" || suffix == ".pyc" || suffix == ".pyo" || strings.HasPrefix(name, "._")
}
