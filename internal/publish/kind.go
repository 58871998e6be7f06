package publish

import (
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/problem"
)

// KindCode is the code of a kind of file that the validator's scan refuses.
const KindCode = "file-kind"

// Kind judges a file that the manifest does not declare. The problem has no
// place. If patches is false, the rules have no way to declare a patch.
func Kind(file string, patches bool) (p problem.Problem, refused bool) {
	dir, name := path.Split(file)
	suffix := pytext.Suffix(file)
	switch suffix {
	case ".py":
		return p, false
	case ".so", ".o", ".a", ".dylib", ".bin", ".pyc":
		return problem.Errorf(KindCode, "a binary file (%s) is not allowed in a bundle", suffix).
			WithFix("remove it; the validator builds everything from source"), true
	case ".cu", ".cuh":
		return problem.Errorf(KindCode, "this CUDA file is not declared in the manifest").
			WithFix("add it to an op's cuda_sources, or remove it"), true
	case ".patch", ".diff":
		if !patches {
			return problem.Errorf(KindCode, "these rules allow no patches").WithFix("remove it, and put the changed code in the bundle's own sources"), true
		}
		return problem.Errorf(KindCode, "this patch is not declared in the manifest").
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
	return problem.Errorf(KindCode, "this kind of file is not allowed in a bundle").WithFix("%s", fix), true
}
