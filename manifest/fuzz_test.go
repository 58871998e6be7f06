package manifest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

func checkProblems(t *testing.T, list problem.List) {
	for _, p := range list {
		if p.Code == "" || p.Message == "" || strings.Contains(p.Message, "must be %!") {
			t.Errorf("a problem is not put into words: %+v", p)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(cleanManifest + patchTable)
	f.Add("a = {b.c = [1e999, 0xFFFFFFFFFFFFFFFFF, 07:32:00]}\n[[ops.x]]\n'''k''' = \"\\e\"\n")
	if text, err := os.ReadFile("../resolve/testdata/direct/worked-silu.txtar"); err == nil {
		_, toml, _ := strings.Cut(string(text), "-- manifest.toml --\n")
		toml, _, _ = strings.Cut(toml, "\n-- ")
		f.Add(strings.ReplaceAll(toml, "device.py", "a.py"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		b, list := load(t, files("manifest.toml", text, "p.patch", cleanPatch))
		if checkProblems(t, list); list.Err() != nil {
			return
		}
		written, err := b.Manifest().Encode()
		if err != nil {
			t.Fatalf("a manifest that loads cannot be written: %v", err)
		}
		if again, list := load(t, files("manifest.toml", string(written), "p.patch", cleanPatch)); again == nil {
			t.Fatalf("%s\ndoes not load: %v", written, list)
		}
	})
}

func FuzzMetadata(f *testing.F) {
	f.Add(cleanMetadata)
	f.Add(`{"x": [NaN, "\ud800", -0], "quant": ["none"], "capabilities": {"Arch": {"one_of": ["a", "b"]}, "tp": [99999999999999999999, 2]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		b, list := load(t, files("metadata/a.json", text))
		if checkProblems(t, list); b == nil {
			return
		}
		row := b.Rows()[0]
		if call, ok := row.Domain.Example(); ok == row.Domain.Empty() || ok && !row.Domain.Contains(call) {
			t.Errorf("the example %v does not fit %v", call, row.Domain.Constraints())
		}
		if canonical := row.CanonicalMetadata(); !json.Valid(canonical) {
			t.Errorf("the canonical form is %q", canonical)
		}
	})
}

func FuzzPatch(f *testing.F) {
	f.Add(cleanPatch)
	f.Add("From x\n\ndiff --git a/y b/y\n--- /dev/null\n+++ b/y\n@@ -0,0 +1 @@\n+y\n-- \n2\n")
	f.Fuzz(func(t *testing.T, text string) {
		b, list := load(t, files("manifest.toml", cleanManifest+patchTable, "p.patch", text))
		if checkProblems(t, list); b != nil && len(b.Patches()[0].Changes) == 0 {
			t.Error("a patch that changes nothing loads")
		}
	})
}

// FuzzPackage mutates the tar too, since few mutations get past gzip's checksum.
func FuzzPackage(f *testing.F) {
	f.Add(tarOf(f, named("r/", "r/a", "r/k/"+strings.Repeat("é", 60))...), true)
	f.Add(gzipped(tarOf(f, named("a")...)), false)
	f.Add(tarOf(f, named("a.py", "k/b/c.py")...), true)
	f.Fuzz(func(t *testing.T, data []byte, compress bool) {
		if compress {
			data = gzipped(data)
		}
		tree, err := manifest.ReadPackage(bytes.NewReader(data))
		if err != nil {
			if _, ok := errors.AsType[problem.List](err); !ok {
				t.Fatalf("the error is a %T", err)
			}
			return
		}
		var out bytes.Buffer
		if list, _ := errors.AsType[problem.List](tree.Pack(&out)); list.Has("file-name") || list.Has("file-kind") {
			return // the validator unpacks such a file, and refuses it afterwards
		}
		again, err := manifest.ReadPackage(&out)
		if err != nil || !cmp.Equal(tree.Files(), again.Files()) || !cmp.Equal(tree.Entries(), again.Entries()) {
			t.Fatalf("packing %v does not give it back: %v", tree.Entries(), err)
		}
	})
}

func FuzzRebuild(f *testing.F) {
	f.Add(`{"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}, {"path": "./apply_dep_patch.py"}, 3]}`)
	f.Fuzz(func(t *testing.T, text string) {
		b, list := load(t, files("rebuild.json", text))
		if checkProblems(t, list); b == nil {
			return
		}
		for _, step := range b.RebuildSteps() {
			if !slices.ContainsFunc(b.Rules().Format().BuildSteps, func(s catalog.BuildStep) bool { return s.Feature == step.Feature }) {
				t.Errorf("the step %+v loads", step)
			}
		}
	})
}

func FuzzParseCall(f *testing.F) {
	f.Add(`{"arch": "SM_90", "dtype": "torch.bfloat16", "num_tokens": 8, "quant": null, "tp": 2}`)
	f.Fuzz(func(t *testing.T, text string) {
		call, err := manifest.ParseCall([]byte(text))
		if err != nil {
			return
		}
		if again, err := manifest.ParseCall([]byte(call.String())); err != nil || !cmp.Equal(call, again) {
			t.Errorf("%v reads back as %v: %v", call, again, err)
		}
	})
}
