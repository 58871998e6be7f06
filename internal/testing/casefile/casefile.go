// Package casefile reads the txtar test cases that hold a bundle: a "# "
// description and "key: value" lines, then the files, byte for byte.
package casefile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/manifest"
	"golang.org/x/tools/txtar"
)

// A Case is one txtar archive.
type Case struct {
	Name    string // the file's name without ".txtar"
	Comment string
	Header  map[string]string
	files   fstest.MapFS
}

// Parse reads a case from text. A header line "symlink: PATH -> TARGET" adds a link.
func Parse(text string) Case {
	archive := txtar.Parse([]byte(text))
	c := Case{Header: map[string]string{}, files: fstest.MapFS{}}
	for _, f := range archive.Files {
		c.files[f.Name] = &fstest.MapFile{Data: f.Data, Mode: 0o644}
	}
	for line := range strings.Lines(string(archive.Comment)) {
		if comment, ok := strings.CutPrefix(line, "#"); ok {
			c.Comment = strings.TrimSpace(c.Comment + " " + strings.TrimSpace(comment))
		} else if key, value, ok := strings.Cut(line, ":"); ok {
			c.Header[key] = strings.TrimSpace(value)
			if link, target, ok := strings.Cut(c.Header[key], " -> "); ok && key == "symlink" {
				c.files[link] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink | 0o777}
			}
		}
	}
	return c
}

// Of returns the case with the files, and with manifestText unless they hold a manifest.
func Of(manifestText string, files map[string]string) Case {
	c := Case{Name: "the bundle", files: fstest.MapFS{"manifest.toml": {Data: []byte(manifestText)}}}
	for name, text := range files {
		c.files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return c
}

// Read reads the case in a file.
func Read(t testing.TB, path string) Case {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	c := Parse(string(data))
	c.Name = strings.TrimSuffix(filepath.Base(path), ".txtar")
	return c
}

// Glob reads the cases that match a pattern, and fails if there are none.
func Glob(t testing.TB, pattern string) []Case {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases match %s (%v)", pattern, err)
	}
	cases := make([]Case, len(paths))
	for i, path := range paths {
		cases[i] = Read(t, path)
	}
	return cases
}

// FS returns the case's files. Changing the map changes the case.
func (c Case) FS() fstest.MapFS { return c.files }

// Sub returns the case with only the files under a folder, which becomes the root.
func (c Case) Sub(dir string) Case {
	files := fstest.MapFS{}
	for name, f := range c.files {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			files[rest] = f
		}
	}
	c.files = files
	return c
}

// Bundle loads the case's files, and fails the test if they do not load.
func (c Case) Bundle(t testing.TB) *manifest.Bundle {
	t.Helper()
	b, err := manifest.Load(c.files)
	if err != nil {
		t.Fatalf("%s does not load:\n%v", c.Name, err)
	}
	return b
}

// Dir writes the case's files to a temporary folder and returns its path.
func (c Case) Dir(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "bundle")
	if err := os.CopyFS(dir, c.files); err != nil {
		t.Fatal(err)
	}
	return dir
}
