package scan

import (
	"path"
	"strings"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// checkTree applies the rules on kinds of file, and returns the Python files to read.
func checkTree(b *manifest.Bundle) (python []string, findings []Finding) {
	sources, declared := map[string]bool{}, map[string]bool{}
	for _, row := range b.Rows() {
		sources[row.Source] = true
		for _, name := range row.CUDASources {
			declared[name] = true
		}
	}
	for _, patch := range b.Manifest().DepPatches {
		declared[patch.Path] = true
	}
	for _, e := range b.Entries() {
		var p problem.Problem
		switch suffix := pytext.Suffix(e.Path); {
		case leftOutOfPackage(e), e.Kind == manifest.Folder, e.Kind == manifest.Special:
			continue
		case e.Kind == manifest.Symlink:
			p = problem.Errorf("symlink", "a symlink is not allowed in a bundle").
				WithFix("replace it with a copy of what it points to")
		case suffix == ".py":
			python = append(python, e.Path)
			continue
		case sources[e.Path]:
			p = problem.Errorf("file-kind", "an op's source must be a .py file").
				WithFix("name a Python file that defines the entry; CUDA files go in cuda_sources")
		case declared[e.Path]:
			continue
		default:
			var refused bool
			if p, refused = publish.Kind(e.Path, b.Rules().Reads("dep_patches")); !refused {
				continue
			}
		}
		findings = append(findings, violation(p.At(e.Path, 0)))
	}
	return python, findings
}

// checkNames warns of the file names that stop the validator from publishing the
// bundle to its workers, except for files that are already refused. Publishing comes
// after the validator's scan, so these do not change the verdict.
func checkNames(t *manifest.Tree, known []Finding) (findings []Finding) {
	var paths []string
	var list problem.List
	places := placesOf(known)
	for _, f := range t.Files() {
		paths = append(paths, f.Path)
		if p, refused := publish.Name(f.Path); refused && !places[place{path: f.Path}] {
			list = append(list, p)
		}
	}
	for _, p := range append(list, publish.Order(paths)...) {
		p.ValidatorRefuses = true
		findings = append(findings, warning(p))
	}
	return findings
}

// leftOutOfPackage reports whether an entry is one of those that tools leave
// behind and that never reach the validator.
func leftOutOfPackage(e manifest.Entry) bool {
	for name := range strings.SplitSeq(e.Path, "/") {
		if name == ".git" || name == "__pycache__" {
			return true
		}
	}
	return e.Kind == manifest.Skipped && strings.HasPrefix(path.Base(e.Path), "._")
}
