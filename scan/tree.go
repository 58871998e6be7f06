package scan

import (
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/internal/pytext"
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
			if p, refused = otherFile(e.Path, suffix); !refused {
				continue
			}
		}
		findings = append(findings, violation(p.At(e.Path, 0)))
	}
	return python, findings
}

// checkNames returns what stops the validator from publishing the files to its
// workers, less the files already refused. That step is no part of its scan, so these are warnings.
func checkNames(t *manifest.Tree, known []Finding) (findings []Finding) {
	places, list := placesOf(known), publish.Order(t)
	for _, f := range t.Files() {
		if p, refused := publish.Name(f.Path); refused && !places[place{path: f.Path}] {
			list = append(list, p)
		}
	}
	for _, p := range list {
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

// otherFile judges a file that is neither Python nor declared in the manifest.
func otherFile(file, suffix string) (p problem.Problem, refused bool) {
	dir, name := path.Split(file)
	switch suffix {
	case ".so", ".o", ".a", ".dylib", ".bin", ".pyc":
		return problem.Errorf("file-kind", "a binary file (%s) is not allowed in a bundle", suffix).
			WithFix("remove it; the validator builds everything from source"), true
	case ".cu", ".cuh":
		return problem.Errorf("file-kind", "this CUDA file is not declared in the manifest").
			WithFix("add it to an op's cuda_sources, or remove it"), true
	case ".patch", ".diff":
		return problem.Errorf("file-kind", "this patch is not declared in the manifest").
			WithFix("add a [[dep_patches]] table for it, or remove it"), true
	}
	if name == "manifest.toml" || name == "rebuild.json" || name == ".gitignore" ||
		strings.HasPrefix(name, "README") || strings.HasPrefix(name, "LICENSE") ||
		suffix == ".json" && slices.Contains(strings.Split(dir, "/"), "metadata") {
		return p, false
	}
	fix := "remove it; besides Python and declared files, a bundle may hold only README*, LICENSE*, rebuild.json and metadata/*.json"
	switch upper := strings.ToUpper(name); {
	case strings.HasPrefix(upper, "README"), strings.HasPrefix(upper, "LICEN"):
		fix = "start its name with README or LICENSE; letter case matters"
	case suffix == ".json":
		fix = "move it into a folder named metadata, or remove it"
	case suffix == ".h", suffix == ".hpp":
		fix = "give it the suffix .cuh and add it to an op's cuda_sources"
	case suffix != strings.ToLower(suffix):
		fix = "write its suffix in lower case, or remove it"
	}
	return problem.Errorf("file-kind", "this kind of file is not allowed in a bundle").WithFix("%s", fix), true
}
