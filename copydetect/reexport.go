package copydetect

import (
	"path"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
)

// modules knows what the Python files of a bundle offer each other, by path
// without ".py" or "/__init__.py".
type modules map[string]*module

type module struct {
	path  string
	names map[string]string // to the dotted name that was imported, or "" if defined here
	stars []string          // each ends in a dot
}

// newModules takes a tree for each path, or nil.
func newModules(paths []string, trees []*pyast.File) modules {
	all := modules{}
	for i, f := range trees {
		if f == nil || len(trees) == 1 {
			continue
		}
		names, m := f.Names(), &module{path: paths[i], names: map[string]string{}}
		for _, b := range names.Module.Bindings {
			if imported := names.CandidatesOf(b); len(b.Defs) > 0 && len(imported) > 0 {
				m.names[b.Name] = imported[0]
			} else if len(b.Defs) > 0 {
				m.names[b.Name] = ""
			}
		}
		for _, n := range names.Stars {
			m.stars = append(m.stars, strings.TrimSuffix(n.Text, ".")+".")
		}
		if dir, name := path.Split(paths[i]); name == "__init__.py" {
			all[path.Clean(dir)] = m
		} else {
			all[strings.TrimSuffix(paths[i], ".py")] = m
		}
	}
	return all
}

// maxLookups bounds the search for one name, which may go round in circles.
const maxLookups = 64

// origin returns the resolver for the imports of one file.
func (all modules) origin(file string) flow.Origin {
	if len(all) < 2 {
		return nil
	}
	known := map[string]string{}
	return func(imported string) string {
		source, ok := known[imported]
		if !ok {
			left := maxLookups
			source = all.follow(file, imported, &left)
			known[imported] = source
		}
		return source
	}
}

// follow is a [flow.Origin] for a file.
func (all modules) follow(file, imported string, left *int) string {
	if *left--; *left < 0 {
		return ""
	}
	m, rest := all.find(file, imported)
	if m == nil {
		return ""
	}
	name, _, _ := strings.Cut(rest, ".")
	next, bound := m.names[name]
	switch {
	case bound && next == "":
		return "." + rest
	case bound:
		if source := all.follow(m.path, next+rest[len(name):], left); source != "" || strings.HasPrefix(next, ".") {
			return source
		}
		return next + rest[len(name):]
	}
	library := ""
	for _, star := range m.stars[:min(len(m.stars), maxLookups)] {
		if source := all.follow(m.path, star+rest, left); source != "" {
			return source
		}
		if own, _ := all.find(m.path, star+rest); own == nil && star[0] != '.' {
			library = star + rest
		}
	}
	return library
}

// find splits a dotted name into its longest prefix that is a module of the bundle, and the
// rest.
func (all modules) find(file, imported string) (*module, string) {
	dotted := strings.TrimLeft(imported, ".")
	dirs, least := []string{".", path.Dir(file)}, 1
	if level := len(imported) - len(dotted); level > 0 {
		dirs, least = []string{path.Join(file, strings.Repeat("../", level))}, 0
	}
	parts := strings.Split(dotted, ".")
	for _, dir := range dirs {
		for n := len(parts) - 1; n >= least; n-- {
			if m := all[path.Join(dir, path.Join(parts[:n]...))]; m != nil && (least == 0 || m.path != file) {
				return m, strings.Join(parts[n:], ".")
			}
		}
	}
	return nil, ""
}
