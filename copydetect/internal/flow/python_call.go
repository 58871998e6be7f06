package flow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// An Origin follows an imported dotted name through the bundle's other files. It
// returns the name in a library, "." and the name of a function of the bundle's, or "".
type Origin func(imported string) string

// callExpr reads x.f(y) as f(x, y), so that a method and its function agree.
func (p *python) callExpr(n *pyast.Node) value {
	callee, name := n.First, ""
	var at site
	args := make([]value, 0, 8)
	p.mention(callee.Text)
	switch callee.Kind {
	case pyast.Attribute:
		receiver := p.expr(callee.First)
		if at.callee = callee.Text; !p.isOwn(callee.First) && !p.objects[receiver] {
			name = callee.Text
		}
		if at.receiver = !p.isConstant(receiver); at.receiver {
			args = append(args, receiver)
		} else if p.words[name] == unknown || strings.HasPrefix(p.names.Qualified(callee.First), ".") {
			if source := p.follow(callee); source != "" {
				name, at.callee = splitName(source)
			}
		}
	case pyast.Name:
		name, at.callee = splitName(p.sourceName(callee))
	case pyast.Subscript:
		p.mention(callee.First.Text)
		pyast.Walk(callee.First, func(e *pyast.Node) bool { p.use(e.Text); return true }) // a table of kernels
		args = append(args, p.expr(callee.First.Next))
	default:
		args = append(args, p.expr(callee))
	}
	for c := callee.Next; c != nil; c = c.Next {
		if keyword := keywordOf(c); keyword != "" && p.words[name] == unknown && at.callee != "" {
			at.keywords = append(append(at.keywords, make([]string, len(args)-len(at.keywords))...), keyword)
		}
		args = append(args, p.expr(c))
	}
	if name == "make_block_ptr" {
		orderBlockArguments(callee.Next, args)
	}
	if callee.Kind == pyast.Subscript {
		return p.launch(args)
	}
	if name == "size" && len(args) == 2 {
		return p.index(p.view("shape", args[0]), args[1])
	}
	if copying, inPlace := strings.CutSuffix(name, "_"); inPlace && p.words[copying] == pure && at.receiver {
		v := p.call(copying, args)
		if p.keep(v); callee.First.Is(pyast.Name) {
			p.bind(callee.First, v)
		}
		return v
	}
	v := p.invoke(cmp.Or(pythonSynonyms[name], name), at, args)
	if p.isOwn(callee) && p.names.Binding(callee).Defs[0].Node.Is(pyast.ClassDef) {
		p.objects[v] = true
	}
	return v
}

// orderBlockArguments puts the arguments of make_block_ptr after the first in the order of its
// parameters.
func orderBlockArguments(first *pyast.Node, args []value) {
	params := []string{"base", "shape", "strides", "offsets", "block_shape", "order"}
	if len(args) != len(params) || first == nil || first.Is(pyast.Keyword) && first.Text != params[0] {
		return
	}
	given := slices.Clone(args)
	for i, c := 0, first; c != nil; i, c = i+1, c.Next {
		if at := slices.Index(params, keywordOf(c)); at > 0 {
			args[at] = given[i]
		}
	}
}

// keywordOf returns an argument's keyword, "*" if it is unpacked, or "".
func keywordOf(arg *pyast.Node) string {
	switch {
	case arg.Is(pyast.Starred), arg.Is(pyast.Keyword) && arg.Text == "":
		return "*"
	case arg.Is(pyast.Keyword):
		return arg.Text
	}
	return ""
}

// isOwn reports whether n names a class of this file or a method's self.
func (p *python) isOwn(n *pyast.Node) bool {
	b := p.names.Binding(n)
	return b != nil && len(b.Defs) > 0 && p.get(b.ID) == 0 && (b.Defs[0].Node.Is(pyast.ClassDef) || b.Defs[0].Node.Is(pyast.Arg))
}

// sourceName returns what a function is called at its source, with a leading dot if that is in the bundle.
func (p *python) sourceName(n *pyast.Node) string {
	if source := p.follow(n); source != "" {
		return source
	}
	if b := p.names.Binding(n); b == nil || len(b.Defs) == 0 {
		return n.Text
	}
	if name := p.names.Qualified(n); name != "" {
		return name
	}
	return "." + n.Text
}

// follow returns the origin of a name that comes through another file of the bundle, or "".
func (p *python) follow(n *pyast.Node) string {
	if p.origin == nil {
		return ""
	}
	for _, imported := range p.names.Candidates(n) {
		if source := p.origin(imported); source != "" {
			return source
		}
	}
	return ""
}

// splitName returns the last word of a dotted name, and before it the same again unless it is the bundle's own.
func splitName(source string) (library, word string) {
	word = source[strings.LastIndexByte(source, '.')+1:]
	if strings.HasPrefix(source, ".") {
		return "", word
	}
	return word, word
}
