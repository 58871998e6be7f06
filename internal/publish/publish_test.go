package publish_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/manifest"
)

// Which paths and trees are refused was measured on the peer's publication step.
func TestName(t *testing.T) {
	long := strings.Repeat(strings.Repeat("d", 200)+"/", 5) + "README" + strings.Repeat("x", 13)
	deep := strings.Repeat("a/", 31) + "README"
	for _, path := range []string{
		"README copy.md", "LICENSE+x@y=z,[1]", "README.", "k/9.py", "_a.py", "k/__init__.py", "k/_a_.py", "k/_a.b-c+d.py", "k/_a.so", long, deep,
	} {
		if p, refused := publish.Name(path); refused {
			t.Errorf("%.60s: %v", path, p)
		}
	}
	for path, place := range map[string]string{
		".gitignore": "", "README (1).md": "", "README.md~": "", "k/é.py": "", "m/it's.json": "", "m/-a.json": "", "m/_x.json": "",
		"k/___a.py": "", "k/_1.py": "", "k/_.py": "", "k/_a-b.py": "", "k/_a..py": "", "k/_a.=.py": "", "k/_a.PY": "", long + "x": "", "a/" + deep: "",
		"k/_impl/a.py": "k/_impl", ".github/README.md": ".github", "k/_a.py/README": "k/_a.py",
	} {
		if place == "" {
			place = path
		}
		if p, refused := publish.Name(path); !refused || p.Path != place {
			t.Errorf("%.60s: refused is %v, at %.60q", path, refused, p.Path)
		}
	}
}

func TestOrder(t *testing.T) {
	for files, want := range map[string]string{
		"a/x.py a_b.py a0.py ab/x.py": "",
		"a.py a-b.py":                 "",
		"a/x.py a.py":                 "a.py",
		"k/a/x.py k/a-b/x.py k/b.py":  "k/a-b",
	} {
		fsys := fstest.MapFS{}
		for name := range strings.FieldsSeq(files) {
			fsys[name] = &fstest.MapFile{}
		}
		tree, err := manifest.LoadTree(fsys)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		var ordered []string
		for _, f := range tree.Files() {
			ordered = append(ordered, f.Path)
		}
		for _, p := range publish.Order(ordered) {
			got += p.Path
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", files, got, want)
		}
	}
}
