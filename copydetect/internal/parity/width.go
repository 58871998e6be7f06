package parity

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	py "github.com/cacheon-go/cacheon/internal/text/pyast"
)

// The functions here count the characters that Python's ast.unparse would print.

// Binding strengths, weakest first.
const (
	bindNamed = iota
	bindTuple
	bindYield
	bindTest
	bindOr
	bindAnd
	bindNot
	bindCompare
	bindBitOr
	bindBitXor
	bindBitAnd
	bindShift
	bindSum
	bindProduct
	bindFactor
	bindPower
	bindAwait
	bindAtom
)

var operators = [...]struct{ width, bind int }{
	py.Or: {2, bindOr}, py.And: {3, bindAnd}, py.Not: {4, bindNot},
	py.BitOr: {1, bindBitOr}, py.BitXor: {1, bindBitXor}, py.BitAnd: {1, bindBitAnd}, py.LShift: {2, bindShift}, py.RShift: {2, bindShift},
	py.Add: {1, bindSum}, py.Sub: {1, bindSum}, py.Mult: {1, bindProduct}, py.MatMult: {1, bindProduct}, py.Div: {1, bindProduct},
	py.Mod: {1, bindProduct}, py.FloorDiv: {2, bindProduct}, py.Pow: {2, bindPower},
	py.Invert: {1, bindFactor}, py.UAdd: {1, bindFactor}, py.USub: {1, bindFactor},
	py.Eq: {width: 2}, py.NotEq: {width: 2}, py.Lt: {width: 1}, py.LtE: {width: 2}, py.Gt: {width: 1}, py.GtE: {width: 2},
	py.Is: {width: 2}, py.IsNot: {width: 6}, py.In: {width: 2}, py.NotIn: {width: 6},
}

func chars(s string) int { return utf8.RuneCountInString(s) }

func when(b bool, n int) int {
	if b {
		return n
	}
	return 0
}

// led returns the width of n plus that of the text which introduces it, or 0 if n is absent.
func led(lead string, n *py.Node, bind int) int {
	if n == nil {
		return 0
	}
	return len(lead) + width(n, bind)
}

// listed is the width of n's children in the fields, with ", " between them.
func listed(n *py.Node, fields ...py.Field) int {
	w := 0
	for _, f := range fields {
		for c := range n.Children(f) {
			w += 2 + width(c, bindTest)
		}
	}
	return max(w-2, 0)
}

func enclosed(w int) int { return w + when(w > 0, 2) }

// suite is the width of a colon and the block in n's field.
func suite(n *py.Node, f py.Field, indent int) int {
	w, doc := 0, docstring(n)
	for c := range n.Children(f) {
		if c != doc {
			w += statementWidth(c, indent+1)
		}
	}
	return 1 + w + when(w == 0, 1+4*(indent+1)+len("pass"))
}

