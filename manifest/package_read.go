package manifest

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/problem"
)

// ReadPackage takes a snapshot of a gzip-compressed tar, in memory and under
// the validator's rules and limits. If the top level holds one folder and
// nothing else, that folder is the bundle's root. A refusal is a
// [problem.List]; any other error is [ErrSealed] or r's own.
func ReadPackage(r io.Reader) (*Tree, error) {
	if r == nil {
		return nil, errors.New("manifest: no reader")
	}
	source := &compressedStream{r: r}
	in := bufio.NewReaderSize(source, 32<<10)
	if isSealed(in) {
		return nil, ErrSealed
	}
	u := unpacker{entries: map[string]Entry{}, listed: map[string]bool{}, filled: map[string]bool{}}
	err := checkMagic(in)
	if err == nil {
		err = u.read(&tarReader{r: &gzipStream{in: in}})
	}
	var list problem.List
	switch {
	case source.err != nil:
		return nil, source.err
	case errors.As(err, &list):
		return nil, list
	case err != nil:
		return nil, badPackage("", "the package is damaged or cut short (%v)", err)
	}
	return u.tree()
}

func badPackage(path, format string, args ...any) error {
	return problem.List{problem.Errorf("archive_invalid", format, args...).At(path, 0).
		WithFix("name the bundle's folder, or make the package from it with `cacheon pack`")}
}

func checkMagic(in *bufio.Reader) error {
	head, _ := in.Peek(512)
	switch s := string(head); {
	case strings.HasPrefix(s, "\x1f\x8b"):
		return nil
	case strings.HasPrefix(s, "PK\x03\x04"):
		return badPackage("", "the file is a zip archive, not a gzip-compressed tar")
	case len(s) == 512 && s[257:262] == "ustar":
		return badPackage("", "the file is a tar that is not compressed with gzip")
	}
	return badPackage("", "the file is neither a folder nor a gzip-compressed tar")
}

type unpacker struct {
	files   []File
	entries map[string]Entry
	listed  map[string]bool // names that have a header of their own
	filled  map[string]bool // folders with a file below them
	budget  budget
}

func (u *unpacker) read(tr *tarReader) error {
	for {
		h, err := tr.next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		name, kind := strings.TrimRight(h.name, "/"), Hashed
		switch h.kind {
		case tar.TypeReg, tar.TypeCont:
		case tar.TypeDir:
			kind = Folder
		default:
			return badPackage(name, "a package holds only files and folders, not links or devices")
		}
		if err := u.add(name, kind); err != nil {
			return err
		}
		if kind == Folder {
			continue
		}
		if err := u.budget.addBytes(name, h.size); err != nil {
			return err
		}
		data, err := readString(tr, h.size)
		if err != nil {
			return err
		}
		u.files = append(u.files, File{name, data})
	}
}

// add records an entry and the folders above it.
func (u *unpacker) add(name string, kind EntryKind) error {
	if err := u.budget.addEntry(); err != nil {
		return err
	}
	if strings.Count(name, "/") > maxPathDepth {
		return pathTooDeep()
	}
	if fault := packedNameFault(name, 1); fault != "" {
		return badPackage(name, "%s", fault)
	}
	if u.listed[name] {
		return badPackage(name, "the name is in the package twice")
	}
	u.listed[name] = true
	for at, k := name, kind; at != "."; at, k = path.Dir(at), Folder {
		e, known := u.entries[at]
		if known && e.Kind != k {
			return badPackage(at, "the name is both a file and a folder")
		} else if u.filled[at] {
			break
		}
		u.entries[at], u.filled[at] = Entry{Path: at, Kind: k}, kind == Hashed
	}
	if len(u.entries) > maxNames {
		return tooManyNames()
	}
	return nil
}

// packedNameFault says why the validator refuses a name in a package, if it does. The
// rules are looser for the one folder that may wrap the bundle's root.
func packedNameFault(name string, above int) string {
	switch {
	case name == "." || strings.HasPrefix(name, "./"):
		return `a name in a package may not start with "./", as those of "tar -C DIR ." do`
	case !isPlainPath(name):
		return `a name in a package may not be absolute, or have a backslash or an empty, "." or ".." component`
	case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "a name in a package may not have control characters"
	case len(name) >= maxPathLength:
		return "a name in a package must be shorter than 4096 bytes"
	}
	parts := strings.Split(name, "/")
	for i, part := range parts {
		switch {
		case strings.HasPrefix(part, "._") && i == len(parts)-1:
			return "a package may not hold ._* files, which the tar of macOS adds unless COPYFILE_DISABLE=1 is set"
		case inCache(part) || skippedName(part) && (i >= above || i == len(parts)-1):
			return "a package may not hold a file or folder named .git, __pycache__, *.pyc, *.pyo or ._*"
		case i >= above && !utf8.ValidString(part):
			return "a name in a package must be UTF-8"
		case len(part) > 255:
			return "a file or folder name in a package may have at most 255 bytes"
		}
	}
	return ""
}

func (u *unpacker) tree() (*Tree, error) {
	if len(u.files) == 0 {
		return nil, badPackage("", "the package holds no files")
	}
	root, _, nested := strings.Cut(u.files[0].Path, "/")
	empty := ""
	for name := range u.entries {
		if !u.filled[name] {
			empty = max(empty, name)
		}
		top, _, _ := strings.Cut(name, "/")
		nested = nested && top == root
	}
	if empty != "" {
		return nil, badPackage(empty, "a package may not hold a folder with no file in it")
	}
	if !nested {
		for _, f := range u.files {
			if fault := packedNameFault(f.Path, 0); fault != "" {
				return nil, badPackage(f.Path, "%s", fault)
			}
		}
		return newTree(u.files, u.entries), nil
	}
	entries := make(map[string]Entry, len(u.entries))
	for name, e := range u.entries {
		if name != root {
			e.Path = name[len(root)+1:]
			entries[e.Path] = e
		}
	}
	for i, f := range u.files {
		u.files[i].Path = f.Path[len(root)+1:]
	}
	return newTree(u.files, entries), nil
}
