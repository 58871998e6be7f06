package calibrate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A Mutant is a Python file with one small fault.
type Mutant struct {
	// Function is the innermost function around the fault.
	Function string
	// Kind is "off-by-one", "dropped-term", "swapped-argument", "wrong-operator"
	// or "wrong-constant".
	Kind string
	// Line is the faulty line or lines, on one line.
	Line   string
	Source string
}

func (m Mutant) String() string { return m.Function + ": " + m.Line }

// Mutants returns every fault that can be planted in the bodies of a file's
// functions, in an order that the seed decides.
func Mutants(source string, seed uint64) ([]Mutant, error) {
	f, err := pyast.Parse([]byte(source))
	if err != nil {
		return nil, err
	}
	p := planter{File: f, seen: map[string]bool{f.Source: true}}
	pyast.Walk(f.Root, func(def *pyast.Node) bool {
		if def.IsFunction() {
			p.function = def
			for stmt := range def.Children(pyast.Body) {
				pyast.Walk(stmt, p.visit)
			}
		}
		return !def.IsFunction()
	})
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(p.list), func(i, j int) { p.list[i], p.list[j] = p.list[j], p.list[i] })
	return p.list, nil
}

type planter struct {
	*pyast.File
	function *pyast.Node
	seen     map[string]bool
	list     []Mutant
}

// plant adds the mutant in which text stands in place of n.
func (p *planter) plant(kind string, n *pyast.Node, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	source := p.Source[:n.Pos] + text + p.Source[n.End:]
	if _, err := pyast.Parse([]byte(source)); err != nil || p.seen[source] {
		return
	}
	p.seen[source] = true
	rest, _, _ := strings.Cut(p.Source[n.End:], "\n")
	rest, _, _ = strings.Cut(rest, "  #")
	line := p.Source[strings.LastIndexByte(p.Source[:n.Pos], '\n')+1:n.Pos] + text + rest
	p.list = append(p.list, Mutant{p.function.Text, kind, strings.Join(strings.Fields(line), " "), source})
}

// operand returns the source of n, in brackets unless it binds tightly.
func (p *planter) operand(n *pyast.Node) string {
	if slices.Contains([]pyast.Kind{pyast.Name, pyast.Constant, pyast.Call, pyast.Attribute, pyast.Subscript}, n.Kind) {
		return p.Text(n)
	}
	return "(" + p.Text(n) + ")"
}

func (p *planter) visit(n *pyast.Node) bool {
	switch n.Kind {
	case pyast.Raise:
		return false
	case pyast.Keyword:
		return n.Text != "device" // every tensor has the same
	case pyast.Constant:
		p.constant(n)
	case pyast.BinOp:
		p.binary(n, n.Op, n.Child(pyast.Left), n.Child(pyast.Right))
	case pyast.Compare:
		if op, ok := wrongOperator[n.Child(pyast.Ops).Op]; ok && n.Count(pyast.Ops) == 1 {
			p.plant("off-by-one", n, "%s %s %s", p.operand(n.Child(pyast.Left)), op, p.operand(n.Child(pyast.Right)))
		}
	case pyast.UnaryOp:
		p.plant("wrong-operator", n, "%s", p.operand(n.Child(pyast.Value)))
	case pyast.If:
		// The dead condition stays, to tell a function's branches apart.
		test := n.Child(pyast.Test)
		p.plant("dropped-term", test, "True or (%s)", p.Text(test))
		p.plant("dropped-term", test, "False and (%s)", p.Text(test))
	case pyast.AugAssign:
		p.plant("dropped-term", n, "%s = %s", p.Text(n.Child(pyast.Target)), p.Text(n.Child(pyast.Value)))
		p.plant("dropped-term", n, "pass")
	case pyast.Expr:
		if n.Child(pyast.Value).Is(pyast.Call) {
			p.plant("dropped-term", n, "pass")
		}
	case pyast.Slice:
		for _, end := range []*pyast.Node{n.Child(pyast.Lower), n.Child(pyast.Upper)} {
			p.nudge(end)
		}
	case pyast.Tuple:
		p.swap(slices.Collect(n.Children(pyast.Elts)))
	case pyast.Call:
		p.call(n)
	case pyast.Name:
		p.parameter(n)
	}
	return true
}

