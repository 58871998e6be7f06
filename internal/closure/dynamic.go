package closure

import (
	"cmp"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/problem"
)

func isDynamicBuiltin(name string) bool {
	return name == "__import__" || name == "compile" || name == "eval" || name == "exec"
}

func isImporter(name string) bool { return name == "__import__" || name == "import_module" }

func isLoader(name string) bool {
	return name == "load_module" || name == "exec_module" || name == "spec_from_file_location"
}

// checkDynamic applies the validator's rules against loading code at run time. They
// match names by their spelling, so harmless code can break them too.
func (m *member) checkDynamic() {
	if e := m.file.TypeCommentError; e != nil {
		p := problem.Errorf(Code, `the validator reads a "# type:" comment as syntax, and the grammar has no place for this one`).
			At(m.path, e.Line).WithFix(`reword the comment so that it does not start with "type:"`)
		p.Column = e.Column
		m.dynamic = append(m.dynamic, p)
	}
	const static = "use a plain import statement"
	refuse := func(n *pyast.Node, what, fix string) {
		m.report(&m.dynamic, n, problem.Errorf(Code, "the validator refuses %s as dynamic code", what).WithFix("%s", fix))
	}
	var cute *cuteNames
	pyast.Walk(m.file.Root, func(n *pyast.Node) bool {
		switch n.Kind {
		case pyast.Name:
			if isDynamicBuiltin(n.Text) {
				refuse(n, "the name "+n.Text, "write the code out; a variable or function of your own needs another name")
			}
		case pyast.Alias:
			if isImporter(n.Text) || n.Text == "builtins" {
				refuse(n, "an import of "+n.Text, static)
			}
		case pyast.Constant:
			if n.IsStr() && isImporter(n.Text) {
				refuse(n, `the string "`+n.Text+`"`, "reword the string")
			}
		case pyast.Call:
			switch f := n.Child(pyast.Func); {
			case f.IsName("import_module"):
				refuse(n, "a call of import_module", static)
			case !f.Is(pyast.Attribute):
			case f.Text == "compile":
				if cute == nil {
					cute = findCuteNames(m)
				}
				if fix := cute.objection(n); fix != "" {
					refuse(n, "this call of .compile()", fix)
				}
			case f.Text == "eval":
				refuse(n, "any call of .eval()", "for a Torch module, call .train(False)")
			case isDynamicBuiltin(f.Text) || isImporter(f.Text) || isLoader(f.Text):
				refuse(n, "any call of ."+f.Text+"()", static+"; a method of your own needs another name")
			}
		}
		return true
	})
}

// A cuteNames holds the names that decide whether a call is the one permitted compile
// call, CuTe DSL's cute.compile(f, ...).
type cuteNames struct {
	imported map[string]bool // names that an import binds to cutlass.cute
	bindings map[string]int  // how often each name is bound, in any scope
	spoiler  string          // what in the file or bundle rules the exception out
}

func findCuteNames(m *member) *cuteNames {
	c := &cuteNames{imported: map[string]bool{}, bindings: map[string]int{}}
	if claims(m.tree, "cutlass") {
		c.spoiler = "the bundle has a module or folder named cutlass at its root"
	}
	sys := map[string]bool{}
	for _, stmt := range m.file.Imports {
		for alias := range stmt.Children(pyast.Items) {
			top, _, _ := strings.Cut(alias.Text, ".")
			name := cmp.Or(alias.AsName(), top)
			c.bindings[name]++
			switch from := stmt.Is(pyast.ImportFrom); {
			case alias.Text == "*":
				c.spoiler = "the file has an import of *"
			case !from && alias.Text == "sys":
				sys[name] = true
			case from && stmt.Text == "cutlass" && alias.Text == "cute", !from && alias.Text == "cutlass.cute" && alias.AsName() != "":
				c.imported[name] = true
			}
		}
	}
	pyast.Walk(m.file.Root, func(n *pyast.Node) bool {
		c.visit(n, sys)
		return n.Kind != pyast.Alias
	})
	return c
}

func (c *cuteNames) visit(n *pyast.Node, sys map[string]bool) {
	switch n.Kind {
	case pyast.Name:
		if n.Op != pyast.Load {
			c.bindings[n.Text]++
		}
	case pyast.FunctionDef, pyast.AsyncFunctionDef, pyast.ClassDef, pyast.Arg, pyast.ExceptHandler, pyast.Ident,
		pyast.MatchAs, pyast.MatchStar, pyast.MatchMapping, pyast.TypeVar, pyast.ParamSpec, pyast.TypeVarTuple:
		c.bindings[n.Text]++
	case pyast.Call:
		if f := n.Child(pyast.Func); f.Is(pyast.Name) {
			switch f.Text {
			case "setattr", "delattr", "globals", "vars", "locals":
				c.spoiler = "the file calls " + f.Text
			}
		}
	case pyast.Attribute:
		switch n.Text {
		case "__setattr__", "__delattr__", "__dict__", "__globals__", "__builtins__":
			c.spoiler = "the file uses ." + n.Text
		case "modules":
			if v := n.Child(pyast.Value); v.Is(pyast.Name) && sys[v.Text] {
				c.spoiler = "the file uses sys.modules"
			}
		}
	}
}

// objection says what to change for a call of .compile() to pass, or "" if it does.
func (c *cuteNames) objection(call *pyast.Node) string {
	receiver, first := call.Child(pyast.Func).Child(pyast.Value), call.Child(pyast.Args)
	literal := func(n *pyast.Node) bool { return n.Is(pyast.Constant) && (n.Op == pyast.Str || n.Op == pyast.Bytes) }
	switch {
	case receiver.IsName("re"):
		return "pass the pattern to re.match, re.search or re.sub, which cache it"
	case receiver.IsName("torch"):
		return "write @torch.compile as a bare decorator, with no brackets"
	case !receiver.Is(pyast.Name) || !c.imported[receiver.Text]:
		return `only CuTe DSL's is allowed, as cute.compile(f, ...) after "import cutlass.cute as cute"; a method of your own needs another name`
	case c.spoiler != "":
		return "cute.compile is allowed only where nothing could replace it, and " + c.spoiler
	case c.bindings[receiver.Text] != 1:
		return "bind the name " + receiver.Text + " once in the file, by its import, and in no other scope"
	case first == nil || first.Is(pyast.Starred) || literal(first):
		return "pass the function itself as the first positional argument"
	}
	for keyword := range call.Children(pyast.Keywords) {
		if literal(keyword.Child(pyast.Value)) {
			return "pass no string literal by keyword; put the string in a variable first"
		}
	}
	return ""
}
