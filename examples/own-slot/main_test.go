package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
)

func TestCheck(t *testing.T) {
	t.Setenv("CACHEON_PYTHON", torchtest.Interpreter(t).Path)
	if r, err := check(t.Context(), "bundle"); err != nil || !r.OK || r.Target != id {
		t.Fatalf("the right kernel: %+v, %v", r, err)
	}

	// Only the probe has a width that is no multiple of 8.
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("bundle")); err != nil {
		t.Fatal(err)
	}
	source := "def relu2(x, out):\n    n = x.shape[1] // 8 * 8\n    out[:, :n] = x[:, :n].relu().square()\n"
	if err := os.WriteFile(filepath.Join(dir, "relu2.py"), []byte(source), 0o666); err != nil {
		t.Fatal(err)
	}
	r, err := check(t.Context(), dir)
	if err != nil || r.Decision != intake.Fail || !r.Verify.ParityOutcome.Passed() || !strings.Contains(r.ScreenResult().Reason, "odd-width") {
		t.Errorf("the kernel that drops a tail: %+v, %v", r, err)
	}
}
