package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"github.com/cacheon-go/cacheon/internal/outfile"
	"github.com/cacheon-go/cacheon/verify/compile"
)

// dumpMark begins each file of a dump, so that a later one may replace it.
const dumpMark = "// cacheon compile: "

// A codeDump is a folder for the PTX and SASS of an input.
type codeDump struct {
	folder, input string
	force         bool
}

func (d codeDump) file(name string) outfile.File {
	kind := outfile.Kind{Name: "code that cacheon wrote", Is: func(r io.Reader) bool {
		head, _ := io.ReadAll(io.LimitReader(r, int64(len(dumpMark))))
		return bytes.Equal(head, []byte(dumpMark))
	}}
	return outfile.File{Path: filepath.Join(d.folder, name), Kind: kind, Force: d.force, Inputs: []string{d.input}}
}

// check makes the folder, unless nothing could be written in it.
func (d codeDump) check() error {
	made := os.Mkdir(d.folder, 0o777)
	if made != nil && !errors.Is(made, fs.ErrExist) {
		return made
	}
	err := d.file("kernel.sass").Check()
	if err != nil && made == nil {
		os.Remove(d.folder)
	}
	return err
}

// write gives each Triton or CuTe configuration, and each CUDA file, a file of PTX and one of SASS.
func (d codeDump) write(r *compile.Report) error {
	written, count := map[*compile.Code]bool{}, map[string]int{}
	for _, k := range r.Kernels {
		if written[k.Code] {
			continue
		}
		name, about := path.Base(k.Path), k.Path
		if k.Compiler == "triton" || k.Compiler == "cute" {
			name, about = k.Name, k.Name+" "+k.Config
		}
		name = regexp.MustCompile(`\W`).ReplaceAllString(fmt.Sprintf("%.100s", name), "_")
		written[k.Code], count[name] = true, count[name]+1
		for suffix, text := range map[string]string{"ptx": k.Code.PTX, "sass": k.Code.SASS} {
			if text == "" {
				continue
			}
			err := d.file(fmt.Sprintf("%s.%d.%s", name, count[name], suffix)).Write(func(w io.Writer) error {
				_, err := fmt.Fprintf(w, "%s%q for %s\n%s", dumpMark, about, r.Architecture, text)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
