package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/google/go-cmp/cmp"
)

func TestValidate(t *testing.T) {
	t.Setenv("CACHEON_PYTHON", torchtest.Interpreter(t).Path)
	folder, file := t.TempDir(), filepath.Join(t.TempDir(), "intake.db")
	for name, example := range map[string]string{"alice": "silu_torch", "bob@1": "silu_wrong", "bob@2": "silu_wrong", "carol": "rmsnorm_torch"} {
		if err := os.CopyFS(filepath.Join(folder, name), os.DirFS("../bundles/"+example)); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if err := validate(t.Context(), folder, file); err != nil {
			t.Fatal(err)
		}
	}
	l, err := ledger.OpenReadOnly(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	all, err := l.List(t.Context())
	var got []string
	for _, s := range all {
		code, _, _ := strings.Cut(s.Reason, ":")
		got = append(got, s.Author+" "+code)
	}
	if diff := cmp.Diff([]string{"alice screen_promoted", "bob screen_rejected", "bob duplicate_of", "carol target_unavailable"}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
