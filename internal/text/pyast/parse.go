package pyast

import (
	"fmt"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"
)

// Parse reads src as ast.parse reads it after strict UTF-8 decoding: a coding
// line is ignored, and a byte order mark is refused. The error is an [*Error].
// The file shares no bytes with a slice.
func Parse[T string | []byte](src T) (*File, error) {
	if len(src) > maxSource {
		return nil, &Error{Line: 1, Column: 1, Message: fmt.Sprintf("file too large (the limit is %d bytes)", maxSource)}
	}
	f := &File{Source: normalizeLines(string(src))}
	if err := f.checkEncoding(); err != nil {
		return nil, err
	}
	p, failed := parse(f.Source, false)
	if failed != nil {
		return nil, f.errorAt(failed.pos, failed.message)
	}
	f.Root, f.Imports = p.root, p.imports
	if p.sawTypeComment {
		if again, failed := parse(f.Source, true); failed != nil {
			f.TypeCommentError = f.errorAt(failed.pos, "a '# type:' comment stands where the grammar has no place for one")
		} else {
			p = again
		}
	}
	for _, b := range p.beyond312 {
		f.Beyond312 = append(f.Beyond312, f.errorAt(b.pos, b.message))
	}
	return f, nil
}

func normalizeLines(s string) string {
	if strings.IndexByte(s, '\r') >= 0 {
		s = strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
	}
	if s != "" && s[len(s)-1] != '\n' {
		s += "\n"
	}
	return s
}

type parser struct {
	lexer
	tok     token // the current token, tokens[at]
	at      int
	prevEnd int32 // the end of the last token that has text

	slab      []Node
	used      int
	stack     int // see [maxStack]
	elifs     int
	lastExpr  token // the span of the last whole expression
	barry     bool  // "from __future__ import barry_as_FLUFL" swaps != for <>
	root      *Node
	imports   []*Node
	stringBuf []byte
}

var tokenBuffers = sync.Pool{New: func() any { return new([]token) }}

func parse(src string, typeComments bool) (*parser, *failure) {
	buffer := tokenBuffers.Get().(*[]token)
	defer tokenBuffers.Put(buffer)
	if want := len(src)/6 + 8; cap(*buffer) < want {
		*buffer = make([]token, 0, want)
	}
	p := &parser{lexer: lexer{src: src, tokens: (*buffer)[:0], typeComments: typeComments}, stack: stackBase}
	p.run()
	*buffer, p.tok = p.tokens, p.tokens[0]
	if failed := catch(p.module); failed != nil {
		return nil, p.blame(failed)
	}
	return p, nil
}

// blame picks between the parser's failure and a later one of the lexer, as CPython does.
func (p *parser) blame(failed *failure) *failure {
	switch {
	case p.err == nil:
	case p.tok.kind == tError:
		return p.err
	case failed.final:
	case p.errOverrides:
		return p.err
	case len(p.brackets) > 0 && len(p.fstrings) == 0:
		open := p.brackets[len(p.brackets)-1]
		if open < p.tok.pos && strings.Contains(p.src[open:p.tok.pos], "\n") {
			return catch(p.unclosed)
		}
	}
	return failed
}

func (p *parser) module() {
	b := p.begin(Module, 0)
	for p.tok.kind != tEOF {
		p.statement(&b, Body)
	}
	p.root = p.finish(b)
	// A token adds at most one level, and a block at most three.
	if p.longestLine+p.elifs+3*maxIndents+8 > maxTreeDepth {
		checkDepth(p.root, maxTreeDepth)
	}
}

func (p *parser) next() {
	if p.tok.kind > tTypeComment {
		p.prevEnd = p.tok.end
	}
	p.at++
	p.tok = p.tokens[p.at]
}

func (p *parser) peek() tokenKind { return p.tokens[p.at+1].kind }

func (p *parser) text() string { return p.src[p.tok.pos:p.tok.end] }

