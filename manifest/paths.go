package manifest

import (
	"path"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/problem"
)

// maxLinks is how many symlinks one path may pass through, as on Linux.
const maxLinks = 40

// follow resolves ".", ".." and symlinks in a relative path. If the path leaves
// the tree or loops, it says so instead.
func (t *Tree) follow(name string) (resolved, fault string) {
	var done []string
	todo := strings.Split(name, "/")
	for links := 0; len(todo) > 0; {
		part := todo[0]
		todo = todo[1:]
		switch {
		case part == "" || part == ".":
		case part != "..":
			if done = append(done, part); len(done) > maxPathDepth {
				continue
			}
			if e := t.entries[strings.Join(done, "/")]; e.Kind == Symlink {
				if links++; links > maxLinks {
					return "", "runs into a symlink loop, or more than the limit of 40 symlinks"
				}
				if e.Link == "" || path.IsAbs(e.Link) {
					return "", "leaves the bundle through a symlink"
				}
				done, todo = done[:len(done)-1], append(strings.Split(e.Link, "/"), todo...)
			}
		case len(done) == 0:
			return "", "leaves the bundle"
		default:
			done = done[:len(done)-1]
		}
	}
	return strings.Join(done, "/"), ""
}

// maxPathLength is PATH_MAX on the validator's system.
const maxPathLength = 4096

// declared checks the path that the manifest gives at a key, cleans it in
// place, and returns the file's bytes if the tree has them. With suffixes, the
// file must have one of them and may not be a symlink.
func (l *loader) declared(name *string, at []string, suffixes ...string) (data string, ok bool) {
	written := *name
	if written == "" {
		return "", false // the schema has refused it, if it was required
	}
	fail := func(code, what, fix string) {
		l.add(problem.Errorf(code, "the path %.200q %s", written, what).In(l.doc.Place(at...)).WithFix("%s", fix))
	}
	const inside = "put the file in the bundle, and give its path from the folder of manifest.toml"
	if path.IsAbs(written) {
		fail("path_unsafe", "is absolute", inside)
		return "", false
	}
	if len(written) > maxPathLength {
		fail("file_missing", "is longer than the limit of 4096 bytes", inside)
		return "", false
	}
	clean := path.Clean(written)
	resolved, fault := l.follow(written)
	switch kind := l.entries[resolved].Kind; {
	case suffixes != nil && l.entries[clean].Kind == Symlink:
		fail("path_unsafe", "is a symlink", "replace it with a copy of the file")
	case fault != "":
		fail("path_unsafe", fault, inside)
	case kind == Folder || kind == Special || resolved == "":
		fail("file_missing", "is not a regular file", inside)
	case kind == "":
		fail("file_missing", "names no file in the bundle", l.missingFix(written, inside))
	case suffixes != nil && !slices.Contains(suffixes, pytext.Suffix(resolved)):
		fail("manifest_field", "must end in "+strings.Join(suffixes, " or "), "rename the file; letter case matters")
	default:
		*name = clean
		respell := func(p problem.Problem) {
			if clean == resolved { // they differ where a symlink is on the way
				p.Edit = l.doc.Replace(clean, at...)
			}
			l.add(p.In(l.doc.Place(at...)).WithFix("write %q", clean))
		}
		switch {
		case kind == Skipped:
			fail("path_not_canonical", "names a file that the hash and the package leave out", "move or rename the file")
		case strings.Contains(written, `\`):
			fail("path_not_canonical", "has a backslash", "rename the file")
		case written == "./"+clean:
			respell(tolerated("path_not_canonical", "the path %q starts with \"./\", which the validator refuses", written))
		case written != clean:
			respell(problem.Errorf("path_not_canonical", `the path %.200q has an empty, "." or ".." component`, written))
		}
		return l.File(resolved)
	}
	return "", false
}

// missingFix suggests the file that a path was meant to name, if there is one
// that differs only as paths typed on Windows or macOS do.
func (l *loader) missingFix(written, otherwise string) string {
	if l.byFoldedPath == nil {
		l.byFoldedPath = make(map[string]string, len(l.files))
		for _, f := range l.files {
			l.byFoldedPath[strings.ToLower(f.Path)] = f.Path
		}
	}
	meant, ok := l.byFoldedPath[strings.ToLower(path.Clean(strings.ReplaceAll(pytext.Trim(written), `\`, "/")))]
	if !ok {
		return otherwise
	}
	return "write \"" + meant + "\": paths take forward slashes, and letter case and spaces matter"
}
