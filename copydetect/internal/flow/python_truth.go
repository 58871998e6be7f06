package flow

import (
	"strconv"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// A truth says whether a condition is always true, always false, or unknown until the code
// runs.
type truth int8

const (
	never truth = iota - 1
	varies
	always
)

func truthOf(b bool) truth {
	if b {
		return always
	}
	return never
}

// truth evaluates the conditions that are used to hide dead code. A named number counts as
// unknown, since it may be a tuning setting.
func (p *python) truth(n *pyast.Node) truth {
	switch n.Kind {
	case pyast.Constant:
		return truthOf(n.Op != pyast.False && n.Op != pyast.None && !(n.Op == pyast.Int && n.Text == "0"))
	case pyast.Name:
		if b := p.names.Binding(n); b != nil && len(b.Defs) == 1 {
			if v := b.Defs[0].Value; v.Is(pyast.Constant) && (v.Op == pyast.False || v.Op == pyast.True) {
				return p.truth(v)
			}
		}
	case pyast.UnaryOp:
		if n.Op == pyast.Not {
			return -p.truth(n.First)
		}
	case pyast.BoolOp:
		t := p.truth(n.First)
		for c := n.First.Next; c != nil; c = c.Next {
			if n.Op == pyast.And {
				t = min(t, p.truth(c))
			} else {
				t = max(t, p.truth(c))
			}
		}
		return t
	case pyast.Compare:
		if op := n.First.Next; op.Next.Next == nil && n.First.Is(pyast.Constant) && op.Next.Is(pyast.Constant) {
			return compareLiterals(n.First.Text, pythonOperators[op.Op], op.Next.Text)
		}
	case pyast.List, pyast.Tuple:
		if n.First == nil {
			return never
		}
	case pyast.Call:
		if count := n.First.Next; n.First.IsName("range") && count.Is(pyast.Constant) && count.Next == nil {
			return p.truth(count)
		}
	}
	return varies
}

// compareLiterals decides a comparison of two decimal numbers.
func compareLiterals(left, op, right string) truth {
	a, errA := strconv.ParseFloat(left, 64)
	b, errB := strconv.ParseFloat(right, 64)
	if errA != nil || errB != nil {
		return varies
	}
	switch op {
	case "==", "!=":
		return truthOf(a == b == (op == "=="))
	case "<", ">=":
		return truthOf(a < b == (op == "<"))
	case ">", "<=":
		return truthOf(a > b == (op == ">"))
	}
	return varies
}
