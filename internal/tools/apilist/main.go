// Command apilist prints the module's exported API, one name to a line, so that
// a change to it shows in review. scripts/api runs it from the module's root.
package main

import (
	"fmt"
	"go/types"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	// One platform gives the same listing wherever it is made.
	env := append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0")
	pkgs, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Env: env}, "./...")
	if err != nil || packages.PrintErrors(pkgs) > 0 {
		log.Fatal("the module does not load: ", err)
	}
	slices.SortFunc(pkgs, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	fmt.Println("# The exported API. `scripts/api record` writes this file. Names include methods.")
	var names, fields int
	for _, p := range pkgs {
		if p.Name == "main" || strings.Contains(p.PkgPath, "/internal/") {
			continue
		}
		l := list(p.Types)
		fmt.Printf("\npackage %s: %d names, %d fields\n%s", p.PkgPath, l.names, l.fields, l.text)
		names, fields = names+l.names, fields+l.fields
	}
	fmt.Printf("\ntotal: %d names, %d fields\n", names, fields)
}

// A listing is the API of one package.
type listing struct {
	text          string
	names, fields int
}

func (l *listing) add(count *int, format string, args ...any) {
	*count++
	l.text += "\t" + fmt.Sprintf(format, args...) + "\n"
}

func list(p *types.Package) (l listing) {
	qualify := func(other *types.Package) string {
		if other == p {
			return ""
		}
		return other.Name()
	}
	for _, name := range p.Scope().Names() {
		o := p.Scope().Lookup(name)
		if !o.Exported() {
			continue
		}
		if c, ok := o.(*types.Const); ok {
			l.add(&l.names, "%s = %s", types.ObjectString(c, qualify), c.Val())
		} else if t, ok := o.(*types.TypeName); ok && !t.IsAlias() {
			l.addType(t, qualify)
		} else {
			l.add(&l.names, "%s", types.ObjectString(o, qualify))
		}
	}
	return l
}

// addType lists a type with its exported fields and methods.
func (l *listing) addType(t *types.TypeName, qualify types.Qualifier) {
	if s, ok := t.Type().Underlying().(*types.Struct); ok {
		l.add(&l.names, "type %s struct", t.Name())
		for i := range s.NumFields() {
			if f := s.Field(i); f.Exported() {
				l.add(&l.fields, "field %s.%s %s", t.Name(), f.Name(), strings.TrimSpace(types.TypeString(f.Type(), qualify)+" "+s.Tag(i)))
			}
		}
	} else {
		l.add(&l.names, "%s", types.ObjectString(t, qualify))
	}
	for m := range types.NewMethodSet(types.NewPointer(t.Type())).Methods() {
		// A method that comes from an embedded field is listed with that field's type.
		if m.Obj().Exported() && len(m.Index()) == 1 {
			l.add(&l.names, "%s", types.ObjectString(m.Obj(), qualify))
		}
	}
}
