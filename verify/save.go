package verify

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/outfile"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// save writes the row's first failing call to the folder that the options name.
func (a *attempt) save(c *boundCall) {
	if a.opts.SaveDir == "" || a.saved {
		return
	}
	a.saved = true
	file := tensor.File{Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{
		"format_version": "1", "slot": a.row.Slot, "variant": a.row.Variant, "case": a.result.Name,
		"seed": strconv.FormatInt(a.opts.Seed, 10), "shape": c.Shape.String(),
	}}
	for name, value := range c.Scalars {
		file.Metadata[name] = fmt.Sprint(value)
	}
	for r, rank := range c.ranks {
		prefix := ""
		if len(c.ranks) > 1 {
			prefix = fmt.Sprintf("rank%d.", r)
		}
		for _, p := range rank.inputs {
			file.Tensors[prefix+p.name] = p.original(r)
			if p.input.Lead > 0 {
				file.Metadata[p.name+".first_row"] = strconv.Itoa(p.input.Lead)
			}
		}
		for _, p := range rank.outputs {
			file.Tensors[prefix+p.name] = p.Tensor
		}
	}
	for _, want := range c.want {
		file.Tensors[want.Name+".expected"] = want.Value
	}
	short, _, _ := strings.Cut(a.result.Name, ",") // The whole name of a shrunk case can be too long for a file.
	path, err := a.opts.Save(fmt.Sprintf("%s-%s-%s-seed%d", a.row.Slot, a.row.Variant, short, a.opts.Seed), &file)
	if err != nil {
		a.row.Problems = append(a.row.Problems, problem.Warnf("save_failed", "the failing case was not saved: %v", err))
		return
	}
	a.result.Saved = path
}

// Save writes a failing call to SaveDir under a name, and returns the file's path.
// Without Force it replaces only a safetensors file.
func (o Options) Save(name string, file *tensor.File) (string, error) {
	if o.SaveDir == "" || file == nil {
		return "", errors.New("verify: nothing to save, or no folder for it")
	}
	path := filepath.Join(o.SaveDir, strings.NewReplacer("/", "_", `\`, "_").Replace(name)+".safetensors")
	if err := writeWhole(path, file, o.Force); errors.Is(err, outfile.ErrExists) {
		return "", fmt.Errorf("%w; name another folder, or replace it with --force", err)
	} else if err != nil {
		return "", err
	}
	return path, nil
}

// writeWhole leaves either the whole file or none.
func writeWhole(path string, file *tensor.File, force bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	// A safetensors file starts with the length of its header, which is a JSON object.
	kind := outfile.Kind{Name: "a safetensors file", Is: func(r io.Reader) bool {
		var head [9]byte
		_, err := io.ReadFull(r, head[:])
		return err == nil && head[7] == 0 && head[8] == '{'
	}}
	return outfile.File{Path: path, Kind: kind, Force: force}.Write(func(w io.Writer) error {
		_, err := file.WriteTo(w)
		return err
	})
}
