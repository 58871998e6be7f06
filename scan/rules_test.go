package scan_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
)

const siluManifest = `bundle_id = "demo"
abi_version = "cacheon-op-abi-v0"

[competition]
target = "activation.silu_and_mul"
mode = "slot"

[[ops]]
slot = "activation.silu_and_mul"
source = "kernels/act.py"
entry = "run"
`

// ruleCases reads testdata/rules.txtar, where each top folder is one bundle.
func ruleCases(t testing.TB) map[string]map[string]string {
	data, err := os.ReadFile("testdata/rules.txtar")
	if err != nil {
		t.Fatal(err)
	}
	cases := map[string]map[string]string{}
	for _, f := range txtar.Parse(data).Files {
		name, path, _ := strings.Cut(f.Name, "/")
		if cases[name] == nil {
			cases[name] = map[string]string{}
		}
		cases[name][path] = string(f.Data)
	}
	return cases
}

var wantComment = regexp.MustCompile(`# want: (.*)`)

func describe(report *scan.Report) (lines []string) {
	for _, f := range report.Findings {
		code := f.Code
		if f.Kind == scan.BrokenKernel && !f.Reachable {
			code += "(dead)"
		} else if f.Kind == scan.Violation && f.Extra {
			code += "(extra)"
		}
		lines = append(lines, fmt.Sprintf("%s:%03d %s", f.Path, f.Line, code))
	}
	slices.Sort(lines)
	return lines
}

func TestRules(t *testing.T) {
	for name, files := range ruleCases(t) {
		t.Run(name, func(t *testing.T) {
			var want []string
			for path, text := range files {
				for i, line := range strings.Split(text, "\n") {
					if m := wantComment.FindStringSubmatch(line); m != nil {
						for code := range strings.FieldsSeq(m[1]) {
							want = append(want, fmt.Sprintf("%s:%03d %s", path, i+1, code))
						}
					}
				}
			}
			slices.Sort(want)
			for _, lineEnd := range []string{"\n", "\r\n"} {
				saved := maps.Clone(files)
				for path, text := range saved {
					saved[path] = strings.ReplaceAll(text, "\n", lineEnd)
				}
				if diff := cmp.Diff(want, describe(run(t, load(t, saved), scan.Options{SourcesOnly: true}))); diff != "" {
					t.Fatalf("line end %q (-want +got):\n%s", lineEnd, diff)
				}
			}
		})
	}
}

func FuzzBundle(f *testing.F) {
	for _, files := range ruleCases(f) {
		f.Add(files["kernels/act.py"], files["kernels/device.py"])
	}
	f.Fuzz(func(t *testing.T, entry, device string) {
		b := load(t, map[string]string{"kernels/act.py": entry, "kernels/device.py": device})
		full, parity := run(t, b, scan.Options{}), run(t, b, scan.Options{Parity: true})
		if parity.Verdict != scan.Clean && full.Problems().ForValidator().Err() == nil {
			t.Errorf("the full scan passes what the validator refuses: %v", parity.Problems())
		}
	})
}

// load makes a bundle of the files, with siluManifest unless they hold another.
func load(t testing.TB, files map[string]string) *manifest.Bundle {
	t.Helper()
	return casefile.Of(siluManifest, files).Bundle(t)
}
