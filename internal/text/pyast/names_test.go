package pyast_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/google/go-cmp/cmp"
)

func mustParse(t testing.TB, src string) *pyast.File {
	t.Helper()
	f, err := pyast.Parse([]byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// TestBindings gives, for each read of x in order, the lines that bind it.
func TestBindings(t *testing.T) {
	for src, want := range map[string]string{
		"x":                              "[]",
		"x = 1\ndef f(x=x):\n x":         "[1] [2]",
		"x = 1\ndef f():\n x\n x = 2":    "[4]",
		"x\ndef f():\n global x\n x = 2": "[4]",
		"def f():\n x = 1\n def g():\n  nonlocal x\n  x = 2\n x":              "[2 5]",
		"x = 1\nclass A:\n x = 2\n x\n def f(self): x":                        "[3] [1]",
		"x = 1\n[x\nfor x in x]":                                              "[3] [1]",
		"def f():\n [(x := a) for a in b]\n x":                                "[2]",
		"x = 1\ndef f[x](a: x):\n x\nx":                                       "[2] [2] [1]",
		"class A:\n x = 1\n def f[T](a: x): x":                                "[2] []",
		"try: pass\nexcept E as x: x\nimport x.y\nmatch a:\n case [*x]: pass": "[2 3 5]",
	} {
		f := mustParse(t, src)
		var got []string
		pyast.Walk(f.Root, func(n *pyast.Node) bool {
			if n.IsName("x") && n.Op == pyast.Load {
				var lines []int
				for _, d := range f.Names().Binding(n).Defs {
					lines = append(lines, f.Line(d.Node.Pos))
				}
				got = append(got, fmt.Sprint(lines))
			}
			return true
		})
		if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
			t.Errorf("%q (-want +got):\n%s", src, diff)
		}
	}
}

// TestQualified resolves the expression that ends each source.
func TestQualified(t *testing.T) {
	for src, want := range map[string][2]string{
		"import a.b; a.c":                       {"a.c", "a.c"},
		"import a.b as t; t.c":                  {"a.b.c", "a.b.c"},
		"from ..a import b as c; c.d":           {"..a.b.d", "..a.b.d"},
		"from . import a; a":                    {".a", ".a"},
		"import a; b, c = a.x, a.y; d = c; d.z": {"a.y.z", "a.y.z"},
		"import a; a = None; a.b":               {"", "a.b"},
		"import a as m; import b as m; m":       {"", "a b"},
		"from a import *; b.c":                  {"", "a.b.c"},
		"a = b; b = a; a":                       {"", ""},
		"import a; a().b":                       {"", ""},
	} {
		f := mustParse(t, src)
		var last *pyast.Node
		for stmt := range f.Root.Children(pyast.Body) {
			last = stmt.First
		}
		if got := [2]string{f.Names().Qualified(last), strings.Join(f.Names().Candidates(last), " ")}; got != want {
			t.Errorf("%q: qualified name and candidates are %q, want %q", src, got, want)
		}
	}
}