// statementWidth includes the line break before n, and the blank line before a definition.
func statementWidth(n *py.Node, indent int) int {
	line, value := 1+4*indent, n.Child(py.Value)
	clause := func(word string, f py.Field) int {
		if n.Child(f) == nil {
			return 0
		}
		return line + len(word) + suite(n, f, indent)
	}
	w := line + when(n.Is(py.AsyncFunctionDef) || n.Is(py.AsyncFor) || n.Is(py.AsyncWith), len("async "))
	for d := range n.Children(py.Decorators) {
		w += line + led("@", d, bindTest)
	}
	switch n.Kind {
	case py.FunctionDef, py.AsyncFunctionDef:
		return w + len("\ndef ()") + chars(n.Text) + enclosed(listed(n, py.TypeParams)) + width(n.Child(py.Params), bindTest) +
			led(" -> ", n.Child(py.Returns), bindTest) + suite(n, py.Body, indent)
	case py.ClassDef:
		return w + len("\nclass ") + chars(n.Text) + enclosed(listed(n, py.TypeParams)) + enclosed(listed(n, py.Args, py.Keywords)) + suite(n, py.Body, indent)
	case py.Return:
		return w + len("return") + led(" ", value, bindTest)
	case py.Delete:
		return w + len("del ") + listed(n, py.Target)
	case py.Assign, py.TypeAlias:
		for t := range n.Children(py.Target) {
			w += led(" = ", t, bindTuple)
		}
		return w + when(n.Is(py.TypeAlias), len("type ")) + enclosed(listed(n, py.TypeParams)) + width(value, bindTest)
	case py.AugAssign:
		return w + width(n.First, bindTest) + operators[n.Op].width + led(" = ", value, bindTest)
	case py.AnnAssign:
		return w + width(n.First, bindTest) + when(!n.Flag && n.First.Is(py.Name), 2) + led(": ", n.Child(py.Annotation), bindTest) + led(" = ", value, bindTest)
	case py.For, py.AsyncFor:
		return w + led("for ", n.First, bindTuple) + led(" in ", n.Child(py.Iter), bindTest) + suite(n, py.Body, indent) + clause("else", py.OrElse)
	case py.While:
		return w + led("while ", n.First, bindTest) + suite(n, py.Body, indent) + clause("else", py.OrElse)
	case py.If:
		w += led("if ", n.First, bindTest) + suite(n, py.Body, indent)
		if next := n.Child(py.OrElse); next.Is(py.If) && next.Next == nil {
			return w + len("el") + statementWidth(next, indent)
		}
		return w + clause("else", py.OrElse)
	case py.With, py.AsyncWith:
		return w + len("with ") + listed(n, py.Items) + suite(n, py.Body, indent)
	case py.Match:
		return w + led("match ", value, bindTest) + suite(n, py.Items, indent)
	case py.MatchCase:
		return w + led("case ", n.First, bindTest) + led(" if ", n.Child(py.Test), bindTest) + suite(n, py.Body, indent)
	case py.Try, py.TryStar:
		for h := range n.Children(py.Handlers) {
			w += line + len("except") + when(n.Is(py.TryStar), 1) + led(" ", h.Child(py.Test), bindTest) + when(h.Text != "", 4+chars(h.Text)) + suite(h, py.Body, indent)
		}
		return w + len("try") + suite(n, py.Body, indent) + clause("else", py.OrElse) + clause("finally", py.FinalBody)
	case py.Raise:
		return w + len("raise") + led(" ", value, bindTest) + led(" from ", n.Child(py.Cause), bindTest)
	case py.Assert:
		return w + led("assert ", n.First, bindTest) + led(", ", value, bindTest)
	case py.Import, py.ImportFrom:
		return w + importWidth(n) - 1 + listed(n, py.Items)
	case py.Global, py.Nonlocal:
		return w + len("global ") + when(n.Is(py.Nonlocal), 2) + listed(n, py.Items)
	case py.Expr:
		return w + width(value, bindYield)
	case py.Break:
		return w + len("break")
	case py.Continue:
		return w + len("continue")
	}
	return w + len("pass")
}

// importWidth is the width of a top-level import's line break and all before its names.
func importWidth(n *py.Node) int {
	return len("\nimport ") + when(n.Is(py.ImportFrom), len("from  ")+chars(n.Text))
}

// width is the width of an expression, or of a part of a statement, in a place that binds so strongly.
func width(n *py.Node, bind int) int {
	w, own := bare(n)
	return w + when(bind > own, 2)
}

// bare returns the width of n without brackets around it, and how strongly n binds.
func bare(n *py.Node) (w, bind int) {
	value := n.Child(py.Value)
	switch n.Kind {
	case py.BoolOp:
		op := operators[n.Op]
		for c, level := n.First, op.bind+1; c != nil; c, level = c.Next, min(level+1, bindAtom) {
			w += width(c, level) + when(c.Next != nil, op.width+2)
		}
		return w, op.bind
	case py.BinOp:
		op, power := operators[n.Op], when(n.Op == py.Pow, 1)
		return width(n.First, op.bind+power) + op.width + 2 + width(n.First.Next, op.bind+1-power), op.bind
	case py.UnaryOp:
		op := operators[n.Op]
		return op.width + width(value, op.bind), op.bind
	case py.Compare:
		for c := n.First; c != nil; c = c.Next {
			w += width(c, bindCompare+1)
		}
		return w, bindCompare
	case py.NamedExpr:
		return width(n.First, bindAtom) + led(" := ", value, bindAtom), bindNamed
	case py.Lambda:
		params := width(n.First, bindTest)
		return params + when(params > 0, 1) + led("lambda: ", n.Child(py.Body), bindTest), bindTest
	case py.IfExp:
		return width(n.First, bindOr) + led(" if ", n.Child(py.Test), bindOr) + led(" else ", n.Child(py.OrElse), bindTest), bindTest
	case py.Await:
		return led("await ", value, bindAtom), bindAwait
	case py.Yield, py.YieldFrom:
		return len("yield") + when(n.Is(py.YieldFrom), 5) + led(" ", value, bindAtom), bindYield
	case py.Tuple:
		if n.First != nil {
			return listed(n, py.Elts) + when(n.First.Next == nil, 1), bindTuple
		}
	}
	return atom(n, value), bindAtom
}

