//go:build unix

package outfile

import (
	"errors"
	"io"
	"os"
	"testing"
)

var anyKind = Kind{"anything", func(io.Reader) bool { return true }}

func text(s string, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		io.WriteString(w, s)
		return err
	}
}

func TestWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("old", []byte("old"), 0o600), os.Symlink("old", "link")); err != nil {
		t.Fatal(err)
	}
	expect := func(step, want string) {
		t.Helper()
		got, _ := os.ReadFile("old")
		names, _ := os.ReadDir(".")
		if info, _ := os.Stat("old"); string(got) != want || len(names) != 2 || names[0].Type() != os.ModeSymlink || info.Mode() != 0o600 {
			t.Errorf("%s: the file has %q and mode %v, in %v", step, got, info.Mode(), names)
		}
	}
	full := errors.New("the disk is full")
	if err := (File{Path: "old", Kind: anyKind}).Write(text("half", full)); err != full {
		t.Error(err)
	}
	expect("a failed write", "old")
	if err := (File{Path: "link", Kind: anyKind, Force: true, Inputs: []string{"old"}}).Write(text("new", nil)); err == nil {
		t.Error("an input was replaced")
	}
	expect("a link to an input", "old")
	if err := (File{Path: "link", Kind: anyKind}).Write(text("new", nil)); err != nil {
		t.Error(err)
	}
	expect("a link", "new")
	if err := (File{Path: os.DevNull}).Write(text("new", nil)); err != nil {
		t.Error(err)
	}
	if err := errors.Join(os.Chmod("old", 0o400), File{Path: "old", Kind: anyKind}.Check()); !errors.Is(err, ErrExists) {
		t.Errorf("a read-only file: %v", err)
	}
}
