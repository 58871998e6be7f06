package pyast

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

// CompileError returns a reason why Python, having parsed the file, could not
// import it, or nil. A coding line that would change the text is one.
func (f *File) CompileError() *Error {
	if err := f.checkCodingLine(); err != nil {
		return err
	}
	c := checker{postponed: postponesAnnotations(f.Root), unit: &unit{node: f.Root}}
	failed := catch(func() {
		c.futures(f)
		if fault := f.Names().fault; fault != nil {
			panic(fault)
		}
		c.docstring(f.Root.First)
		c.children(f.Root)
	})
	if failed == nil {
		return nil
	}
	return f.errorAt(failed.pos, failed.message)
}

// leadingFutures returns the __future__ imports that stand where they must.
func leadingFutures(module *Node) (futures []*Node) {
	stmt := module.First
	if stmt.Is(Expr) && stmt.First.IsStr() {
		stmt = stmt.Next
	}
	for ; stmt.Is(ImportFrom) && stmt.Text == "__future__"; stmt = stmt.Next {
		futures = append(futures, stmt)
	}
	return futures
}

func postponesAnnotations(module *Node) bool {
	for _, stmt := range leadingFutures(module) {
		for alias := range stmt.Children(Items) {
			if alias.Text == "annotations" {
				return true
			}
		}
	}
	return false
}

// A checker applies the rules of CPython's code generator.
type checker struct {
	*unit
	postponed bool
	// muted is set in an annotation for which no code is generated.
	muted bool
}

// A unit is a body that is compiled by itself: a module, definition, lambda or comprehension.
type unit struct {
	node        *Node
	blocks      []Kind // For for any loop, TryStar for the body of an except*, otherwise Try
	awaits      bool
	yields      bool
	returnValue *Node
	fullAt      *Node // where the last block that fits was opened
}

func (c *checker) refuse(n *Node, format string, args ...any) {
	if !c.muted {
		panic(&failure{pos: n.Pos, message: fmt.Sprintf(format, args...)})
	}
}

func (c *checker) futures(f *File) {
	leading := len(leadingFutures(f.Root))
	for i, stmt := range f.Imports {
		if stmt.Kind != ImportFrom || stmt.Text != "__future__" {
			continue
		}
		if i >= leading {
			c.refuse(stmt, "from __future__ imports must occur at the beginning of the file")
		}
		for alias := range stmt.Children(Items) {
			switch alias.Text {
			case "nested_scopes", "generators", "division", "absolute_import", "with_statement",
				"print_function", "unicode_literals", "barry_as_FLUFL", "generator_stop", "annotations":
			default:
				c.refuse(alias, "future feature %s is not defined", alias.Text)
			}
		}
	}
}

func (c *checker) children(n *Node) {
	for child := n.First; child != nil; child = child.Next {
		c.visit(child)
	}
}

func (c *checker) visitField(n *Node, f Field) {
	for child := range n.Children(f) {
		c.visit(child)
	}
}

func (c *checker) visit(n *Node) {
	switch n.Kind {
	case Name, Constant:
	case FunctionDef, AsyncFunctionDef, Lambda, ClassDef:
		c.definition(n)
	case ListComp, SetComp, DictComp, GeneratorExp:
		c.comprehension(n)
	case For, AsyncFor, While:
		c.loop(n)
	case With, AsyncWith:
		c.with(n)
	case Try, TryStar:
		c.try(n)
	case Match:
		c.match(n)
	case Return, Break, Continue:
		c.jump(n)
	case Yield, YieldFrom:
		c.yield(n)
	case Await:
		c.await(n, "'await'")
		c.children(n)
	case AnnAssign:
		c.visit(n.First)
		c.annotation(n.First.Next, c.postponed || c.node.IsFunction())
		c.visitField(n, Value)
	case AugAssign:
		c.children(n.First)
		c.visit(n.First.Next)
	case Attribute:
		if n.Op == Store && n.Text == "__debug__" {
			c.refuse(n, "cannot assign to __debug__")
		}
		c.visit(n.First)
	case Call:
		c.keywords(n)
		c.children(n)
	case Tuple, List:
		if n.Op == Store {
			c.unpacking(n)
		}
		c.children(n)
	case Starred:
		if n.Field != Elts && n.Field != Args && n.Field != Annotation && n.Field != Default {
			c.refuse(n, "a starred expression must be in a list, a tuple or a call")
		}
		c.children(n)
	default:
		c.children(n)
	}
}

func (c *checker) annotation(n *Node, unevaluated bool) {
	muted := c.muted
	c.muted = muted || unevaluated
	c.visit(n)
	c.muted = muted
}

func (c *checker) definition(n *Node) {
	c.keywords(n)
	for child := n.First; child.Field != Body; child = child.Next {
		switch child.Field {
		case Returns:
			c.annotation(child, c.postponed)
		case Params:
			for arg := child.First; arg != nil; arg = arg.Next {
				for part := arg.First; part != nil; part = part.Next {
					c.annotation(part, c.postponed && part.Field == Annotation)
				}
			}
		default:
			c.visit(child)
		}
	}
	outer := c.unit
	c.unit = &unit{node: n}
	c.docstring(n.Child(Body))
	c.visitField(n, Body)
	if n.Kind == AsyncFunctionDef && c.yields && c.returnValue != nil {
		c.refuse(c.returnValue, "'return' with value in async generator")
	}
	// A generator or coroutine spends one block on itself.
	if c.fullAt != nil && (c.yields || n.Kind == AsyncFunctionDef) {
		c.refuse(c.fullAt, "too many statically nested blocks (the limit is %d here)", maxBlocks-1)
	}
	c.unit = outer
}

