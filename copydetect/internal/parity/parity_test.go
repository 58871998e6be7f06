package parity

import (
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

func parse(t *testing.T, src string) *pyast.File {
	t.Helper()
	f, err := pyast.Parse([]byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func hashes(t *testing.T, src string) Module {
	t.Helper()
	m, err := Python(parse(t, src))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// The widths are those of ast.unparse in Python 3.11.
func TestWidth(t *testing.T) {
	for _, c := range []struct {
		src  string
		want int
	}{
		{`x = a if b else (c, d)`, 22},
		{`a, (b, c) = d = 0x10, 1e3, 1e22, 1e-5, 2j, 1_0.50`, 52},
		{`f(*a, k=(yield), **b)[1:, ::2, (c)].d`, 35},
		{`-(a + b) ** -c * (d - (e - f)) // (g * h)`, 43},
		{`not (a or b) and (c and d) and e < f is not g`, 47},
		{`s = "it's", 'a"b\'', b"\xff\n", "é\x00", u"x"`, 47},
		{`t = f"{a!r:>{w}} {{}}"`, 22},
		{`{**a, b: [c for c, d in e if f]}, {g}, (), (h,), f(i for i in j)`, 68},
		{`lambda a, /, b=1, *, c: (x := 1 .real)`, 38},
		{"@d\nasync def f(a: int = 1, *b, **c) -> T:\n  async with a as b, c: await d", 81},
		{"class A(B, m=C):\n  x: int = 1\n  def f(self):\n    global y; del a, b; return 1, 2", 105},
		{"if a: pass\nelse:\n  if b: x += 1\n  else: raise E from c", 58},
		{"for a, b in c:\n  while d: break\nelse: assert a, b", 63},
		{"try: import a.b as c\nexcept E as e: from .. import d, e\nfinally: pass", 81},
		{"match a:\n  case [1, *b] | {\"k\": C(d, e=None)} if f: pass\n  case _: pass", 91},
	} {
		n := parse(t, c.src).Root.First
		if got := statementWidth(n, 0) - 1 - when(isDefinition(n), 1); got != c.want {
			t.Errorf("%q is %d wide, want %d", c.src, got, c.want)
		}
	}
}

const (
	// f prints in exactly 80 characters, and g in 79.
	f = "def f(x):\n    return torch.nn.functional.silu(x[..., :LIMIT]) * x[..., LIMIT:n0]\n"
	g = "def g(x):\n    return torch.nn.functional.gelu(x[..., :LIMIT]) * x[..., LIMIT:n]\n"
)

func TestFragments(t *testing.T) {
	for _, c := range []struct {
		name, src string
		want      []string // besides the whole file
	}{
		{"the floor", f + g, []string{f}},
		{"docstrings and spelling", "'''doc'''\ndef f(x):\n  'doc'\n  return (torch.nn.functional.silu(x[...,:LIMIT])*x[...,LIMIT:n0])\nz = 1", []string{f}},
		{"the last binding", "LIMIT = 1\nLIMIT = 2\nif a: import torch\n" + f, []string{f, "LIMIT = 2\n" + f}},
		{"imports", "from __future__ import annotations\nimport os, torch\nimport sys\n" + g,
			[]string{"from __future__ import annotations\nimport os, torch\n" + g, "from __future__ import annotations\nimport torch\n" + g}},
		{"a cycle", "z = 1\ndef n(): return LIMIT\n" + g + "LIMIT = g", []string{"def n(): return LIMIT\n" + g + "LIMIT = g"}},
	} {
		m := hashes(t, c.src)
		want := []uint64{m.Normal}
		for _, text := range c.want {
			want = append(want, hashes(t, text).Normal)
		}
		slices.Sort(want)
		if got := slices.Compact(slices.Sorted(slices.Values(m.Fragments))); !slices.Equal(got, want) {
			t.Errorf("%s: got %x, want %x", c.name, got, want)
		}
	}
}

func TestTextForms(t *testing.T) {
	for _, c := range []struct {
		read       func([]byte) []uint64
		one, other string
		same       bool
	}{
		{CUDA, "a = 1; b", " a /* x\n */=\t1; // y\r\nb\n", true},
		{CUDA, "a = 1;", "a=1;", false},
		{CUDA, "s = \"a//b\";", "s = \"a//c\";", true},
		{CUDA, "a /* b", "a /* c", false},
		{Patch, "--- a\n+++ b\n@@ -1 +1 @@\n c\n+x  y\n", "diff\n--- a\r\n+++ b\n@@ -9 +9 @@\n- x y\n", true},
		{Patch, "--- a\n+++ b\n+x\n", "--- a\n+++ c\n+x\n", false},
	} {
		if one, other := c.read([]byte(c.one)), c.read([]byte(c.other)); one[0] == other[0] || (one[1] == other[1]) != c.same {
			t.Errorf("%q and %q: want same = %t", c.one, c.other, c.same)
		}
	}
}
