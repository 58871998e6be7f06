package pyast

// Names says what each name in a file refers to.
type Names struct {
	// Module is the file's outermost scope.
	Module *Scope
	// Bindings is indexed by [Binding.ID].
	Bindings []*Binding
	// Stars holds the "from m import *" statements.
	Stars []*Node

	room   int // bytes that long imported names may still take
	scopes map[*Node]*Scope
	fault  *failure // the first misuse of a name that stops compilation
}

// A Scope is a module, class, function, lambda or comprehension, or the
// hidden scope of type parameters.
type Scope struct {
	Node   *Node
	Parent *Scope
	// Bindings are those that live in this scope, in order of first mention.
	Bindings []*Binding

	kind     scopeKind
	class    string // the innermost class, which mangles private names
	symbols  map[string]*symbol
	order    []*symbol
	children []*Scope
	inIter   int // how many comprehension iterables enclose the place being read
}

// Lookup returns the binding of name that lives in s, or nil.
func (s *Scope) Lookup(name string) *Binding {
	if sym := s.symbols[name]; sym != nil && sym.binding.Scope == s {
		return sym.binding
	}
	return nil
}

// A Binding is one variable. A name that the file never binds, such as a
// builtin, has a binding in the module's scope with no Defs.
type Binding struct {
	ID    int
	Name  string
	Scope *Scope
	// Defs are the places that bind or delete the variable, in source order.
	Defs []Def
	// Reads counts the places that read it.
	Reads int

	imported importedNames
}

// A Def is one place that binds a variable.
type Def struct {
	// Node is a Name, Arg, Alias, definition, handler, pattern or type parameter.
	Node *Node
	// Stmt is the innermost statement around Node, or Node itself.
	Stmt *Node
	// Value is the expression that a plain assignment gives the name; otherwise nil.
	Value *Node
}

// Names resolves the file's names on first use.
func (f *File) Names() *Names {
	f.namesOnce.Do(func() { f.names = resolve(f) })
	return f.names
}

// Binding returns the variable that n reads or binds, or nil if it names none.
// Besides a Name, n may be the Node of any [Def], or an Ident in a global or nonlocal statement.
func (ns *Names) Binding(n *Node) *Binding {
	if n == nil || n.binding == 0 {
		return nil
	}
	return ns.Bindings[n.binding-1]
}

// Scope returns the scope that holds the body of a definition, lambda or comprehension.
func (ns *Names) Scope(n *Node) *Scope { return ns.scopes[n] }
