package doctest

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// A flow knows what is ever stored in each variable, field, parameter and result
// of the module, with no regard to order or conditions. Codes reach a problem
// through many small helpers, which no search of the text could follow.
type flow struct {
	pkgs     []*packages.Package
	stores   map[*types.Var][]value
	closures map[types.Object]*types.Signature
}

// A value is an expression, or one result of a call.
type value struct {
	info   *types.Info
	expr   ast.Expr
	result int
}

func traceConstants(pkgs []*packages.Package) *flow {
	f := &flow{pkgs, map[*types.Var][]value{}, map[types.Object]*types.Signature{}}
	for _, p := range pkgs {
		for _, file := range p.Syntax {
			f.visit(p.TypesInfo, file, nil)
		}
	}
	return f
}

// visit records the stores below root, which lies in a function with the given results.
func (f *flow) visit(info *types.Info, root ast.Node, results *types.Tuple) {
	store := func(obj types.Object, exprs []ast.Expr, i int) {
		v, ok := obj.(*types.Var)
		if !ok || len(exprs) == 0 {
			return
		}
		stored := value{info, exprs[0], i}
		if i < len(exprs) {
			stored = value{info, exprs[i], 0}
		}
		f.stores[v] = append(f.stores[v], stored)
		if lit, ok := stored.expr.(*ast.FuncLit); ok {
			f.closures[v] = info.TypeOf(lit).(*types.Signature)
		}
	}
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			if n.Body != nil {
				f.visit(info, n.Body, info.Defs[n.Name].Type().(*types.Signature).Results())
			}
			return false
		case *ast.FuncLit:
			f.visit(info, n.Body, info.TypeOf(n).(*types.Signature).Results())
			return false
		case *ast.AssignStmt:
			for i, left := range n.Lhs {
				store(named(info, left), n.Rhs, i)
			}
		case *ast.ValueSpec:
			for i, name := range n.Names {
				store(info.Defs[name], n.Values, i)
			}
		case *ast.ReturnStmt:
			for i := range results.Len() {
				store(results.At(i), n.Results, i)
			}
		case *ast.CallExpr:
			if sig := f.callee(info, n); sig != nil {
				for i := range min(sig.Params().Len(), len(n.Args)) {
					store(sig.Params().At(i), n.Args, i)
				}
			}
		case *ast.CompositeLit:
			if fields, ok := info.TypeOf(n).Underlying().(*types.Struct); ok {
				for i, element := range n.Elts {
					if pair, ok := element.(*ast.KeyValueExpr); ok {
						store(named(info, pair.Key), []ast.Expr{pair.Value}, 0)
					} else {
						store(fields.Field(i), n.Elts, i)
					}
				}
			}
		}
		return true
	})
}

func named(info *types.Info, e ast.Expr) types.Object {
	switch e := e.(type) {
	case *ast.Ident:
		return info.ObjectOf(e)
	case *ast.SelectorExpr:
		return info.ObjectOf(e.Sel)
	}
	return nil
}

func (f *flow) callee(info *types.Info, call *ast.CallExpr) *types.Signature {
	obj := typeutil.Callee(info, call)
	if fn, ok := obj.(*types.Func); ok {
		return fn.Signature()
	}
	return f.closures[obj]
}

// reaching returns the constant strings that can end up in a field of a struct.
func (f *flow) reaching(pkg, typeName, field string) map[string]bool {
	found := map[string]bool{}
	for _, p := range f.pkgs {
		if p.Name == pkg {
			obj, _, _ := types.LookupFieldOrMethod(p.Types.Scope().Lookup(typeName).Type(), false, p.Types, field)
			for _, s := range f.held(obj, map[*types.Var]bool{}) {
				found[s] = true
			}
		}
	}
	return found
}

func (f *flow) held(obj types.Object, seen map[*types.Var]bool) []string {
	v, ok := obj.(*types.Var)
	if !ok || seen[v] {
		return nil
	}
	seen[v] = true
	var list []string
	for _, stored := range f.stores[v] {
		list = append(list, f.eval(stored, seen)...)
	}
	return list
}

func (f *flow) eval(v value, seen map[*types.Var]bool) (list []string) {
	if c := v.info.Types[v.expr].Value; c != nil && c.Kind() == constant.String {
		return []string{constant.StringVal(c)}
	}
	part := func(e ast.Expr) []string { return f.eval(value{v.info, e, 0}, seen) }
	switch e := ast.Unparen(v.expr).(type) {
	case *ast.BinaryExpr:
		if e.Op == token.ADD {
			ends := part(e.Y)
			for _, start := range part(e.X) {
				for _, end := range ends {
					list = append(list, start+end)
				}
			}
		}
	case *ast.CallExpr:
		// Take a func(string) string for a conversion, or all its callers' values would mix.
		if fun := v.info.Types[e.Fun]; fun.IsType() || isFilter(fun.Type) {
			return part(e.Args[0])
		}
		if sig := f.callee(v.info, e); sig != nil {
			return f.held(sig.Results().At(v.result), seen)
		}
	default:
		return f.held(named(v.info, e), seen)
	}
	return list
}

func isFilter(t types.Type) bool {
	sig, ok := t.(*types.Signature)
	only := func(list *types.Tuple) bool { return list.Len() == 1 && list.At(0).Type() == types.Typ[types.String] }
	return ok && only(sig.Params()) && only(sig.Results())
}
