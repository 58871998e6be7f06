package starter_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
)

func ExampleFor() {
	files, err := starter.For("attention.decode")
	if err != nil {
		log.Fatal(err)
	}
	b, err := manifest.Load(files)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.Rows()[0].Source, b.Rows()[0].Entry)
	// Output: kernels/decode.py attention_decode
}

// The starters' numerics are tested with the probes, in internal/testing/calibrate.
func TestEveryTargetHasAStarterThatTheValidatorAdmits(t *testing.T) {
	for _, target := range catalog.Default().Targets() {
		t.Run(target.ID, func(t *testing.T) {
			dir := t.TempDir()
			if _, err := starter.Write(dir, mustStarter(t, target.ID)); err != nil {
				t.Fatal(err)
			}
			b, err := manifest.Open(dir)
			if err != nil {
				t.Fatal(err)
			}
			r, err := resolve.Bundle(b, resolve.Options{Strict: true})
			if err != nil || r.Target != target.ID {
				t.Fatalf("resolves to %+v, %v", r, err)
			}
			if report, err := scan.Bundle(t.Context(), b, scan.Options{}); err != nil || len(report.Findings) > 0 {
				t.Errorf("scan = %+v, %v", report, err)
			}
			if problems := verify.PredictGraphs(b, verify.Options{}); len(problems) > 0 {
				t.Errorf("the arena would refuse its graphs: %v", problems)
			}
		})
	}
}

func TestWriteDoesNotFollowALinkToNowhere(t *testing.T) {
	dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "file")
	if err := os.Symlink(elsewhere, filepath.Join(dir, "manifest.toml")); err != nil {
		t.Skip(err)
	}
	if _, err := starter.Write(dir, mustStarter(t, "norm.rmsnorm")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Write = %v, want fs.ErrExist", err)
	}
	if _, err := os.Stat(elsewhere); err == nil {
		t.Error("Write wrote through the link")
	}
}

func mustStarter(t *testing.T, target string) fs.FS {
	t.Helper()
	files, err := starter.For(target)
	if err != nil {
		t.Fatal(err)
	}
	return files
}
