package pyast

import "strings"

func (r *resolver) mention(s *Scope, n *Node, name string, flags symbolFlags) *symbol {
	sym := s.symbol(s.mangle(name))
	if r.inTarget && s.kind == comprehensionScope {
		if flags |= isLoopVariable; sym.flags&isWalrusTarget != 0 {
			r.refuse(n.Pos, "comprehension inner loop cannot rebind assignment expression target '%s'", name)
		}
	}
	if sym.flags&flags&(isParameter|isTypeParameter) != 0 {
		r.refuse(n.Pos, "duplicate parameter '%s'", name)
	}
	sym.flags |= flags
	r.mentions = append(r.mentions, mention{n, sym})
	return sym
}

func (r *resolver) define(s *Scope, n *Node, name string, flags symbolFlags, value *Node) *symbol {
	if name == "__debug__" {
		r.refuse(n.Pos, "cannot assign to or delete __debug__")
	}
	r.defs = append(r.defs, Def{Node: n, Stmt: r.stmt, Value: value})
	return r.mention(s, n, name, flags)
}

func (r *resolver) children(n *Node) {
	for c := n.First; c != nil; c = c.Next {
		r.visit(c)
	}
}

func (r *resolver) visitField(n *Node, f Field) {
	for c := range n.Children(f) {
		r.visit(c)
	}
}

func (r *resolver) visit(n *Node) {
	if n.Kind.IsStmt() {
		outer := r.stmt
		r.stmt = n
		r.statement(n)
		r.stmt = outer
		return
	}
	switch n.Kind {
	case Name:
		if n.Op == Load {
			r.mention(r.scope, n, n.Text, isRead)
		} else {
			r.define(r.scope, n, n.Text, isAssigned, nil)
		}
	case NamedExpr:
		r.walrus(n)
	case Lambda:
		r.function(n)
	case ListComp, SetComp, DictComp, GeneratorExp:
		r.comprehension(n)
	case Yield, YieldFrom, Await:
		if r.scope.kind == typeScope {
			r.refuse(n.Pos, "'yield' and 'await' cannot be used in a type or a postponed annotation")
		} else if r.scope.kind == comprehensionScope && n.Kind != Await {
			r.refuse(n.Pos, "'yield' inside a comprehension")
		}
		r.children(n)
	case ExceptHandler, MatchAs, MatchStar, MatchMapping:
		if n.Text != "" {
			r.define(r.scope, n, n.Text, isAssigned, nil)
		}
		r.children(n)
	default:
		r.children(n)
	}
}

func (r *resolver) statement(n *Node) {
	switch n.Kind {
	case FunctionDef, AsyncFunctionDef:
		r.define(r.scope, n, n.Text, isAssigned, nil)
		r.visitField(n, Decorators)
		r.function(n)
	case ClassDef:
		r.class(n)
	case TypeAlias:
		outer := r.scope
		r.visit(n.First)
		r.typeParams(n)
		r.push(typeScope, n)
		r.visitField(n, Value)
		r.scope = outer
	case Assign:
		value := n.Child(Value)
		for c := n.First; c != value; c = c.Next {
			r.assign(c, value)
		}
		r.visit(value)
	case AnnAssign:
		r.annotatedAssign(n)
	case Import, ImportFrom:
		r.imports(n)
	case Global, Nonlocal:
		r.declaration(n)
	default:
		r.children(n)
	}
}

// assign pairs the names in target with the parts of value where the shapes agree.
func (r *resolver) assign(target, value *Node) {
	switch {
	case target.Kind == Name:
		r.define(r.scope, target, target.Text, isAssigned, value)
	case sameLength(target, value):
		for t, v := target.First, value.First; t != nil; t, v = t.Next, v.Next {
			r.assign(t, v)
		}
	default:
		r.visit(target)
	}
}

func sameLength(a, b *Node) bool {
	if a.Kind != Tuple && a.Kind != List || !b.Is(Tuple) && !b.Is(List) {
		return false
	}
	for a, b = a.First, b.First; a != nil && b != nil; a, b = a.Next, b.Next {
		if a.Kind == Starred || b.Kind == Starred {
			return false
		}
	}
	return a == nil && b == nil
}

func (r *resolver) annotatedAssign(n *Node) {
	target, value := n.First, n.Child(Value)
	switch {
	case n.Flag:
		sym := r.define(r.scope, target, target.Text, isAssigned|isAnnotated, value)
		if sym.flags&(isGlobal|isNonlocal) != 0 && r.scope != r.Module {
			r.refuse(n.Pos, "annotated name '%s' can't be global or nonlocal", target.Text)
		}
	case target.Kind == Name && value == nil:
		r.mention(r.scope, target, target.Text, 0)
	default:
		r.assign(target, value)
	}
	r.annotation(target.Next)
	r.visitField(n, Value)
}

func (r *resolver) annotation(n *Node) {
	if n == nil {
		return
	}
	outer := r.scope
	if r.postponed {
		r.push(typeScope, n)
	}
	r.visit(n)
	r.scope = outer
}

