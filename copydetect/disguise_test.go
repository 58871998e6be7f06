package copydetect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/copydetect/internal/disguise"
	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
)

const rowHeader = `bundle_id = "b"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "norm.rmsnorm"
source = "kernels/op.py"
entry = "run"
`

// bundleOf wraps Python or CUDA source, and an optional second file, in a bundle.
func bundleOf(t testing.TB, cuda bool, main, part string) *manifest.Bundle {
	t.Helper()
	files := map[string]string{"manifest.toml": rowHeader, "kernels/op.py": main, "kernels/part.py": part}
	if cuda {
		files = map[string]string{
			"manifest.toml":     rowHeader + `cuda_sources = ["kernels/native.cu", "kernels/part.cuh"]`,
			"kernels/op.py":     fmt.Sprintf("import native\ndef run(x%d, weight, out, eps):\n    native.run(x%[1]d.contiguous(), weight, out, eps)\n", len(main)),
			"kernels/native.cu": main,
			"kernels/part.cuh":  part,
		}
	}
	return bundleWith(t, files)
}

func bundleWith(t testing.TB, files map[string]string) *manifest.Bundle {
	t.Helper()
	b, err := manifest.Load(mapFS(files))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func mapFS(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for path, text := range files {
		fsys[path] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func printOf(t testing.TB, cuda bool, main, part string) *Fingerprint {
	t.Helper()
	p, err := Take(bundleOf(t, cuda, main, part))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// original returns a file from the earlier bundle of a conformance case.
func original(t testing.TB, name, path string) string {
	c := casefile.Read(t, "testdata/copies/"+name+".txtar").Sub("a")
	text := string(c.FS()["kernels/"+path].Data)
	if entry := c.Bundle(t).Rows()[0].Entry; path == "op.py" && entry != "run" {
		text += "\nrun = " + entry + "\n" // the entry that bundleOf names
	}
	return text
}

func disguises(cuda bool) []disguise.Disguise {
	if cuda {
		return disguise.CUDA()
	}
	return disguise.Python()
}

var originals = map[string]string{
	"rms-verbatim": "op.py", "moe-combined": "op.py", "sdpa-comments": "op.py", "silu-rename-all": "op.py", "cuda-rms-comments": "native.cu",
}

func TestDisguisesMoveNoStep(t *testing.T) {
	for name, path := range originals {
		src, cuda := original(t, name, path), strings.HasSuffix(path, ".cu")
		earlier := printOf(t, cuda, src, "")
		for _, d := range disguises(cuda) {
			t.Run(name+"/"+d.Name, func(t *testing.T) {
				for seed := range uint64(3) {
					main, part := d.Apply(src, rand.New(rand.NewPCG(seed, 1)))
					later := printOf(t, cuda, main, part)
					for _, want := range earlier.readings[literal].defs {
						if want.Name != flow.RestOfFile && !slices.ContainsFunc(later.readings[literal].defs, func(d definition) bool { return d.hash == want.hash }) {
							t.Fatalf("seed %d changes the steps of %s:\n%s\n%s", seed, want.Name, main, part)
						}
					}
					for _, pair := range [][2]*Fingerprint{{earlier, later}, {later, earlier}} {
						if r := Compare(Entry{Fingerprint: pair[0]}, Entry{Fingerprint: pair[1]}, Options{}); r.Verdict != Copy {
							t.Errorf("seed %d: %s %v", seed, r.Verdict, r.Matches)
						}
					}
				}
			})
		}
	}
}
