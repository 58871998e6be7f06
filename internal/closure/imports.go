package closure

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// MaxPath is longer than any path in a package, so a longer name need not be looked up.
const MaxPath = 4096

// Module returns the bundle's file for a dotted module name. A name that
// starts with dots is relative to the file from.
func Module(t *manifest.Tree, from, dotted string) (file string, ok bool) {
	stem, ok := stemOf(from, dotted)
	if !ok {
		return "", false
	}
	return moduleFile(t, stem)
}

// Imports returns the bundle's files that an import statement in a file names.
func Imports(t *manifest.Tree, from string, stmt *pyast.Node) []string {
	var files []string
	add := func(stem string) {
		if file, ok := moduleFile(t, stem); ok {
			files = append(files, file)
		}
	}
	base := ""
	if stmt.Is(pyast.ImportFrom) {
		var ok bool
		if base, ok = stemOf(from, stmt.Text); !ok {
			return nil
		}
		if len(base) > MaxPath {
			return nil
		}
		add(base)
	}
	for alias := range stmt.Children(pyast.Items) {
		add(path.Join(base, slashed(alias.Text)))
	}
	return files
}

func slashed(dotted string) string { return strings.ReplaceAll(dotted, ".", "/") }

// stemOf returns a module's path without suffix, "" for the bundle's root. It
// reports false if a relative name climbs above the root.
func stemOf(from, dotted string) (string, bool) {
	name := strings.TrimLeft(dotted, ".")
	if name == dotted {
		return slashed(name), true
	}
	for range len(dotted) - len(name) {
		if from == "" {
			return "", false
		}
		from = from[:max(strings.LastIndexByte(from, '/'), 0)]
	}
	return path.Join(from, slashed(name)), true
}

func moduleFile(t *manifest.Tree, stem string) (string, bool) {
	for _, file := range [...]string{stem + "/__init__.py", stem + ".py"} {
		if e, _ := t.Lookup(file); e.Kind == manifest.Hashed && stem != "" {
			return e.Path, true // the tree's copy of the name, which all imports share
		}
	}
	return "", false
}

func isFolder(t *manifest.Tree, stem string) bool {
	e, _ := t.Lookup(stem)
	return e.Kind == manifest.Folder
}

// claims reports whether a name means a module or a folder of the bundle.
func claims(t *manifest.Tree, stem string) bool {
	_, ok := moduleFile(t, stem)
	return ok || isFolder(t, stem)
}

func (m *member) checkImport(stmt *pyast.Node) {
	m.needs = append(m.needs, Imports(m.tree, m.path, stmt)...)
	if stmt.Is(pyast.ImportFrom) {
		m.checkFrom(stmt)
		return
	}
	for alias := range stmt.Children(pyast.Items) {
		stem := slashed(alias.Text)
		_, local := moduleFile(m.tree, stem)
		switch {
		case m.clashesWithNative(stmt, stem, local, true), local:
		case isFolder(m.tree, stem):
			m.report(&m.other, stmt, problem.Errorf(Code, "%s is a folder of the bundle with no __init__.py, so it cannot be imported", alias.Text).
				WithFix("import a module in it, or add %s/__init__.py; if you mean an installed package, rename the folder", stem))
		default:
			m.checkExternal(stmt, stem)
		}
	}
}

func (m *member) checkFrom(stmt *pyast.Node) {
	base, ok := stemOf(m.path, stmt.Text)
	if !ok {
		m.report(&m.other, stmt, problem.Errorf(Code, "the relative import climbs above the bundle's root").WithFix("use fewer dots; one dot is the file's own folder"))
		return
	}
	relative := stmt.Level() > 0
	_, local := moduleFile(m.tree, base)
	if m.clashesWithNative(stmt, base, local, !relative) || local {
		return
	}
	var missing []string
	for alias := range stmt.Children(pyast.Items) {
		if len(base) > MaxPath {
			missing = append(missing, alias.Text)
		} else if _, ok := moduleFile(m.tree, path.Join(base, alias.Text)); !ok {
			missing = append(missing, alias.Text)
		}
	}
	switch {
	case len(missing) == 0:
	case base == "" || isFolder(m.tree, base):
		p := problem.Errorf(Code, "the bundle has no module %s", path.Join(base, missing[0])+".py").
			WithFix("from a folder with no __init__.py, and from the root, only modules can be imported; to mean an installed package, rename the folder")
		if slices.ContainsFunc(missing, func(name string) bool { return m.native[name] != "" }) {
			p.Fix = `import a native module by its bare name, as in "import fast" for fast.cu`
		}
		m.report(&m.other, stmt, p)
	case relative:
		m.report(&m.other, stmt, problem.Errorf(Code, "the bundle has no module %s.py", base).WithFix("add the file, or correct the import; letter case matters"))
	default:
		m.checkExternal(stmt, base)
	}
}

// clashesWithNative reports an import that mixes a .cu file's module with Python ones.
func (m *member) clashesWithNative(stmt *pyast.Node, stem string, local, absolute bool) bool {
	top, _, nested := strings.Cut(stem, "/")
	switch unit := m.native[top]; {
	case unit != "" && nested && absolute:
		m.report(&m.other, stmt, problem.Errorf(Code, "%s is the native module built from %s, and has no modules below it", top, unit).
			WithFix("import %s itself, or give the .cu file another name", top))
	case unit != "" && !nested && local:
		m.report(&m.other, stmt, problem.Errorf(Code, "%s names both a Python module and the native module built from %s", top, unit).WithFix("rename one of the two files"))
	default:
		return false
	}
	return true
}

// checkExternal looks at an absolute import that names no file of the bundle.
func (m *member) checkExternal(stmt *pyast.Node, stem string) {
	top, _, _ := strings.Cut(stem, "/")
	if claims(m.tree, top) {
		m.report(&m.other, stmt, problem.Errorf(Code, "%s is the bundle's own, and the bundle has no module %s.py", top, stem).
			WithFix("add the file or correct the import; if you mean an installed package, rename the bundle's %s", top))
		return
	}
	// A file named after the library that it wraps, such as kernels/triton.py, means to import that library.
	sibling, ok := moduleFile(m.tree, path.Join(path.Dir(m.path), stem))
	if ok && sibling != m.path && m.native[top] == "" && !slices.Contains(libraries, top) {
		m.report(&m.slips, stmt, problem.Warnf("import_unresolved", "this import does not find %s: the validator counts module names from the bundle's root", sibling).
			WithFix("import it as %s", strings.ReplaceAll(path.Join(path.Dir(m.path), stem), "/", ".")))
	}
}

var libraries = []string{"cuda", "cutlass", "flashinfer", "math", "numpy", "sglang", "torch", "triton", "types", "typing"}

// Uses reports whether some Python file of the bundle has a line that imports a library.
func Uses(b *manifest.Bundle, module string) bool {
	if b == nil || b.Tree == nil {
		return false
	}
	line := regexp.MustCompile(`\bfrom[\s\\]+` + module + `\b|\bimport[\s\\]+([\w.]+([\s\\]+as[\s\\]+\w+)?[\s\\]*,[\s\\]*)*` + module + `\b`)
	return slices.ContainsFunc(b.Files(), func(f manifest.File) bool {
		return strings.HasSuffix(f.Path, ".py") && strings.Contains(f.Data, module) && line.MatchString(f.Data)
	})
}