func (r *resolver) imports(n *Node) {
	for alias := n.First; alias != nil; alias = alias.Next {
		name := alias.AsName()
		if name == "" {
			name, _, _ = strings.Cut(alias.Text, ".")
		}
		if name != "*" {
			r.define(r.scope, alias, name, isImported, nil)
			continue
		}
		if r.Stars = append(r.Stars, n); r.scope != r.Module {
			r.refuse(alias.Pos, "import * only allowed at module level")
		}
	}
}

func (r *resolver) declaration(n *Node) {
	flag, word := isGlobal, "global"
	if n.Kind == Nonlocal {
		flag, word = isNonlocal, "nonlocal"
	}
	for id := n.First; id != nil; id = id.Next {
		sym := r.mention(r.scope, id, id.Text, flag)
		if sym.pos == 0 {
			sym.pos = id.Pos
		}
		if sym.flags&isParameter != 0 {
			r.refuse(n.Pos, "name '%s' is parameter and %s", id.Text, word)
		} else if sym.flags&(isRead|isAssigned) != 0 {
			r.refuse(n.Pos, "name '%s' is used or assigned before its %s declaration", id.Text, word)
		}
	}
}

// function visits a def or a lambda, but for a def's name and decorators.
func (r *resolver) function(n *Node) {
	outer, params := r.scope, n.Child(Params)
	for arg := params.First; arg != nil; arg = arg.Next {
		r.visitField(arg, Default)
	}
	r.typeParams(n)
	for arg := params.First; arg != nil; arg = arg.Next {
		r.annotation(arg.Child(Annotation))
	}
	if params.Next.Field == Returns {
		r.annotation(params.Next)
	}
	r.push(functionScope, n)
	for arg := params.First; arg != nil; arg = arg.Next {
		r.define(r.scope, arg, arg.Text, isParameter, nil)
	}
	r.visitField(n, Body)
	r.scope = outer
}

func (r *resolver) class(n *Node) {
	outer := r.scope
	r.define(outer, n, n.Text, isAssigned, nil)
	r.visitField(n, Decorators)
	r.typeParams(n)
	r.visitField(n, Args)
	r.visitField(n, Keywords)
	// A prefix this long already tells classes apart, and bounds the cost of mangling.
	name := strings.TrimLeft(n.Text, "_")
	r.push(classScope, n).class = name[:min(len(name), maxQualifiedName)]
	r.visitField(n, Body)
	r.scope = outer
}

// typeParams enters the scope of n's type parameters, if it has any.
func (r *resolver) typeParams(n *Node) {
	if n.Child(TypeParams) == nil {
		return
	}
	s, sawDefault := r.push(typeScope, n), false
	for param := range n.Children(TypeParams) {
		hasDefault := param.Child(Default) != nil
		if sawDefault && !hasDefault {
			r.refuse(param.Pos, "non-default type parameter '%s' follows default type parameter", param.Text)
		} else if param.Text == "__classdict__" {
			r.refuse(param.Pos, "reserved name '__classdict__' cannot be used for type parameter")
		}
		sawDefault = hasDefault
		r.define(s, param, param.Text, isTypeParameter, nil)
		r.children(param)
	}
}

func (r *resolver) comprehension(n *Node) {
	outer, first, inTarget := r.scope, n.Child(Generators), r.inTarget
	r.iterable(first.Child(Iter))
	r.push(comprehensionScope, n)
	for clause := first; clause != nil; clause = clause.Next {
		r.inTarget = true
		r.visit(clause.First)
		if r.inTarget = false; clause != first {
			r.iterable(clause.Child(Iter))
		}
		r.visitField(clause, Test)
	}
	for c := n.First; c != first; c = c.Next {
		r.visit(c)
	}
	r.scope, r.inTarget = outer, inTarget
}

func (r *resolver) iterable(n *Node) {
	r.scope.inIter++
	r.visit(n)
	r.scope.inIter--
}

// walrus binds the target in the nearest scope that is no comprehension.
func (r *resolver) walrus(n *Node) {
	target, s := n.First, r.scope
	switch {
	case s.kind == typeScope:
		r.refuse(n.Pos, "assignment expression cannot be used in a type or a postponed annotation")
	case s.inIter > 0:
		r.refuse(n.Pos, "assignment expression cannot be used in a comprehension iterable expression")
	}
	name := s.mangle(target.Text)
	if s.kind == comprehensionScope {
		sym := s.symbol(name)
		if sym.flags |= isWalrusTarget; r.inTarget || sym.flags&isLoopVariable != 0 {
			r.refuse(target.Pos, "assignment expression cannot rebind comprehension iteration variable '%s'", target.Text)
		}
		for ; s.kind == comprehensionScope || s.kind == typeScope && s.Node.Kind.IsExpr(); s = s.Parent {
			if sym := s.symbols[name]; sym != nil && sym.flags&isLoopVariable != 0 && sym.flags&isAssigned != 0 {
				r.refuse(target.Pos, "assignment expression cannot rebind comprehension iteration variable '%s'", target.Text)
			}
		}
		if s.kind == classScope || s.kind == typeScope {
			r.refuse(target.Pos, "assignment expression within a comprehension cannot be used in a class body or a type")
		}
	}
	r.visit(target.Next)
	r.define(s, target, target.Text, isAssigned, target.Next)
}
