//go:build unix

package manifest_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestOddEntries(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.CopyFS(dir, files("x.pyc", "", ".git/HEAD", "")), unix.Mkfifo(at("pipe"), 0o600), os.Symlink(".", at("loop")), os.Mkdir(at("empty"), 0o755))
	b, err := manifest.Open(dir)
	must(t, err)
	want := []manifest.Entry{
		{Path: "empty", Kind: manifest.Folder}, {Path: "kernels", Kind: manifest.Folder}, {Path: "kernels/a.py", Kind: manifest.Hashed},
		{Path: "loop", Kind: manifest.Symlink, Link: "."}, {Path: "manifest.toml", Kind: manifest.Hashed},
		{Path: "metadata", Kind: manifest.Folder}, {Path: "metadata/a.json", Kind: manifest.Hashed},
		{Path: "pipe", Kind: manifest.Special}, {Path: "x.pyc", Kind: manifest.Skipped},
	}
	if diff := cmp.Diff(want, b.Entries()); diff != "" {
		t.Error(diff)
	}
	if list := b.Problems(); len(list.Errors()) != 2 || !list.Has("tree_invalid") {
		t.Errorf("got %v, want the link and the FIFO refused", list)
	}
	if _, err := manifest.Open(at("pipe")); !strings.Contains(fmt.Sprint(err), "FIFO") {
		t.Errorf("opening a FIFO gives %v", err)
	}

	out := filepath.Join(t.TempDir(), "copy")
	must(t, b.Extract(out))
	extracted, err := manifest.OpenTree(out)
	must(t, err, extracted.CheckHash(b.Hash()))
	if b.Extract(out) == nil {
		t.Error("Extract replaces files")
	}
}

// unreadable lists its files but fails to open them.
type unreadable struct{ fstest.MapFS }

func (u unreadable) Open(name string) (fs.File, error) {
	if u.MapFS[name] != nil {
		return nil, fs.ErrPermission
	}
	return u.MapFS.Open(name)
}

func TestFolderLimitsComeBeforeReading(t *testing.T) {
	data := make([]byte, 16<<20+1)
	for _, c := range []struct {
		count, size int
		name, want  string
	}{
		{4097, 0, "%d", "limit of 4096 entries"},
		{1, 16<<20 + 1, "%d", "one file is 16 MiB"},
		{17, 16 << 20, "%d", "256 MiB in all"},
		{1, 8<<20 + 1, "%d.json", "one source file is 8 MiB"},
		{5, 8 << 20, "%d.cu", "32 MiB in all"},
		{1, 0, strings.Repeat("d/", 256) + "%d", "limit of 256 levels"},
		{32769, 0, "%d.pyc", "limit of 32768 files"},
		{4096, 1, "%d", "permission denied"},
	} {
		fsys := fstest.MapFS{}
		for i := range c.count {
			fsys[fmt.Sprintf(c.name, i)] = &fstest.MapFile{Data: data[:c.size]}
		}
		if _, err := manifest.LoadTree(unreadable{fsys}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