func (p *parser) accept(kind tokenKind) bool {
	if p.tok.kind != kind {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(kind tokenKind, what string) {
	if p.tok.kind != kind {
		p.expected(what)
	}
	p.next()
}

// closing expects the bracket that ends a list of expressions.
func (p *parser) closing(kind tokenKind, what string) {
	if p.tok.kind != kind {
		if p.tok.kind.startsExpr() && p.tok.kind != tStar && p.lastExpr.end == p.prevEnd {
			p.failAt(p.lastExpr.pos, "invalid syntax: perhaps a comma is missing")
		}
		p.expected(what)
	}
	p.next()
}

func (p *parser) expected(what string) {
	var found string
	switch p.tok.kind {
	case tIndent:
		panic(&failure{p.tok.pos, "unexpected indent", true})
	case tDedent:
		found = "the end of the block"
	case tNewline:
		found = "the end of the line"
	case tEOF:
		found = "the end of the file"
	case tString, tFStart, tFMiddle:
		found = "a string"
	default:
		found = fmt.Sprintf("'%.40s'", p.text())
	}
	p.failAt(p.tok.pos, "invalid syntax: expected %s, found %s", what, found)
}

func (p *parser) failAt(pos int32, format string, args ...any) {
	panic(&failure{pos: pos, message: fmt.Sprintf(format, args...)})
}

// identifier consumes a name and returns it in NFKC form.
func (p *parser) identifier() string {
	if p.tok.kind != tName {
		p.expected("a name")
	}
	name := p.text()
	if p.sawWideName {
		if name = norm.NFKC.String(name); name == "None" || name == "True" || name == "False" {
			p.failAt(p.tok.pos, "an identifier cannot stand for the constant %s", name)
		}
	}
	p.next()
	return name
}

// node takes a node from the slab.
func (p *parser) node(kind Kind, pos int32) *Node {
	if p.used == len(p.slab) {
		p.newSlab()
	}
	n := &p.slab[p.used]
	p.used++
	n.Kind, n.Pos = kind, pos
	return n
}

func (p *parser) newSlab() {
	// Real code has a little over one node for every two tokens; the most is just under 32 KiB.
	p.slab, p.used = make([]Node, min((len(p.tokens)-p.at)/2+8, 680)), 0
}

// leaf makes a node of the current token and consumes it.
func (p *parser) leaf(kind Kind, op Op) *Node {
	n := p.node(kind, p.tok.pos)
	n.Op, n.End = op, p.tok.end
	p.next()
	return n
}

// named makes a node of the current identifier and consumes it.
func (p *parser) named(kind Kind) *Node {
	n := p.node(kind, p.tok.pos)
	n.End = p.tok.end
	n.Text = p.identifier()
	return n
}

// A builder appends children to a node.
type builder struct{ n, last *Node }

func (p *parser) begin(kind Kind, pos int32) builder { return builder{n: p.node(kind, pos)} }

// keyword begins a node at the current token and consumes that.
func (p *parser) keyword(kind Kind) builder {
	b := p.begin(kind, p.tok.pos)
	p.next()
	return b
}

func (b *builder) add(f Field, child *Node) {
	child.Field = f
	if b.last == nil {
		b.n.First = child
	} else {
		b.last.Next = child
	}
	b.last = child
}

func (p *parser) finish(b builder) *Node {
	b.n.End = p.prevEnd
	return b.n
}

// wrap makes a node whose one child is a Value that has just been parsed.
func (p *parser) wrap(kind Kind, pos int32, value *Node) *Node {
	n := p.node(kind, pos)
	value.Field, n.First, n.End = Value, value, p.prevEnd
	return n
}

// pair makes a node of two children that have just been parsed.
func (p *parser) pair(kind Kind, pos int32, f1 Field, c1 *Node, f2 Field, c2 *Node) *Node {
	n := p.node(kind, pos)
	c1.Field, c1.Next, c2.Field = f1, c2, f2
	n.First, n.End = c1, p.prevEnd
	return n
}