func atom(n, value *py.Node) (w int) {
	switch n.Kind {
	case py.Tuple, py.List, py.Set:
		return 2 + listed(n, py.Elts)
	case py.Dict:
		for c := n.First; c != nil; c = c.Next {
			if c.Field == py.Key {
				w, c = w+led(", ", c, bindTest)+led(": ", c.Next, bindTest), c.Next
			} else {
				w += led(", **", c, bindBitOr)
			}
		}
		return max(w, len("{}"))
	case py.ListComp, py.SetComp, py.GeneratorExp, py.DictComp:
		for c := range n.Children(py.Generators) {
			w += when(c.Flag, len(" async")) + led(" for ", c.First, bindTuple) + led(" in ", c.Child(py.Iter), bindOr)
			for test := range c.Children(py.Test) {
				w += led(" if ", test, bindOr)
			}
		}
		return w + 2 + listed(n, py.Key, py.Value)
	case py.Call:
		return width(n.First, bindAtom) + 2 + listed(n, py.Args, py.Keywords)
	case py.Keyword:
		return chars(n.Text) + when(n.Text == "", 1) + led("=", n.First, bindTest)
	case py.Attribute:
		return width(value, bindAtom) + when(value.Is(py.Constant) && value.Op == py.Int, 1) + 1 + chars(n.Text)
	case py.Subscript:
		index := n.Child(py.Index)
		return width(value, bindAtom) + 2 + width(index, bindTest-when(index.Is(py.Tuple), bindTest))
	case py.Starred:
		return led("*", value, bindBitOr)
	case py.Slice:
		return led("", n.Child(py.Lower), bindTest) + 1 + led("", n.Child(py.Upper), bindTest) + led(":", n.Child(py.Step), bindTest)
	case py.CmpOp:
		return operators[n.Op].width + 2
	case py.Constant, py.MatchSingleton:
		return constantWidth(n)
	case py.JoinedStr:
		return len("f''") + formatWidth(n)
	case py.Arguments:
		return listed(n, py.PosOnly, py.Args, py.VarArg, py.KwOnly, py.KwArg) + when(n.Child(py.PosOnly) != nil, len(", /")) +
			when(n.Child(py.KwOnly) != nil && n.Child(py.VarArg) == nil, len("*, "))
	case py.Arg, py.TypeVar:
		return when(n.Field == py.VarArg, 1) + when(n.Field == py.KwArg, 2) + chars(n.Text) +
			led(": ", n.Child(py.Annotation), bindTest) + led("=", n.Child(py.Default), bindTest)
	case py.Alias, py.WithItem:
		return chars(n.Text) + led("", value, bindTest) + led(" as ", n.Child(py.Target), bindTest)
	case py.MatchValue:
		return width(value, bindTest)
	case py.MatchSequence, py.MatchMapping, py.MatchClass:
		return led("", n.Child(py.Func), bindAtom) + 2 + listed(n, py.Key, py.Pattern, py.Keywords) + when(n.Text != "", 4+chars(n.Text))
	case py.MatchOr:
		return listed(n, py.Pattern) + n.Count(py.Pattern) - 1
	case py.MatchAs, py.MatchStar:
		return when(n.Is(py.MatchStar), 1) + max(chars(n.Text), 1) + led(" as ", n.First, bindBitOr)
	}
	return chars(n.Text)
}

func formatWidth(n *py.Node) (w int) {
	if n == nil {
		return 0
	}
	for c := n.First; c != nil; c = c.Next {
		if c.Is(py.Constant) {
			w += textWidth(c.Text, false) + strings.Count(c.Text, "{") + strings.Count(c.Text, "}")
			continue
		}
		spec := c.Child(py.FormatSpec)
		w += led("{}", c.First, bindOr) + when(c.Text != "", 2) + when(spec != nil, 1) + formatWidth(spec)
	}
	return w
}

func constantWidth(n *py.Node) int {
	switch n.Op {
	case py.None, py.True:
		return 4
	case py.False:
		return 5
	case py.Ellipsis:
		return 3
	case py.Float, py.Complex:
		f, _ := strconv.ParseFloat(n.Text, 64)
		text := strconv.FormatFloat(f, 'e', -1, 64)
		if math.IsInf(f, 0) {
			text = "1e309"
		} else if f == 0 || 1e-4 <= f && f < 1e16 {
			text = strconv.FormatFloat(f, 'f', -1, 64)
			text += ".0"[:when(n.Op == py.Float && !strings.Contains(text, "."), 2)]
		}
		return len(text) + when(n.Op == py.Complex, 1)
	case py.Str, py.Bytes:
		return when(n.Flag || n.Op == py.Bytes, 1) + 2 + textWidth(n.Text, n.Op == py.Bytes) +
			when(strings.Contains(n.Text, `"`), strings.Count(n.Text, "'"))
	}
	return len(n.Text)
}

// textWidth is the width of text with Python's escapes, but for quotes.
func textWidth(text string, bytes bool) (w int) {
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if bytes {
			r, size = rune(text[0]), 1
		}
		switch text = text[size:]; {
		case strings.ContainsRune("\\\n\r\t", r):
			w += 2
		case unicode.IsPrint(r) && (!bytes || r < utf8.RuneSelf):
			w++
		default:
			w += len(`\xff`) + when(r > 0xff, 2) + when(r > 0xffff, 4)
		}
	}
	return w
}
