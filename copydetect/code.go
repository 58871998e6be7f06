package copydetect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// Code is source that nobody submitted: starters, vendored headers, or the validator's
// library. It needs no manifest, and is safe for concurrent use.
type Code struct {
	paths    []string
	texts    []string
	files    []source
	warnings problem.List
}

// maxCodeFile limits the size of a file to what a bundle may hold.
const maxCodeFile = 16 << 20

// OpenCode reads the Python, CUDA, C++ and patch files in a folder or a .tar.gz
// package, or one such file. It is an error if there is none.
func OpenCode(name string) (*Code, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	var c *Code
	switch {
	case info.IsDir():
		c, err = LoadCode(os.DirFS(name))
	case languageOf(name) != 0 && info.Mode().IsRegular():
		c, err = readCode([]string{filepath.Base(name)}, fileReader(os.DirFS(filepath.Dir(name))))
	default:
		c, err = openPackage(name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

func openPackage(name string) (*Code, error) {
	t, err := manifest.OpenTree(name)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, f := range t.Files() {
		if languageOf(f.Path) != 0 {
			paths = append(paths, f.Path)
		}
	}
	return readCode(paths, func(path string) ([]byte, error) {
		text, _ := t.File(path)
		return []byte(text), nil
	})
}

// LoadCode is [OpenCode] for a file system. It follows no symlinks.
func LoadCode(fsys fs.FS) (*Code, error) {
	paths, err := sourcePaths(fsys)
	if err != nil {
		return nil, err
	}
	return readCode(paths, fileReader(fsys))
}

func sourcePaths(fsys fs.FS) ([]string, error) {
	if fsys == nil {
		return nil, errors.New("copydetect: no file system")
	}
	var paths []string
	err := fs.WalkDir(fsys, ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (d.Name() == ".git" || d.Name() == "__pycache__"):
			return fs.SkipDir
		case d.Type().IsRegular() && languageOf(path) != 0 && !strings.HasPrefix(d.Name(), "._"):
			paths = append(paths, path)
		}
		return nil
	})
	return paths, err
}

// Fingerprint returns the code's fingerprint, so that source with no manifest can be compared.
// All its functions count as in use, and the validator's rule finds nothing in it.
func (c *Code) Fingerprint() *Fingerprint { return fingerprintOf(c.files) }

// File returns the text of the file at a path.
func (c *Code) File(path string) (text string, ok bool) {
	if i := slices.Index(c.paths, path); i >= 0 {
		return c.texts[i], true
	}
	return "", false
}

// Digest identifies the code by the paths and contents of its files.
func (c *Code) Digest() string {
	h := sha256.New()
	for i, path := range c.paths {
		fmt.Fprintf(h, "%q %d\n", path, len(c.texts[i]))
		io.WriteString(h, c.texts[i])
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Problems warns of the files that were left out because they could not be read as source.
func (c *Code) Problems() problem.List { return slices.Clone(c.warnings) }

func languageOf(name string) language {
	switch path.Ext(name) {
	case ".py":
		return pythonSource
	case ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp", ".inl":
		return cudaSource
	case ".patch", ".diff":
		return patchSource
	}
	return 0
}

func fileReader(fsys fs.FS) func(string) ([]byte, error) {
	return func(path string) ([]byte, error) {
		f, err := fsys.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		return io.ReadAll(io.LimitReader(f, maxCodeFile+1))
	}
}

func readCode(paths []string, read func(string) ([]byte, error)) (*Code, error) {
	if len(paths) == 0 {
		return nil, problem.List{problem.Errorf("code_empty", "holds no Python, CUDA, C++ or patch file")}
	}
	c := &Code{paths: paths, texts: make([]string, len(paths))}
	texts, errs := make([][]byte, len(paths)), make([]error, len(paths))
	parallel.For(context.Background(), len(paths), 1, func(i, _ int) {
		texts[i], errs[i] = read(paths[i])
		if c.texts[i] = string(texts[i]); len(texts[i]) > maxCodeFile {
			texts[i] = nil
		}
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	c.files = readSources(paths, languageOf, func(i int) string { return c.texts[i][:len(texts[i])] },
		func(i int) (*pyast.File, error) { return pyast.Parse([]byte(plain.Unmarked(string(texts[i])))) }, nil)
	for i, f := range c.files {
		if len(c.texts[i]) > maxCodeFile {
			f.faults = unreadable(paths[i], 0, 0, "it is larger than 16 MiB")
		}
		for _, p := range f.faults {
			p.Severity = problem.Warning
			c.warnings = append(c.warnings, p)
		}
	}
	return c, nil
}
