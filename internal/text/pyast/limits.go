package pyast

import "fmt"

// CPython's limits, each the most that it accepts.
const (
	maxBrackets     = 200
	maxIndents      = 99
	maxFStrings     = 149
	maxFieldNesting = 3
	maxIntDigits    = 4300
	maxBlocks       = 21 // loops, with items and try blocks in one function
	// maxTreeDepth is a little under where building the ast module's objects
	// overflows, since the exact point depends on the caller's own stack.
	maxTreeDepth = 9900
	// maxStack is the depth of CPython's parser, in grammar rules.
	maxStack = 6000
)

// MaxTokens bounds the memory of one tree. It is about 5 MB of ordinary code.
const MaxTokens = 1_000_000

// CountTokens returns the tokens in src up to its first fault, or a number above
// [MaxTokens]. It builds no tree.
func CountTokens(src string) int {
	buffer := tokenBuffers.Get().(*[]token)
	defer tokenBuffers.Put(buffer)
	l := lexer{src: normalizeLines(src), tokens: (*buffer)[:0]}
	l.run()
	*buffer = l.tokens
	return len(l.tokens)
}

// maxSource keeps offsets within 32 bits.
const maxSource = 1 << 30

// How many of CPython's grammar rules each kind of nesting enters. Where that
// depends on context these are the most, so what we accept it accepts too.
const (
	stackBase     = 40 // from the file down to the first atom of a statement
	stackBlock    = 8
	stackChain    = 1 // a unary operator, "not", "else" or "elif"
	stackPower    = 2
	stackLambda   = 2
	stackDefault  = 6 // the default of a lambda's parameter
	stackBoolOp   = 2
	stackCompare  = 3
	stackBracket  = 28
	stackElement  = 1 // an element after the first, or a starred one
	stackClause   = 2 // a clause of a comprehension, or "yield"
	stackFString  = 30
	stackField    = 4
	stackTrailer  = 24
	stackArgument = 5 // any argument or index but a first plain one
)

func (p *parser) enter(rules int) {
	if p.stack += rules; p.stack > maxStack {
		p.tooComplex()
	}
}

func (p *parser) tooComplex() {
	panic(&failure{p.tok.pos, fmt.Sprintf("too deeply nested for Python's parser (the limit is %d grammar rules)", maxStack), true})
}

// checkDepth refuses the trees that long chains such as a+b+c+... make too deep.
func checkDepth(n *Node, room int) {
	if room == 0 {
		panic(&failure{n.Pos, fmt.Sprintf("expression too deep for Python (the limit is %d levels)", maxTreeDepth), true})
	}
	for c := n.First; c != nil; c = c.Next {
		checkDepth(c, room-1)
	}
}
