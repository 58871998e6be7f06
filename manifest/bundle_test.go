package manifest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

const (
	cleanManifest = `bundle_id = "b"
abi_version = "cacheon-op-abi-v0"

[competition]
target = "attention.sdpa"
mode = "slot"

[[ops]]
slot = "attention.sdpa"
source = "kernels/a.py"
entry = "run"
dtypes = [
  "bfloat16",
  "float16",
]
metadata = "metadata/a.json"
`
	cleanMetadata = `{
  "graph_safe": true,
  "architectures": ["sm90"],
  "capabilities": {
    "num_tokens": {"min": 1, "max": 128}
  }
}
`
	cleanPatch = "diff --git a/x.cu b/x.cu\n--- a/x.cu\n+++ b/x.cu\n@@ -1,2 +1,2 @@\n-a\n+b\n\n"
	patchTable = "[[dep_patches]]\ntarget = \"flashinfer\"\npath = \"p.patch\"\n"
)

// files returns a clean bundle with some files replaced, given as name and text by turns.
func files(changes ...string) fstest.MapFS {
	all := append([]string{"manifest.toml", cleanManifest, "metadata/a.json", cleanMetadata, "kernels/a.py", ""}, changes...)
	fsys := fstest.MapFS{}
	for i := 0; i < len(all); i += 2 {
		fsys[all[i]] = &fstest.MapFile{Data: []byte(all[i+1])}
	}
	return fsys
}

// load returns the bundle, if it loads, and all problems.
func load(t testing.TB, fsys fstest.MapFS) (*manifest.Bundle, problem.List) {
	t.Helper()
	b, err := manifest.Load(fsys)
	if err == nil {
		return b, b.Problems()
	}
	list, ok := errors.AsType[problem.List](err)
	if !ok {
		t.Fatal(err)
	}
	return nil, list
}

// told is what a person is told of a list.
func told(list problem.List) string {
	var text strings.Builder
	for _, p := range list {
		fmt.Fprintf(&text, "%s; %s\n", p, p.Fix)
	}
	return text.String()
}

