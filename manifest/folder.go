package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"unicode/utf8"
	"unsafe"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/problem"
)

// OpenTree takes a snapshot of a folder or of a .tar.gz package. A refusal,
// such as a passed limit, is a [problem.List]; any other error is the file
// system's.
func OpenTree(name string) (*Tree, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return LoadTree(osFolder(name))
	case !info.Mode().IsRegular():
		return nil, badPackage("", "the bundle is a FIFO, socket or device, not a folder or a .tar.gz file")
	case info.Size() > maxCompressed:
		return nil, compressedTooLarge()
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadPackage(f)
}

// LoadTree takes a snapshot of a file system whose root is the bundle's. It
// follows no symlink and opens nothing but folders and hashed files.
func LoadTree(fsys fs.FS) (*Tree, error) {
	if fsys == nil {
		return nil, errors.New("manifest: no file system")
	}
	w := walker{fsys: fsys, entries: map[string]Entry{}}
	if err := w.walk(".", 1, false); err != nil {
		return nil, err
	}
	if len(w.files) == 0 {
		return nil, problem.List{problem.Errorf("manifest_missing", "the folder has no %s, nor any other file that belongs in a bundle", manifestFile).
			WithFix("name the folder that holds %s, or start one with `cacheon init`", manifestFile)}
	}
	// Reading starts only when the sizes of all files have passed the limits.
	grain := len(w.files) // another file system may not be safe for concurrent use
	if _, ok := fsys.(osFolder); ok {
		grain = 8
	}
	errs := make([]error, len(w.files))
	_ = parallel.For(context.Background(), len(w.files), grain, func(lo, hi int) { // only a context can make it fail
		for i := lo; i < hi; i++ {
			w.files[i].Data, errs[i] = readFile(fsys, w.files[i].Path, w.sizes[i])
		}
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return newTree(w.files, w.entries), nil
}

// readFile reads a file that was listed with the given size.
func readFile(fsys fs.FS, name string, size int64) (string, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return "", err
	}
	data, err := readString(f, size+1)
	if err = cmp.Or(err, f.Close()); err == nil && int64(len(data)) != size {
		err = fmt.Errorf("%q changed while it was being read", name)
	}
	return data, err
}

// readString reads at most limit bytes, with one allocation and no copy.
func readString(r io.Reader, limit int64) (_ string, err error) {
	buf, n := make([]byte, limit), 0
	for n < len(buf) && err == nil {
		var more int
		more, err = r.Read(buf[n:])
		n += more
	}
	if err == io.EOF {
		err = nil
	}
	return unsafe.String(unsafe.SliceData(buf), n), err // a Reader may not keep buf, so nothing can change it
}

type walker struct {
	fsys          fs.FS
	entries       map[string]Entry
	files         []File
	sizes         []int64
	budget        budget
	names, cached int
}

// walk lists a folder in batches, so that a huge one is refused early. A .git or
// __pycache__ folder never reaches the validator, so one that passes a limit is left
// unread and does not refuse the bundle.
func (w *walker) walk(dir string, depth int, cache bool) error {
	if cache && (depth > maxPathDepth || w.cached > maxCached) {
		return nil
	} else if depth > maxPathDepth {
		return pathTooDeep()
	}
	f, err := w.fsys.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	list, ok := f.(fs.ReadDirFile)
	if !ok {
		return &fs.PathError{Op: "readdir", Path: dir, Err: fs.ErrInvalid}
	}
	for !cache || w.cached <= maxCached {
		batch, err := list.ReadDir(256)
		for _, d := range batch {
			if err := w.visit(path.Join(dir, d.Name()), d, depth, cache); err != nil {
				return err
			}
		}
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(name string, d fs.DirEntry, depth int, cache bool) (err error) {
	if cache {
		w.cached++
	} else if w.names++; w.names > maxNames {
		return tooManyNames()
	}
	e := Entry{Path: name}
	switch {
	case d.IsDir():
		e.Kind = Folder
		err = w.walk(name, depth+1, cache || inCache(d.Name()))
	case d.Type()&fs.ModeSymlink != 0:
		e.Kind = Symlink
		e.Link, _ = fs.ReadLink(w.fsys, name) // it is refused wherever it points
	case !d.Type().IsRegular():
		e.Kind = Special
	case cache || skippedName(d.Name()):
		e.Kind = Skipped
	default:
		e.Kind = Hashed
		err = w.addFile(name, d)
	}
	w.entries[name] = e
	return err
}

func (w *walker) addFile(name string, d fs.DirEntry) error {
	if !utf8.ValidString(name) {
		return problem.List{problem.Errorf("tree_invalid", "the name is not UTF-8, so the bundle has no hash").At(name, 0).WithFix("rename it")}
	}
	info, err := d.Info()
	if err != nil {
		return err
	}
	w.files, w.sizes = append(w.files, File{Path: name}), append(w.sizes, info.Size())
	return cmp.Or(w.budget.addEntry(), w.budget.addBytes(name, info.Size()))
}

func pathTooDeep() error {
	return overLimit("", "folders nest deeper than the limit of %d levels", maxPathDepth)
}

func tooManyNames() error {
	return problem.List{ownLimit("the bundle has more than the limit of %d files, folders and links", maxNames)}
}

// An osFolder is [os.DirFS], except that it takes names that are not UTF-8 and
// does not block if a file becomes a FIFO after it was listed.
type osFolder string

func (d osFolder) Open(name string) (fs.File, error) {
	f, err := os.OpenFile(d.join(name), os.O_RDONLY|nonblock, 0)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (d osFolder) ReadLink(name string) (string, error)   { return os.Readlink(d.join(name)) }
func (d osFolder) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(d.join(name)) }

// join does not clean the folder's path, where ".." may follow a symlink.
func (d osFolder) join(name string) string {
	return string(d) + string(filepath.Separator) + filepath.FromSlash(name)
}