func (c *checker) docstring(first *Node) {
	if first.Is(Expr) && first.First.IsStr() && !utf8.ValidString(first.First.Text) {
		c.refuse(first, "a docstring cannot hold a lone surrogate")
	}
}

func (c *checker) keywords(n *Node) {
	first := n.Child(Keywords)
	if first == nil {
		return
	}
	seen := map[string]bool{}
	for k := first; k.Is(Keyword); k = k.Next {
		if k.Text == "__debug__" {
			c.refuse(k, "cannot assign to __debug__")
		} else if k.Text != "" && seen[k.Text] {
			c.refuse(k, "keyword argument repeated: %s", k.Text)
		}
		seen[k.Text] = true
	}
}

// unpacking checks the starred parts of a target or a sequence pattern.
func (c *checker) unpacking(n *Node) {
	const maxBeforeStar = 255
	before, sawStar := 0, false
	for e := n.First; e != nil; e = e.Next {
		if before++; e.Kind != Starred && e.Kind != MatchStar {
			continue
		}
		if sawStar {
			c.refuse(n, "more than one starred target")
		} else if before-1 > maxBeforeStar && (e.Kind == Starred || e.Text != "") {
			c.refuse(n, "too many targets before a starred one (the limit is %d)", maxBeforeStar)
		}
		sawStar = true
	}
}

func (c *checker) comprehension(n *Node) {
	outer, first := c.unit, n.Child(Generators)
	c.visit(first.Child(Iter))
	inner := &unit{node: n}
	if c.unit = inner; n.Kind != GeneratorExp {
		// Its code is generated in line, as one more block inside those around it.
		c.blocks = slices.Clip(outer.blocks)
		c.open(n, Try)
	}
	for child := n.First; child != nil; child = child.Next {
		if child.Kind == Comprehension && child.Flag {
			c.awaits = true
			c.open(n, Try)
		}
		if child != first {
			c.visit(child)
		}
	}
	c.visit(first.First)
	c.visitField(first, Test)
	if n.Kind != GeneratorExp {
		outer.fullAt = cmp.Or(outer.fullAt, inner.fullAt)
	}
	if c.unit = outer; inner.awaits && n.Kind != GeneratorExp {
		c.await(n, "an asynchronous comprehension")
	}
}

func (c *checker) await(n *Node, what string) {
	switch c.node.Kind {
	case AsyncFunctionDef, ListComp, SetComp, DictComp, GeneratorExp:
		c.awaits = true
	default:
		c.refuse(n, "%s outside an async function", what)
	}
}

func (c *checker) yield(n *Node) {
	if c.node.Kind == Module || c.node.Kind == ClassDef {
		c.refuse(n, "'yield' outside function")
	} else if c.node.Kind == AsyncFunctionDef && n.Kind == YieldFrom {
		c.refuse(n, "'yield from' inside async function")
	}
	c.yields = true
	c.children(n)
}

func (c *checker) jump(n *Node) {
	if n.Kind == Return {
		if !c.node.IsFunction() {
			c.refuse(n, "'return' outside function")
		}
		if n.First != nil && c.returnValue == nil {
			c.returnValue = n
		}
		c.children(n)
	}
	for _, block := range slices.Backward(c.blocks) {
		if block == TryStar {
			c.refuse(n, "'break', 'continue' and 'return' cannot appear in an except* block")
		} else if block == For && n.Kind != Return {
			return
		}
	}
	if n.Kind != Return {
		c.refuse(n, "'break' or 'continue' outside a loop")
	}
}

func (c *checker) open(n *Node, block Kind) {
	if len(c.blocks) == maxBlocks {
		c.refuse(n, "too many statically nested blocks (the limit is %d)", maxBlocks)
	}
	if c.blocks = append(c.blocks, block); len(c.blocks) == maxBlocks {
		c.fullAt = n
	}
}

// within checks one field of n inside further blocks.
func (c *checker) within(n *Node, f Field, blocks ...Kind) {
	depth := len(c.blocks)
	for _, block := range blocks {
		c.open(n, block)
	}
	c.visitField(n, f)
	c.blocks = c.blocks[:depth]
}

func (c *checker) loop(n *Node) {
	if n.Kind == AsyncFor {
		c.await(n, "'async for'")
	}
	for head := n.First; head.Field != Body; head = head.Next {
		c.visit(head)
	}
	c.within(n, Body, For)
	c.visitField(n, OrElse)
}

func (c *checker) with(n *Node) {
	if n.Kind == AsyncWith {
		c.await(n, "'async with'")
	}
	depth := len(c.blocks)
	for item := range n.Children(Items) {
		c.visit(item)
		c.open(n, Try)
	}
	c.visitField(n, Body)
	c.blocks = c.blocks[:depth]
}

func (c *checker) try(n *Node) {
	depth := len(c.blocks)
	if n.Child(FinalBody) != nil {
		c.open(n, Try)
	}
	if n.Child(Handlers) != nil {
		c.within(n, Body, Try)
	} else {
		c.visitField(n, Body)
	}
	for h := range n.Children(Handlers) {
		if h.First.Field != Test && h.Next.Is(ExceptHandler) {
			c.refuse(h, "default 'except:' must be last")
		}
		c.visitField(h, Test)
		c.within(h, Body, n.Kind, Try)
	}
	c.visitField(n, OrElse)
	c.visitField(n, FinalBody)
	c.blocks = c.blocks[:depth]
}