var wrongOperator = map[pyast.Op]string{
	pyast.Add: "-", pyast.Sub: "+", pyast.Mult: "+", pyast.Div: "*", pyast.FloorDiv: "%", pyast.Mod: "//", pyast.BitAnd: "|", pyast.BitOr: "&",
	pyast.Lt: "<=", pyast.LtE: "<", pyast.Gt: ">=", pyast.GtE: ">", pyast.Eq: ">=", pyast.NotEq: "==",
}

func (p *planter) binary(n *pyast.Node, op pyast.Op, left, right *pyast.Node) {
	p.plant("dropped-term", n, "%s", p.operand(left))
	p.plant("dropped-term", n, "%s", p.operand(right))
	if wrong, ok := wrongOperator[op]; ok {
		p.plant("wrong-operator", n, "(%s %s %s)", p.operand(left), wrong, p.operand(right))
	}
	if op == pyast.Sub || op == pyast.Div || op == pyast.FloorDiv {
		p.swap([]*pyast.Node{left, right})
	}
}

func (p *planter) constant(n *pyast.Node) {
	value, _ := strconv.ParseFloat(n.Text, 64)
	switch n.Op {
	case pyast.Int:
		p.plant("off-by-one", n, "%g", value+1)
		p.plant("off-by-one", n, "%g", value-1)
	case pyast.Float:
		p.plant("wrong-constant", n, "%g", value*2)
		p.plant("wrong-constant", n, "%g", value/2)
	case pyast.True:
		p.plant("wrong-constant", n, "False")
	}
}

func (p *planter) nudge(n *pyast.Node) {
	if n != nil && !n.Is(pyast.Constant) {
		p.plant("off-by-one", n, "(%s + 1)", p.Text(n))
		p.plant("off-by-one", n, "(%s - 1)", p.Text(n))
	}
}

// swap exchanges each pair of neighbours.
func (p *planter) swap(nodes []*pyast.Node) {
	for i := 1; i < len(nodes); i++ {
		if a, b := nodes[i-1], nodes[i]; !a.IsStr() {
			p.plant("swapped-argument", &pyast.Node{Pos: a.Pos, End: b.End}, "%s%s%s", p.Text(b), p.Source[a.End:b.Pos], p.Text(a))
		}
	}
}

func (p *planter) call(n *pyast.Node) {
	callee, args := n.Child(pyast.Func), slices.Collect(n.Children(pyast.Args))
	if !slices.Contains([]string{"transpose", "mul", "min", "max"}, callee.Text) { // these commute
		p.swap(args)
	}
	if callee.IsName("range") || callee.Text == "arange" {
		for _, arg := range args {
			p.nudge(arg)
		}
	}
	if slices.Contains([]string{"long", "int", "contiguous"}, callee.Text) { // these keep every value
		return
	}
	if receiver := callee.Child(pyast.Value); callee.Is(pyast.Attribute) && !receiver.IsName("torch") && !receiver.IsName("dist") {
		p.plant("dropped-term", n, "%s", p.operand(receiver))
	}
}

// parameter misreads an argument: a size or length by one, a scalar as the value
// that the validator always passes, and anything as its neighbour of the same type.
func (p *planter) parameter(n *pyast.Node) {
	params := slices.Collect(p.function.Child(pyast.Params).Children(pyast.Args))
	i := slices.IndexFunc(params, func(a *pyast.Node) bool { return a.Text == n.Text })
	if i < 0 || n.Op != pyast.Load || params[i].Child(pyast.Annotation) == nil {
		return
	}
	typeOf := func(a *pyast.Node) string {
		if note := a.Child(pyast.Annotation); note != nil {
			return p.Text(note)
		}
		return ""
	}
	if typeOf(params[i]) == "int" || strings.HasSuffix(n.Text, "_lens") {
		p.nudge(n)
	}
	if usual, ok := usualValue[n.Text]; ok {
		p.plant("wrong-constant", n, "%s", usual)
	}
	if i+1 < len(params) && typeOf(params[i+1]) == typeOf(params[i]) {
		p.plant("swapped-argument", n, "%s", params[i+1].Text)
	}
}

var usualValue = map[string]string{"eps": "1e-6", "sm_scale": "q.shape[-1] ** -0.5", "init_blocks": "0", "local_blocks": "1"}
