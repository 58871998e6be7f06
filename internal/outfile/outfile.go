// Package outfile writes the files that a user names as output. A slip in such
// a name must lose nothing, so a file is replaced only by one of its own kind,
// and only once the new one is whole.
//
//	err := outfile.File{Path: "plot.svg", Kind: kind}.Write(verdict.WriteSVG)
package outfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A Kind is a sort of file.
type Kind struct {
	// Name completes the sentence "FILE is not ...".
	Name string
	// Is reports whether a file that is not empty is of this kind.
	Is func(io.Reader) bool
}

// A File is a place to write to.
type File struct {
	Path string
	Kind Kind
	// Force allows a file of another kind, or a read-only one, to be replaced.
	Force bool
	// Inputs are the files and bundle folders that the work reads. None is ever
	// replaced, and nothing is written inside one, which would change its hash.
	Inputs []string
}

// ErrExists is wrapped by a refusal that [File.Force] overrides.
var ErrExists = errors.New("it was left as it is")

// Check returns the error that [File.Write] would refuse with, for use before long work.
func (f File) Check() error {
	_, _, err := f.target()
	return err
}

// Write replaces the file with what write produces, or changes nothing. A
// symlink is followed, and a pipe or terminal is written to as it is.
func (f File) Write(write func(io.Writer) error) error {
	path, old, err := f.target()
	if err != nil {
		return err
	}
	if old != nil && !old.Mode().IsRegular() {
		stream, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(write(stream), stream.Close())
	}
	// os.CreateTemp would ignore the umask.
	partial, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".cacheon-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, errors.Unwrap(err))
	}
	defer os.Remove(partial.Name())
	if old != nil {
		_ = partial.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err := cmp.Or(write(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

// target returns the path without symlinks, and what is there now, if anything.
func (f File) target() (path string, old fs.FileInfo, err error) {
	old, err = os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		dir, name := filepath.Split(f.Path)
		if path, err = filepath.EvalSymlinks(cmp.Or(dir, ".")); errors.Is(err, fs.ErrNotExist) {
			return "", nil, fmt.Errorf("the folder %s does not exist; create it, or name another file", filepath.Clean(dir))
		}
		path = filepath.Join(path, name)
	case err != nil:
	case old.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0:
		return f.Path, old, nil
	case !old.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file; name another", f.Path)
	default:
		path, err = filepath.EvalSymlinks(f.Path)
	}
	if err == nil {
		err = f.checkInputs(path, old)
	}
	if err == nil && old != nil && !f.Force {
		err = f.checkKind(old)
	}
	return path, old, err
}

func (f File) checkInputs(path string, old fs.FileInfo) error {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	for _, name := range f.Inputs {
		input, err := os.Stat(name)
		if err != nil {
			continue // reading it will report that
		}
		if old != nil && os.SameFile(old, input) {
			return fmt.Errorf("writing %s would overwrite the input; name another file", f.Path)
		}
		for last, at := "", dir; at != last; last, at = at, filepath.Dir(at) {
			if info, err := os.Stat(at); err == nil && os.SameFile(info, input) {
				return fmt.Errorf("%s lies inside the bundle and would change its hash; name a file outside it", f.Path)
			}
		}
	}
	return nil
}

func (f File) checkKind(old fs.FileInfo) error {
	if old.Mode().Perm()&0o222 == 0 {
		return fmt.Errorf("%s is read-only, so %w", f.Path, ErrExists)
	}
	r, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer r.Close()
	if old.Size() > 0 && !f.Kind.Is(r) {
		return fmt.Errorf("%s is not %s, so %w", f.Path, f.Kind.Name, ErrExists)
	}
	return nil
}
