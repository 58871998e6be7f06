package pyast_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

type snippet struct{ verdict, source string }

func snippets(t testing.TB) (all []snippet) {
	data, err := os.ReadFile("testdata/snippets.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		if verdict, source, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " "); verdict != "#" {
			all = append(all, snippet{verdict, strings.NewReplacer("⏎", "\n", "→", "\t").Replace(source)})
		}
	}
	return all
}

func TestVerdicts(t *testing.T) {
	for _, s := range snippets(t) {
		v, got := ourView([]byte(s.source)), "ok"
		switch {
		case v.parse > 0:
			got = fmt.Sprint("parse:", v.parse)
		case v.typeComments > 0:
			got = fmt.Sprint("typed:", v.typeComments)
		case v.compile > 0:
			got = fmt.Sprint("compile:", v.compile)
		}
		if got != s.verdict {
			t.Errorf("%q: got %s (%s), want %s", s.source, got, v.message, s.verdict)
		}
	}
}

func TestLineEnds(t *testing.T) {
	for _, s := range snippets(t) {
		want := ourView([]byte(s.source))
		for _, end := range []string{"\r\n", "\r"} {
			if got := ourView([]byte(strings.ReplaceAll(s.source, "\n", end))); got != want {
				t.Errorf("%q reads differently with the line end %q", s.source, end)
			}
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	var indented strings.Builder
	for i := range 101 {
		fmt.Fprintf(&indented, "%*sif x:\n", i, "")
	}
	for want, src := range map[string]string{
		"byte order mark":            "\ufeffx = 1",
		"UTF-16":                     "\xff\xfex\x00",
		"byte 0xe9":                  "x = 'caf\xe9'",
		"null bytes":                 "x = 1 # \x00",
		"U+00A0":                     "x =\u00a01",
		"U+201C":                     "x = “a”",
		"the limit is 200":           strings.Repeat("(", 100_000),
		"the limit is 99":            indented.String(),
		"the limit is 149":           strings.Repeat("f'{", 100_000),
		"the limit is 4300":          strings.Repeat("9", 4301),
		"the limit is 6000":          strings.Repeat("-", 100_000) + "x",
		"the limit is 9900":          strings.Repeat("x+", 20_000) + "x",
		"non-ASCII text differently": "# coding: latin-1\nx = 'é'",
		"'utf-7'":                    "# coding: utf-7\nx = 1",
	} {
		if got := ourView([]byte(src)).message; !strings.Contains(got, want) {
			t.Errorf("%.30q: message %q lacks %q", src, got, want)
		}
	}
}

func TestBeyond312(t *testing.T) {
	for src, want := range map[string]int{"def f[T](): pass": 0, "def f[T = int](): pass": 1, "a\u30fbb = 1": 1} {
		if f, err := pyast.Parse([]byte(src)); err != nil || len(f.Beyond312) != want {
			t.Errorf("%q: want %d uses of newer syntax; error %v", src, want, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range snippets(f) {
		f.Add([]byte(s.source))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		file, err := pyast.Parse(src)
		if err != nil {
			return
		}
		file.CompileError()
		pyast.Walk(file.Root, func(n *pyast.Node) bool {
			if n.Pos < 0 || n.Pos > n.End || int(n.End) > len(file.Source) {
				t.Fatalf("%v spans %d to %d", n.Kind, n.Pos, n.End)
			}
			if n.Kind == pyast.Name && file.Names().Binding(n) == nil {
				t.Fatalf("%s has no binding", n.Text)
			}
			return true
		})
	})
}
