package manifest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"time"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/problem"
)

// packageRoot is the name of the top folder in every package. It is fixed, so that the
// package does not depend on what the bundle's folder is called.
const packageRoot = "bundle/"

// Pack writes the hashed files as a package: a gzip-compressed tar with no
// times, owners or modes of its own, so that equal trees give equal bytes.
//
// It writes nothing, and returns a [problem.List], if the validator could not
// unpack the result or would refuse one of its files by name or kind. A package
// becomes public, and such a file is often a secret, such as .env or a wallet.
func (t *Tree) Pack(w io.Writer) error {
	if w == nil {
		return errors.New("manifest: no writer")
	}
	packed, err := t.pack(true)
	if err == nil {
		_, err = packed.WriteTo(w)
	}
	return err
}

// CheckPackable returns the error that [Tree.Pack] would, at far less cost.
func (t *Tree) CheckPackable() error {
	size := 0
	for _, f := range t.orZero().files {
		size += len(f.Data) + len(f.Path)
	}
	// Files this small cannot pass the limit on the package's size, so only their headers matter.
	_, err := t.pack(size > maxCompressed/2)
	return err
}

func (t *Tree) pack(withData bool) (*bytes.Buffer, error) {
	if len(t.orZero().files) == 0 {
		return nil, errNoTree
	}
	list := append(t.faults(), t.refusedFiles()...)
	for _, f := range t.files {
		if fault := packedNameFault(packageRoot+f.Path, 1); fault != "" {
			list = append(list, problem.Errorf("archive_invalid", "%s", fault).At(f.Path, 0).WithFix("rename or remove it"))
		}
	}
	if len(list) > 0 {
		return nil, list.Sorted()
	}
	var packed bytes.Buffer
	if err := t.writeArchive(&packed, withData); err != nil {
		return nil, err
	}
	// Reading it back applies the limits on headers and on the compressed size.
	_, err := ReadPackage(bytes.NewReader(packed.Bytes()))
	return &packed, err
}

// refusedFiles returns a problem for each file, or folder of files, whose name or kind the validator refuses.
func (t *Tree) refusedFiles() (list problem.List) {
	l := loader{Tree: t}
	declared, patches := map[string]bool{}, true
	if doc := l.parseManifest(); doc != nil {
		rules := chooseRules(doc)
		m, _ := readManifest(&l.report, doc, rules)
		for _, op := range m.Ops {
			for _, name := range op.CUDASources {
				declared[path.Clean(name)] = true
			}
		}
		for _, p := range m.DepPatches {
			declared[path.Clean(p.Path)] = true
		}
		patches = rules.Reads("dep_patches")
	}
	for _, f := range t.files {
		if p, refused := publish.Name(f.Path); refused {
			list = append(list, p)
		} else if p, refused := publish.Kind(f.Path, patches); refused && !declared[f.Path] {
			list = append(list, p.At(f.Path, 0))
		}
	}
	return list
}

func (t *Tree) writeArchive(w io.Writer, withData bool) error {
	level := gzip.DefaultCompression
	if !withData {
		level = gzip.NoCompression // headers alone stay far below the limit on the package's size
	}
	zw, _ := gzip.NewWriterLevel(w, level) // both levels are valid
	tw := tar.NewWriter(zw)
	for _, name := range t.packedNames() {
		h := tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
		data, isFile := t.data[name[len(packageRoot):]]
		if !withData {
			data = ""
		}
		if isFile {
			h.Typeflag, h.Mode, h.Size = tar.TypeReg, 0o644, int64(len(data))
		}
		if err := tw.WriteHeader(&h); err != nil {
			return err
		}
		if _, err := io.WriteString(tw, data); err != nil {
			return err
		}
	}
	return cmp.Or(tw.Close(), zw.Close())
}

// packedNames lists the files, and each folder whose first file lies in a
// subfolder: unless the package names such a folder, the validator creates it
// with a mode that it then refuses. Folders count towards the limit on
// entries, so no others are listed, and none if they would pass it.
func (t *Tree) packedNames() []string {
	var files, all []string
	made := map[string]bool{}
	for _, f := range t.files {
		name := packageRoot + f.Path
		parent := ""
		for i := range len(name) {
			if dir := name[:i+1]; name[i] == '/' && !made[dir] {
				if parent != "" {
					all = append(all, parent)
				}
				parent, made[dir] = dir, true
			}
		}
		files, all = append(files, name), append(all, name)
	}
	if len(all) > maxEntries {
		return files
	}
	return all
}
