package lint_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/lint"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

const (
	goodManifest = `bundle_id = "b"
abi_version = "cacheon-op-abi-v0"

[competition]
target = "attention.sdpa"
mode = "slot"

[[ops]]
slot = "attention.sdpa"
source = "k.py"
entry = "run"
metadata = "metadata/k.json"
`
	goodSource   = "def run(q, k, v, out, sm_scale, causal):\n    out.copy_(q)\n"
	goodMetadata = "{\n  \"graph_safe\": true,\n  \"dtypes\": [\"bfloat16\"]\n}\n"
)

// bundle returns a sound bundle after replacements, each given as a file, old text and new text.
func bundle(changes ...string) fstest.MapFS {
	files := map[string]string{"manifest.toml": goodManifest, "k.py": goodSource, "metadata/k.json": goodMetadata}
	for ; len(changes) > 0; changes = changes[3:] {
		if changes[1] == "" {
			files[changes[0]] = changes[2] + files[changes[0]]
		} else {
			files[changes[0]] = strings.ReplaceAll(files[changes[0]], changes[1], changes[2])
		}
	}
	return casefile.Of("", files).FS()
}

func load(t *testing.T, fsys fstest.MapFS) *lint.Report {
	t.Helper()
	r, err := lint.Load(t.Context(), fsys, lint.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// marks returns each problem's code with the text that an editor would mark.
func marks(r *lint.Report) (list []string) {
	for _, p := range r.Problems {
		text, _ := r.Tree.File(p.Path)
		if p.Line == 0 {
			text = p.Path
		} else {
			table := lines.Of(text)
			text = text[table.Offset(p.Line, p.Column):table.Offset(p.EndLine, p.EndColumn)]
		}
		list = append(list, p.Code+": "+text)
	}
	return list
}

func TestFindingsMarkTheTextAtFault(t *testing.T) {
	for name, c := range map[string]struct{ changes, want []string }{
		"sound": {},
		"misspelt slot": {
			[]string{"manifest.toml", `slot = "attention.sdpa"`, `slot = "attention.spda" # mine`},
			[]string{`members_mismatch: target = "attention.sdpa"`, `members_mismatch: slot = "attention.spda"`},
		},
		"closed target": {
			[]string{"manifest.toml", "attention.sdpa", "norm.rmsnorm", "k.py", "q, k, v, out, sm_scale, causal", "q, weight, out, eps"},
			[]string{`target_unavailable: target = "norm.rmsnorm"`},
		},
		"bad metadata hides no Python": {
			[]string{"metadata/k.json", `"bfloat16"`, `"é", 16`, "k.py", "out.copy_(q)", `s = "é"; eval(s)`},
			[]string{"builtin: eval(s)", "metadata_invalid: 16"},
		},
		"bad manifest hides no Python": {
			[]string{"manifest.toml", `"run"`, "run", "k.py", "", "import socket\n"},
			[]string{"import: socket", "manifest_syntax: run"},
		},
		"item of a TOML array": {
			[]string{"manifest.toml", "entry =", "dtypes = [\n  'bfloat16', 3,\n]\nentry ="},
			[]string{"manifest_field: 3"},
		},
		"whole TOML array": {
			[]string{"manifest.toml", "entry =", "dtypes = ['half', 'bfloat16']  \nentry ="},
			[]string{"value_unknown: dtypes = ['half', 'bfloat16']"},
		},
		"a secret": {[]string{".env", "", "KEY=1"}, []string{"file-kind: .env"}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, marks(load(t, bundle(c.changes...)))); diff != "" {
				t.Error(diff)
			}
			crlf := c.changes
			for _, file := range []string{"manifest.toml", "k.py", "metadata/k.json"} {
				crlf = append(crlf, file, "\n", "\r\n")
			}
			if diff := cmp.Diff(c.want, marks(load(t, bundle(crlf...)))); diff != "" {
				t.Errorf("with CRLF: %s", diff)
			}
		})
	}
}

func TestEditsRestoreTheSoundBundle(t *testing.T) {
	faults := [][]string{
		{"manifest.toml", `"k.py"`, `'./k.py'`},
		{"manifest.toml", `"metadata/k.json"`, `"././metadata/k.json"`},
		{"manifest.toml", `"slot"`, `"atomic"`},
		{"manifest.toml", "abi_version", "ABI-version"},
		{"metadata/k.json", `"graph_safe"`, `"Graph-Safe"`},
		{"metadata/k.json", "]\n", "],\n"},
		{"manifest.toml", "", "\uFEFF"},
		{"metadata/k.json", "", "\uFEFF"},
		{"k.py", "", "\uFEFF"},
	}
	var all []string
	for _, fault := range faults {
		all = append(all, fault...)
	}
	for i, changes := range append(faults, all) {
		for _, end := range []string{"\n", "\r\n"} {
			ends := []string{"manifest.toml", "\n", end, "metadata/k.json", "\n", end}
			fsys := bundle(append(changes, ends...)...)
			for range 3 { // a file that did not parse shows its other faults in the next round
				r := load(t, fsys)
				for name, f := range fsys {
					f.Data = []byte(r.Problems.Apply(name, string(f.Data)))
				}
			}
			if diff := cmp.Diff(bundle(ends...), fsys); diff != "" {
				t.Errorf("fault %d with %q: %s", i, end, diff)
			}
		}
	}
}

func TestNoEditIsAGuess(t *testing.T) {
	r := load(t, bundle("metadata/k.json", `"dtypes"`, `"GRAPH_SAFE": false, "dtypse"`))
	if len(r.Problems) != 2 || r.Problems[0].Edit != (problem.Edit{}) || r.Problems[1].Edit != (problem.Edit{}) {
		t.Errorf("%#v", r.Problems)
	}
}

func TestConformanceCasesHaveWholePlaces(t *testing.T) {
	placed := 0
	for _, pattern := range []string{"../resolve/testdata/*/*.txtar", "../scan/testdata/conformance/*.txtar"} {
		for _, c := range casefile.Glob(t, pattern) {
			r := load(t, c.FS())
			for _, p := range r.Problems {
				if _, known := problem.Lookup(p.Code); !known {
					t.Errorf("%s: the code %s is not in the table", c.Name, p.Code)
				}
				if p.Line == 0 {
					continue
				}
				placed++
				text, _ := r.Tree.File(p.Path)
				table := lines.Of(text)
				inside := func(line, column int) bool { return line > 0 && column > 0 && column <= len(table.Line(line))+1 }
				if !inside(p.Line, p.Column) || !inside(p.EndLine, p.EndColumn) || p.EndLine < p.Line || p.EndLine == p.Line && p.EndColumn < p.Column {
					t.Errorf("%s: %v ends at %d:%d", c.Name, p, p.EndLine, p.EndColumn)
				}
			}
		}
	}
	if placed < 100 {
		t.Errorf("only %d problems have a place", placed)
	}
}

func TestOnlyWhatDecidesNothingIsAnError(t *testing.T) {
	if r := load(t, fstest.MapFS{}); !r.Problems.Has("manifest_missing") {
		t.Error(r.Problems)
	}
	if _, err := lint.Open(t.Context(), "no such folder", lint.Options{}); err == nil {
		t.Error("a missing folder gave a report")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lint.Load(ctx, bundle(), lint.Options{}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
