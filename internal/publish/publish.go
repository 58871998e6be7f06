// Package publish says which files the validator refuses, by their paths alone.
// Its scan allows only some kinds of file. Handing the files to its workers
// comes after payment, and has stricter rules on names than the package format.
//
//	p, refused := publish.Name("kernels/.env")
package publish

import (
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

// The codes of what the validator refuses only when it hands the files on.
const (
	NameCode  = "file-name"
	orderCode = "file-order"
)

const (
	maxDepth     = 32
	maxPathBytes = 1024

	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	digits  = "0123456789"
	marks   = "._-+=,@[] "
)

// Name returns the problem of a file's path, if the validator fails a bundle
// that holds it. It is placed at the file or folder to rename.
func Name(path string) (_ problem.Problem, refused bool) {
	at := func(path, why, fix string) (problem.Problem, bool) {
		return problem.Errorf(NameCode, "the validator fails a bundle with this name in it, after payment: %s", why).At(path, 0).WithFix("%s", fix), true
	}
	parts := strings.Split(path, "/")
	if len(parts) > maxDepth || len(path) > maxPathBytes {
		return at(path, "a path may have at most 32 parts and 1024 bytes", "shorten the path")
	}
	for i, name := range parts {
		if i == len(parts)-1 && privateModule(name) || startsWith(name, letters+digits) && only(name, letters+digits+marks) {
			continue
		}
		place := strings.Join(parts[:i+1], "/")
		switch {
		case name[0] == '.':
			return at(place, "no name may start with a dot", "remove it, or move it out of the bundle's folder")
		case name[0] == '_':
			return at(place, "only Python files such as _util.py and __init__.py may start with an underscore", "start the name with a letter")
		}
		return at(place, `a name starts with an ASCII letter or digit, and holds only those, spaces and ._-+=,@[]`, "rename it")
	}
	return problem.Problem{}, false
}

// privateModule reports whether name is like _a.py, __init__.py or _a.cpython-312.so.
func privateModule(name string) bool {
	bare := strings.TrimLeft(name, "_")
	pieces := strings.Split(bare, ".")
	suffix := pieces[len(pieces)-1]
	if n := len(name) - len(bare); n < 1 || n > 2 || len(pieces) < 2 || suffix != "py" && suffix != "so" {
		return false
	}
	for _, tag := range pieces[1:] {
		if !only(tag, letters+digits+"_+-") {
			return false
		}
	}
	return startsWith(bare, letters) && only(pieces[0], letters+digits+"_")
}

func startsWith(s, set string) bool { return s != "" && only(s[:1], set) }
func only(s, set string) bool       { return s != "" && strings.Trim(s, set) == "" }

// Order returns a problem for each name that keeps a bundle from being
// evaluated. The validator hashes the published copy in the order of whole
// paths, which puts "a.py" before "a/b.py"; the content hash has them the other
// way round. It takes the mismatch for a fault of its own, and holds the submission.
// The paths are in the order of the content hash.
func Order(paths []string) problem.List {
	var list problem.List
	for i := 1; i < len(paths); i++ {
		before, path := paths[i-1], paths[i]
		if before < path {
			continue
		}
		n := 0
		for before[n] == path[n] {
			n++
		}
		rest, _, _ := strings.Cut(path[n:], "/")
		list = append(list, problem.Errorf(orderCode, "the validator cannot evaluate a bundle that has this name beside the folder %s: it sorts the two differently when it checks the hash again, and holds the paid submission", before[:n]).
			At(path[:n]+rest, 0).WithFix("rename one of the two, so that the folder's name is not the start of the other"))
	}
	return list
}
