package disguise

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	py "github.com/cacheon-go/cacheon/internal/text/pyast"
)

// Python returns the disguises for Python. They panic on source that does not parse.
func Python() []Disguise {
	return table(splitPython,
		onTree("reorder-statements", (*tree).swapStatements),
		onTree("temporaries", (*tree).addTemporaries),
		onTree("commute", (*tree).commute),
		onTree("dead-statements", (*tree).addDeadStatements),
		onTree("annotations", (*tree).annotate),
		onTree("retune", (*tree).retune),
		onTree("pad-functions", (*tree).pad),
		onTree("reorder-definitions", (*tree).shuffleDefinitions),
		onTree("import-aliases", (*tree).aliasImports),
		onTree("rename", (*tree).rename),
		onTree("wrap-in-class", (*tree).wrapInClass),
		onTree("comments", (*tree).comment),
		onTree("reformat", (*tree).reformat),
	)
}

type tree struct {
	*py.File
	edits
	rng *rand.Rand
}

func parse(src string, rng *rand.Rand) *tree {
	f, err := py.Parse([]byte(src + "\n"))
	if err != nil {
		panic(fmt.Sprintf("%v in:\n%s", err, src))
	}
	return &tree{File: f, rng: rng}
}

func onTree(name string, change func(*tree)) rewrite {
	return rewrite{name, func(src string, rng *rand.Rand) string {
		t := parse(src, rng)
		change(t)
		return t.apply(t.Source)
	}}
}

// walk visits each node outside f-strings and patterns.
func (t *tree) walk(root *py.Node, visit func(*py.Node)) {
	py.Walk(root, func(n *py.Node) bool {
		visit(n)
		return !n.Is(py.JoinedStr) && n.Field != py.Pattern
	})
}

func (t *tree) lineStart(at int32) int32 {
	return int32(strings.LastIndexByte(t.Source[:at], '\n') + 1)
}

// assignments visits each assignment in a function that starts a line, with its indentation.
func (t *tree) assignments(visit func(n *py.Node, indent string)) {
	py.Walk(t.Root, func(f *py.Node) bool {
		if f.IsFunction() {
			t.walk(f, func(n *py.Node) {
				if n.Is(py.Assign) || n.Is(py.AugAssign) {
					if indent := t.Source[t.lineStart(n.Pos):n.Pos]; strings.TrimSpace(indent) == "" {
						visit(n, indent)
					}
				}
			})
		}
		return !f.IsFunction()
	})
}

func mentions(n *py.Node, name string) (found bool) {
	py.Walk(n, func(c *py.Node) bool {
		found = found || c.IsName(name)
		return !found
	})
	return found
}

func (t *tree) swapStatements() {
	var moved *py.Node
	t.assignments(func(a *py.Node, _ string) {
		plain := func(n *py.Node) bool { return n.Is(py.Assign) && n.First.Is(py.Name) && n.Count(py.Target) == 1 }
		if b := a.Next; a != moved && plain(a) && plain(b) && a.Field == b.Field && !mentions(a, b.First.Text) && !mentions(b, a.First.Text) {
			t.replace(a.Pos, a.End, t.Text(b))
			t.replace(b.Pos, b.End, t.Text(a))
			moved = b
		}
	})
}

func (t *tree) addTemporaries() {
	t.assignments(func(n *py.Node, indent string) {
		part := n.Child(py.Value)
		if part.Is(py.BinOp) {
			part = part.First
		} else if part = part.Child(py.Args); !part.Is(py.BinOp) {
			return
		}
		name := fresh(t.rng)
		t.insert(n.Pos, name+" = ("+t.Text(part)+")\n"+indent)
		t.replace(part.Pos, part.End, name)
	})
}

func (t *tree) commute() {
	t.assignments(func(n *py.Node, _ string) {
		value := n.Child(py.Value)
		if n.Is(py.AugAssign) && n.Op == py.Add && n.First.Is(py.Name) {
			t.replace(n.Pos, n.End, fmt.Sprintf("%s = (%s) + %[1]s", n.First.Text, t.Text(value)))
		} else if op, ok := map[py.Op]string{py.Add: "+", py.Mult: "*", py.BitAnd: "&"}[value.Op]; ok && value.Is(py.BinOp) {
			t.replace(value.Pos, value.End, fmt.Sprintf("(%s) %s (%s)", t.Text(value.First.Next), op, t.Text(value.First)))
		}
	})
}

func (t *tree) addDeadStatements() {
	t.assignments(func(n *py.Node, indent string) {
		if n.First.Is(py.Name) && t.rng.IntN(2) == 0 {
			t.insert(n.End, "\n"+indent+fresh(t.rng)+" = "+Arithmetic(t.rng, 2, n.First.Text, "7"))
		}
	})
}

func (t *tree) annotate() {
	t.walk(t.Root, func(f *py.Node) {
		if f.IsFunction() {
			for a := range f.Child(py.Params).Children(py.Args) {
				if a.Child(py.Annotation) == nil {
					t.insert(a.End, ": object")
				}
			}
		}
	})
	t.assignments(func(n *py.Node, _ string) {
		if n.Is(py.Assign) && n.First.Is(py.Name) && n.First.Pos == n.Pos && n.Count(py.Target) == 1 {
			t.insert(n.First.End, ": object")
		}
	})
}

func (t *tree) retune() {
	t.walk(t.Root, func(n *py.Node) {
		if v, err := strconv.Atoi(n.Text); n.Is(py.Constant) && n.Op == py.Int && err == nil && v > 1 {
			t.replace(n.Pos, n.End, strconv.Itoa(2*(v%1e9)))
		}
	})
}