func replace(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func asUTF16(s string) string {
	out := []byte{0xff, 0xfe}
	for _, u := range utf16.Encode([]rune(s)) {
		out = append(out, byte(u), byte(u>>8))
	}
	return string(out)
}

// TestOrdinaryForms requires the clean file's result, or a message with the cause.
func TestOrdinaryForms(t *testing.T) {
	const toml, meta = "manifest.toml", "metadata/a.json"
	bom := func(s string) string { return "\uFEFF" + s }
	meaning := func(b *manifest.Bundle) []any {
		row := b.Rows()[0]
		return []any{b.Manifest().Competition, row.Slot, row.Source, row.Entry, row.Domain.Constraints()}
	}
	clean, _ := load(t, files())
	for _, c := range []struct {
		file   string
		change func(string) string
		same   bool
		says   string
	}{
		{toml, replace("\n", "\r\n"), true, ""},
		{toml, replace(" = ", "\t=", "\n", "  \n\t"), true, ""},
		{toml, strings.TrimSpace, true, ""},
		{toml, replace(`= "`, `= " `, `"`, `"`), true, ""},
		{toml, replace(`"`, `'`, "bfloat16", "BF16"), true, ""},
		{toml, bom, true, "byte order mark"},
		{toml, replace(`"kernels`, `"./kernels`), true, `write "kernels/a.py"`},
		{toml, replace("\n", "\r"), false, "carriage return"},
		{toml, asUTF16, false, "UTF-16"},
		{toml, replace("[competition]", "# caf\xe9\n[competition]"), false, "toml:4:1: error: the file is not UTF-8"},
		{toml, replace(`"run"`, "“run”"), false, "typographic quotes"},
		{toml, replace("entry =", "entry\u00a0="), false, "no-break"},
		{toml, replace("entry =", "entry:"), false, `key = "value"`},
		{toml, replace("kernels/", `kernels\\`), false, `write "kernels/a.py"`},
		{toml, replace("kernels/", `kernels\`), false, "forward slashes"},
		{toml, replace("kernels/", "Kernels/"), false, "letter case"},
		{toml, replace("entry", "Entry"), false, `write entry, not "Entry"`},
		{toml, replace("[[ops]]", "[[OPS]]"), false, "case-sensitive"},
		{toml, replace("[competition]", "[Competition]"), false, "write competition"},
		{toml, replace(`"slot"`, `"Slot"`), false, `must be "slot" or "atomic", not "Slot"`},
		{toml, replace("[[ops]]", "[ops]"), false, "double brackets"},
		{toml, replace("entry", "entry = 'a'\nentry"), false, `toml:12:1: error: not TOML: "entry" is already defined`},
		{meta, replace("\n", "\r\n"), true, ""},
		{meta, replace("\n", "\r"), true, ""},
		{meta, replace("\n", "", " ", ""), true, ""},
		{meta, replace("sm90", " SM_90 ", "num_tokens", "Num-Tokens "), true, ""},
		{meta, bom, true, "byte order mark"},
		{meta, replace(`"graph_safe"`, `"graph_safe": false, "graph_safe"`), true, "repeated"},
		{meta, asUTF16, false, "UTF-16"},
		{meta, replace("graph_safe", "Graph_Safe"), false, `write "graph_safe"`},
		{meta, replace("capabilities", "capabilites"), false, `write "capabilities"`},
		{meta, replace(`"graph_safe": true`, `"head_dim": 64`), false, `into "capabilities"`},
		{meta, replace("true", "True"), false, "lower case"},
		{meta, replace("true,", "true, // yes"), false, "no comments"},
		{meta, replace("128}", "128},"), false, "json:5:41: error: not JSON: a trailing comma"},
		{meta, replace(`"sm90"`, "'sm90'"), false, "double quotes"},
		{meta, replace(`"sm90"`, "“sm90”"), false, "typographic quotes"},
		{meta, replace("128", `"128"`), false, "without quotes"},
		{meta, replace(`"max"`, `"Max"`), false, "write max"},
		{meta, func(string) string { return "" }, false, "the file ends"},
	} {
		text := c.change(string(files()[c.file].Data))
		b, list := load(t, files(c.file, text))
		if !strings.Contains(told(list), c.says) || c.says == "" && len(list) > 0 {
			t.Errorf("%q:\n%swant %q", text, told(list), c.says)
		}
		if same := b != nil && cmp.Equal(meaning(clean), meaning(b)); same != c.same {
			t.Errorf("%q: same as the clean file is %v, want %v", text, same, c.same)
		}
	}
}

func TestRefusals(t *testing.T) {
	rows := strings.Repeat("[[ops]]\n", 1024)
	for _, c := range []struct{ file, text, says string }{
		{"manifest.toml", cleanManifest + rows, "the limit is 1024"},
		{"manifest.toml", "a = " + strings.Repeat("[", 1e6), "limit of 400 levels"},
		{"manifest.toml", strings.Repeat("a.", 1e5) + "a = 1", "limit of 400 levels"},
		{"manifest.toml", "a = [" + strings.Repeat("1,", 6e5) + "]", "limit of 100000"},
		{"manifest.toml", replace(`"float16"`, "7")(cleanManifest), "toml:14:3: error: ops[0].dtypes[1] must be a string"},
		{"manifest.toml", cleanManifest + patchTable + patchTable, "declared twice"},
		{"metadata/a.json", strings.Repeat("[", 1e6), "limit of 400 levels"},
		{"metadata/a.json", "[]", "must be a JSON object"},
		{"metadata/a.json", `{"quant": null}`, "[metadata_invalid]"},
		{"metadata/a.json", `{"capabilities": {"tp": {"exact": 1, "min": 1}}}`, "[capability_invalid]"},
		{"metadata/a.json", `{"capabilities": {"tp": {"min": 100000000000000000001, "max": 100000000000000000000}}}`, "above its max"},
	} {
		if b, list := load(t, files(c.file, c.text)); b != nil || !strings.Contains(told(list), c.says) {
			t.Errorf("%.80q:\n%swant %q", c.text, told(list), c.says)
		}
	}
}

func TestWarningsCannotHideAnError(t *testing.T) {
	flood := "{" + strings.Repeat("\"a\": 1,\n", 5000) + `"graph_safe": 1}`
	if b, list := load(t, files("metadata/a.json", flood)); b != nil || len(list) > 1001 || !list.Errors().Has("metadata_invalid") {
		t.Errorf("loaded: %v, with %d problems", b != nil, len(list))
	}
}

func TestDeclaredSymlinks(t *testing.T) {
	for link, want := range map[string]string{
		"kernels/a.py -> ../real.py":    "tree_invalid",
		"kernels/a.py -> ../../real.py": "path_unsafe",
		"kernels/a.py -> /real.py":      "path_unsafe",
		"kernels/a.py -> a.py":          "path_unsafe",
		"kernels/a.py -> gone.py":       "file_missing",
		"p.patch -> real.patch":         "path_unsafe",
	} {
		fsys := files("manifest.toml", cleanManifest+patchTable, "real.py", "", "p.patch", cleanPatch, "real.patch", cleanPatch)
		for name, f := range casefile.Parse("symlink: " + link + "\n").FS() {
			fsys[name] = f
		}
		if b, list := load(t, fsys); !list.Has(want) || (b != nil) != (want == "tree_invalid") {
			t.Errorf("%s: got %v, want %s", link, list, want)
		}
	}
}

func TestPatches(t *testing.T) {
	const mail = "From 1234 Mon Sep 17 00:00:00 2001\nSubject: x\n\n--- not a section\n---\n x.cu | 2 +-\n\n"
	const added = "diff --git a/y b/y\n--- /dev/null\n+++ b/y\n@@ -0,0 +1 @@\n+y"
	for text, want := range map[string]string{
		cleanPatch + added:                                 "[{x.cu false 2} {y true 9}]",
		replace("\n", "\r\n")(cleanPatch):                  "[{x.cu false 2}]",
		mail + cleanPatch + "-- \n2.39\n\n" + mail + added: "[{x.cu false 9} {y true 26}]",
		"":                                        "changes no file",
		cleanPatch + cleanPatch:                   "two sections",
		cleanPatch + "+more\n":                    "a longer hunk",
		added + "\n\\ No newline at end of file":  "marker",
		added + "\n@@ -0,0 +2 @@\n+z":             "one hunk",
		"rename from x\n":                         "rename",
		replace("x.cu", "../x")(cleanPatch):       "component",
		replace("+++ b/x", "+++ b/y")(cleanPatch): "one PATH",
	} {
		b, list := load(t, files("manifest.toml", cleanManifest+patchTable, "p.patch", text))
		got := told(list)
		if b != nil {
			got = fmt.Sprint(b.Patches()[0].Changes)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

// A copy for each declaration would cost their number times the size of the patch.
func TestAPatchDeclaredTwiceIsCopiedOnce(t *testing.T) {
	b, list := load(t, files("manifest.toml", cleanManifest+patchTable+replace("flashinfer", "other")(patchTable), "p.patch", cleanPatch))
	if b == nil {
		t.Fatal(list)
	}
	patches := b.Patches()
	patches[0].Changes[0].Path = "changed"
	if patches[1].Changes[0].Path != "changed" || b.Patches()[0].Changes[0].Path != "x.cu" {
		t.Errorf("got %v, then %v", patches, b.Patches())
	}
}

func TestBundleIsImmutable(t *testing.T) {
	fsys := files()
	b, _ := load(t, fsys)
	view := func() string {
		text, err := json.Marshal([]any{b.Files(), b.Manifest(), b.Rows(), b.Rows()[0].Domain.Constraints()})
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	before := view()
	clear(fsys["manifest.toml"].Data)
	clear(b.Files())
	m, row := b.Manifest(), b.Rows()[0]
	m.Competition.Target, m.Ops[0].DTypes[0], row.DTypes[1], row.Metadata.Architectures[0] = "x", "x", "x", "x"
	*row.Metadata.Capabilities["num_tokens"].Max = 0
	row.Domain.Constraints()[0].Predicate.Texts[0] = "x"
	if diff := cmp.Diff(before, view()); diff != "" {
		t.Error(diff)
	}
}

func TestWrittenFilesReadBack(t *testing.T) {
	read := 0
	for _, c := range casefile.Glob(t, "../resolve/testdata/*/*.txtar") {
		b, list := load(t, c.FS())
		if list.Err() != nil || b.Rows()[0].UnknownKeys != nil {
			continue
		}
		read++
		want := b.Manifest()
		want.ABIVersion = "cacheon-op-abi-v0"
		text, err := b.Manifest().Encode()
		if err != nil {
			t.Fatalf("%s: %v", c.Name, err)
		}
		c.FS()["manifest.toml"].Data = text
		if diff := cmp.Diff(want, c.Bundle(t).Manifest()); diff != "" {
			t.Errorf("%s: %s", c.Name, diff)
		}
		for _, row := range b.Rows() {
			text, _ := json.Marshal(row.Metadata)
			var decoded manifest.Metadata
			if got, list := manifest.ParseMetadata(text); len(list) > 0 || json.Unmarshal(text, &decoded) != nil || !cmp.Equal(got, row.Metadata) || !cmp.Equal(got, decoded) {
				t.Errorf("%s: %s reads back as %+v and %+v: %v", c.Name, text, got, decoded, list)
			}
		}
	}
	if read < 50 {
		t.Errorf("only %d cases load", read)
	}
	if _, err := (manifest.Manifest{BundleID: "a b"}).Encode(); err == nil {
		t.Error("an invalid manifest is written")
	}
}

func TestPublishedSchemaNamesEveryField(t *testing.T) {
	var schema struct {
		Properties struct {
			Capabilities struct{ PropertyNames struct{ Enum []string } }
		}
	}
	if err := json.Unmarshal(manifest.MetadataSchema(), &schema); err != nil || !json.Valid(manifest.Schema()) {
		t.Fatal(err)
	}
	names := schema.Properties.Capabilities.PropertyNames.Enum
	for _, name := range names {
		_, asCount := manifest.ParseMetadata(fmt.Appendf(nil, `{"capabilities": {%q: 1}}`, name))
		_, asText := manifest.ParseMetadata(fmt.Appendf(nil, `{"capabilities": {%q: "a"}}`, name))
		_, err := manifest.Call{name: 1}.Normal()
		if len(asCount)+len(asText) != 1 || (err == nil) != (len(asCount) == 0) {
			t.Errorf("%s: as a count %v; as text %v; in a call %v", name, asCount, asText, err)
		}
	}
	if len(names) != 22+8+6 {
		t.Errorf("the schema has %d names", len(names))
	}
}

func TestLoneSurrogateInMetadata(t *testing.T) {
	for text, refused := range map[string]bool{
		`{"dtypes": ["a\ud800"]}`: true, `{"capabilities": {"model": {"one_of": ["\udc00"]}}}`: true,
		`{"dtypes": ["\ud83d\ude00", "\ufffd"]}`: false, `{"notes": "\ud800"}`: false,
	} {
		if _, list := manifest.ParseMetadata([]byte(text)); (list.Err() != nil) != refused {
			t.Errorf("%s: %v", text, list)
		}
	}
}
