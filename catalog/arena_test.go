package catalog_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"golang.org/x/text/encoding/unicode"
)

func readArenaManifest(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/arena.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parseArena(t *testing.T, text string) *catalog.Arena {
	t.Helper()
	a, err := catalog.ParseArena([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestArenaManifestHasTheValidatorsDigest(t *testing.T) {
	for closed, want := range map[string]string{
		`[]`:               "demo@fa5d9da1b6b6cf6c3426373e42e7a22f5df521df52fd47d6967cd1eec9412984",
		`["norm.rmsnorm"]`: "demo@e8aa5d1d7007d8ce613779dd89a90d4d8672c2ae3804b9ee88d8bbef508c1fc0",
	} {
		a := parseArena(t, strings.Replace(readArenaManifest(t), "[]", closed, 1))
		if a.String() != want || a.Architecture != "sm90" || a.WorldSize != 4 || a.Available("norm.rmsnorm") != (closed == "[]") {
			t.Errorf("got %s %+v, want %s", a, *a, want)
		}
		if a.Closed["attention.sdpa"] = "edited"; a.String() == want {
			t.Error("an edited arena kept the manifest's digest")
		}
	}
}

func TestShortForm(t *testing.T) {
	want := catalog.DefaultArena()
	data, _ := json.MarshalIndent(want, "", " ")
	clean := string(data)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	typed := strings.NewReplacer("sm103", "SM_103", "bfloat16", "BF16", "\n", "\r\n").Replace("\ufeff" + clean)
	for _, text := range []string{clean, utf16, typed} {
		if got := parseArena(t, text); got.Digest() != want.Digest() {
			t.Errorf("%q gave %+v", text, *got)
		}
	}
	if open := parseArena(t, `{"name": "minimax-m3-2026-08-20"}`); !open.Available("norm.rmsnorm") || open.Digest() == want.Digest() {
		t.Errorf("opening the targets gave %s %+v", open, *open)
	}
	// Ledgers store this digest, so it may never change.
	if got := want.Digest(); got != "368704e86f34530f0930411f8c438d7887a060c6e185d53e67267d1660503283" {
		t.Errorf("the default arena's digest is %s", got)
	}
}

func TestParseArenaRefuses(t *testing.T) {
	edit := func(old, new string) string { return strings.Replace(readArenaManifest(t), old, new, 1) }
	for want, text := range map[string]string{
		"needs a name":                 `{}`,
		`unknown key "closd"`:          `{"name": "a", "closd": {}}`,
		"closed must be an object":     `{"name": "a", "closed": ["norm.rmsnorm"]}`,
		`unknown dtype "half"`:         `{"name": "a", "dtype": "half"}`,
		`unknown model "minimax"`:      `{"name": "a", "model": "minimax"}`,
		`architecture is "9.0"`:        `{"name": "a", "architecture": "9.0"}`,
		"world_size must be":           `{"name": "a", "world_size": 0}`,
		"the file must be an object":   `[]`,
		"limit of 4 MiB":               strings.Repeat(" ", 5<<20),
		"this release reads 2":         edit(`"schema_version": 2`, `"schema_version": 3`),
		`arena_id is "Demo"`:           edit("demo", "Demo"),
		"exceeds gpu_count":            edit(`"gpu_count": 8`, `"gpu_count": 2`),
		"not all zero":                 edit(strings.Repeat("1", 64), strings.Repeat("0", 64)),
		"timed_reads must be":          edit(`"timed_reads": 6`, `"timed_reads": 0`),
		"max_cohort_size exceeds":      edit(`"max_cohort_size": 4`, `"max_cohort_size": 5`),
		"crownable must be false":      edit("false", "true"),
		"in that order":                edit(`"abi"`, `"graph"`),
		"closed_targets must be sorte": edit("[]", `["b", "a"]`),
	} {
		if _, err := catalog.ParseArena([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %q", err, want)
		}
	}
}

func FuzzParseArena(f *testing.F) {
	f.Add(readArenaManifest(f))
	f.Add(`{"name": "a", "closed": {"b": ""}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := catalog.ParseArena([]byte(text)); err == nil && (a.WorldSize < 1 || len(a.Digest()) != 64) {
			t.Errorf("accepted %+v", *a)
		}
	})
}