func (t *tree) pad() {
	for range 12 {
		t.insert(int32(len(t.Source)), fmt.Sprintf("\ndef %s(a, b):\n    for i in range(a):\n        b += %s\n    return %s\n",
			fresh(t.rng), Arithmetic(t.rng, 4, "a", "b", "i"), Arithmetic(t.rng, 3, "a", "b", "3")))
	}
}

// functions returns the top-level functions and the range of each, with its decorators.
func (t *tree) functions() (nodes []*py.Node, spans []edit) {
	for n := t.Root.First; n != nil; n = n.Next {
		if n.IsFunction() {
			from := t.lineStart(min(n.Pos, n.First.Pos))
			nodes, spans = append(nodes, n), append(spans, edit{from, n.End, t.Source[from:n.End]})
		}
	}
	return nodes, spans
}

func (t *tree) shuffleDefinitions() {
	_, spans := t.functions()
	for i, j := range t.rng.Perm(len(spans)) {
		t.replace(spans[i].from, spans[i].to, spans[j].text)
	}
}

func (t *tree) aliasImports() {
	names := map[*py.Binding]string{}
	for _, b := range t.Names().Bindings {
		if len(b.Defs) != 1 || !b.Defs[0].Node.Is(py.Alias) || b.Defs[0].Stmt.Text == "__future__" {
			continue
		}
		if a := b.Defs[0].Node; a.AsName() != "" || !strings.Contains(a.Text, ".") {
			names[b] = fresh(t.rng)
			t.replace(a.Pos, a.End, a.Text+" as "+names[b])
		}
	}
	py.Walk(t.Root, func(n *py.Node) bool {
		if name := names[t.Names().Binding(n)]; name != "" && n.Is(py.Name) {
			t.replace(n.Pos, n.End, name)
		}
		return true
	})
}

// rename changes every name that the file binds but for imports, with the
// keywords, attributes and strings that refer to them.
func (t *tree) rename() {
	names := renamer{}
	bound := func(n *py.Node) bool {
		b := t.Names().Binding(n)
		return b != nil && len(b.Defs) > 0 && !b.Defs[0].Node.Is(py.Alias) && !b.Defs[0].Node.Is(py.ExceptHandler)
	}
	members := map[string]bool{}
	t.walk(t.Root, func(n *py.Node) {
		if n.Is(py.Attribute) && n.Op == py.Store || bound(n) && t.Names().Binding(n).Scope.Node.Is(py.ClassDef) {
			members[n.Text] = true
		}
		if bound(n) || members[n.Text] {
			names.add(n.Text, t.rng)
		}
	})
	swap := func(at int32, n *py.Node) { t.replace(at, at+int32(len(n.Text)), names[n.Text]) }
	py.Walk(t.Root, func(n *py.Node) bool {
		switch {
		case n.Is(py.Call) && (bound(n.First) || n.First.Is(py.Subscript)):
			for k := range n.Children(py.Keywords) {
				if names[k.Text] != "" {
					swap(k.Pos, k)
				}
			}
		case names[n.Text] == "":
		case n.IsFunction() || n.Is(py.ClassDef):
			swap(n.Pos+int32(strings.Index(t.Text(n), " "+n.Text))+1, n)
		case n.Is(py.Attribute) && members[n.Text] && bound(n.First):
			swap(n.End-int32(len(n.Text)), n)
		case n.IsStr() && int(n.End-n.Pos) == len(n.Text)+2:
			swap(n.Pos+1, n)
		case bound(n) && (n.Is(py.Name) || n.Is(py.Arg) || n.Is(py.Ident)):
			swap(n.Pos, n)
		}
		return true
	})
}

// wrapInClass makes each function a static method, and calls it through its class.
func (t *tree) wrapInClass() {
	nodes, spans := t.functions()
	classes := map[*py.Binding]string{}
	for i, n := range nodes {
		b := t.Names().Binding(n)
		if len(b.Defs) > 1 {
			continue
		}
		classes[b] = fresh(t.rng)
		t.insert(spans[i].from, "class "+classes[b]+":\n    @staticmethod\n    ")
		for at := spans[i].from; at < n.End; at++ {
			if t.Source[at] == '\n' {
				t.insert(at+1, "    ")
			}
		}
	}
	t.walk(t.Root, func(n *py.Node) {
		if class := classes[t.Names().Binding(n)]; class != "" && n.Is(py.Name) {
			t.insert(n.Pos, class+".")
		}
	})
}

func (t *tree) comment() {
	t.assignments(func(n *py.Node, indent string) { t.insert(n.Pos, "# "+fresh(t.rng)+"\n"+indent) })
	t.walk(t.Root, func(n *py.Node) {
		if n.Is(py.Expr) && n.First.IsStr() {
			t.replace(n.Pos, n.End, `"""Tuned by hand."""`)
		}
	})
}

func (t *tree) reformat() {
	t.walk(t.Root, func(n *py.Node) {
		if (n.Is(py.BinOp) || n.Is(py.Compare)) && t.rng.IntN(2) == 0 {
			t.insert(n.Pos, "(\n  ")
			t.insert(n.End, " )")
		}
	})
}

// splitPython moves every other definition to a file of its own.
func splitPython(src string, rng *rand.Rand) (main, part string) {
	t, moved := parse(src, rng), 0
	for n := t.Root.First; n != nil; n = n.Next {
		if !n.IsFunction() && !n.Is(py.ClassDef) {
			if !n.Is(py.Expr) {
				part += t.Text(n) + "\n"
			}
		} else if moved++; moved%2 == 1 {
			from := t.lineStart(min(n.Pos, n.First.Pos))
			part += t.Source[from:n.End] + "\n"
			t.replace(from, n.End, "from .part import "+n.Text)
		}
	}
	return t.apply(t.Source), part
}
