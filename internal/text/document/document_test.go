package document

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
)

// The expectations are those of Python's tomllib.
var tomlCases = map[string]bool{
	"[a.b]\n[a]":                        true,
	"[a.b.c]\n[a]\nb.d = 1":             true,
	"a.b = 1\na.c = 2\n[a.d]":           true,
	"[[a]]\n[a.b]\n[[a]]\n[a.b]":        true,
	"a = {b = [1,\n2,], c.d = 1}":       true,
	`a = ['\e', "\\e", """{""""] # {`:   true,
	"a = 1979-05-27T07:32:00-07:00":     true,
	"a = [99999999999999999999, 1e999]": true,
	"[a]\n[a]":                          false,
	"a.b = 1\n[a]":                      false,
	"[a.b]\n[a]\nb.c = 1":               false,
	"[[a.b]]\n[a]\nb.c = 1":             false,
	"a = {}\n[a.b]":                     false,
	"a = {b = {}, b.c = 1}":             false,
	"a = []\n[[a]]":                     false,
	"[[a]]\n[a]":                        false,
	"a = {b = 1,}":                      false,
	"a = {\nb = 1}":                     false,
	`a = "\e"`:                          false,
	`a = "\x41"`:                        false,
	"a = 07:32":                         false,
	"a = 1979-05-27T07:32-07:00":        false,
	"a = 0000-01-01":                    false,
	"a = 01":                            false,
}

func TestTOMLVersion(t *testing.T) {
	for text, valid := range tomlCases {
		if _, err := ParseTOML(text); (err == nil) != valid {
			t.Errorf("%q: got %v, want valid %v", text, err, valid)
		}
	}
}

func TestLines(t *testing.T) {
	fromTOML, _ := ParseTOML("\n[[a]]\n[[a]]\ns = '''\n'''\nb = [\n  1,\n  {c = 2},\n]\n")
	fromJSON, _ := ParseJSON("{\"a\": [\n0,\r\n{\n\"s\": 1,\n\n\"b\": [\n1,\n{\"c\": 2}]}]}")
	for path, want := range map[string]int{"a 0": 2, "a 1": 3, "a 1 absent": 3, "a 1 b": 6, "a 1 b 0": 7, "a 1 b 1 c": 8, "absent": 0} {
		if a, b := fromTOML.Place(strings.Fields(path)...).Line, fromJSON.Place(strings.Fields(path)...).Line; a != want || b != want {
			t.Errorf("%s: line %d in TOML and %d in JSON, want %d", path, a, b, want)
		}
	}
}

// FuzzTOML requires go-toml's own value wherever both readers accept a document.
func FuzzTOML(f *testing.F) {
	for text := range tomlCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := map[string]any{}
		if doc, err := ParseTOML(text); err == nil && toml.Unmarshal([]byte(strings.ReplaceAll(text, "\r\n", "\n")), &want) == nil && fmt.Sprint(doc.Value) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", doc.Value, want)
		}
	})
}

// FuzzJSON requires encoding/json's answer, but for what only Python reads.
func FuzzJSON(f *testing.F) {
	for _, text := range []string{`{"a": [1, -0.5e3, "\u00e9\\"], "a": {"b": null}}`, `[1,]`, `"\`, `01`, "\"\t\"", `{"a" 1}`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, bom, err := Text(text); bom || err != nil || strings.ContainsAny(text, "NI") || strings.Contains(strings.ToLower(text), `\ud`) || len(text) > MaxDepth {
			return
		}
		doc, err := ParseJSON(text)
		if (err == nil) != json.Valid([]byte(text)) {
			t.Fatalf("got %v", err)
		} else if err != nil {
			return
		}
		var want any
		dec := json.NewDecoder(strings.NewReader(text))
		if dec.UseNumber(); dec.Decode(&want) != nil || fmt.Sprint(doc.Value) != fmt.Sprint(want) {
			t.Error(cmp.Diff(want, doc.Value))
		}
	})
}

func TestTOMLLineEndsInStrings(t *testing.T) {
	doc, err := ParseTOML("a = '''\r\nx\r\ny'''\r\nb = \"\"\"x\r\n\\r\\ny\"\"\"\r\n")
	if want := map[string]any{"a": "x\ny", "b": "x\n\r\ny"}; err != nil || !cmp.Equal(doc.Value, any(want)) {
		t.Errorf("got %v, %v", doc, err)
	}
	if _, err := ParseTOML("a = '''x\r\r\ny'''"); err == nil {
		t.Error("a lone carriage return was read")
	}
}

func TestLoneSurrogates(t *testing.T) {
	doc, err := ParseJSON(`["\ud800", "\ud800\ud83d\ude00\udc00\n\/", "\ufffd\\ud800"]`)
	if want := []any{"\xed\xa0\x80", "\xed\xa0\x80😀\xed\xb0\x80\n/", "\ufffd\\ud800"}; err != nil || !cmp.Equal(doc.Value, any(want)) {
		t.Errorf("got %v, %v", doc, err)
	}
}
