// Package bundles embeds the example bundles: a correct, graph-safe starter in
// plain Torch for each target, a Triton silu, and a silu that is wrong on purpose.
//
// The starters are written to be read and then replaced. They are not fast.
package bundles

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed */manifest.toml */kernels/*.py */metadata/*.json
var files embed.FS

var starters = [...]struct{ target, dir string }{
	{"activation.silu_and_mul", "silu_torch"},
	{"attention.decode", "decode_torch"},
	{"attention.msa_block_score", "block_score_torch"},
	{"attention.msa_prefill_block_score", "prefill_torch"},
	{"attention.sdpa", "sdpa_torch"},
	{"collective.all_reduce", "all_reduce_torch"},
	{"collective.ar_residual_rmsnorm", "reduce_norm_torch"},
	{"collective.moe_epilogue.v1", "epilogue_torch"},
	{"collective.moe_finalize_ar_rmsnorm", "finalize_torch"},
	{"moe.fused_experts", "experts_torch"},
	{"moe.fused_experts_reduce", "experts_reduce_torch"},
	{"norm.rmsnorm", "rmsnorm_torch"},
}

// Public returns every example, one bundle to a folder. It is public code, which
// copy detection holds against no one.
func Public() fs.FS { return files }

// Targets returns the targets that have a starter, in order.
func Targets() []string {
	targets := make([]string, len(starters))
	for i, s := range starters {
		targets[i] = s.target
	}
	return targets
}

// Starter returns the starter bundle of a target. If there is none, the error
// wraps [fs.ErrNotExist].
func Starter(target string) (fs.FS, error) {
	for _, s := range starters {
		if s.target == target {
			return fs.Sub(files, s.dir)
		}
	}
	return nil, fmt.Errorf("no starter for target %q: %w", target, fs.ErrNotExist)
}

// Init writes the starter of a target into dir, which it creates if need be, and
// returns the files' slash-separated paths within it. It never overwrites: if one
// of those paths exists, it writes nothing and the error wraps [fs.ErrExist].
func Init(target, dir string) (paths []string, err error) {
	starter, err := Starter(target)
	if err != nil {
		return nil, err
	}
	if dir == "" {
		return nil, errors.New("the folder's name is empty")
	}
	err = fs.WalkDir(starter, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		paths = append(paths, path)
		if _, err := os.Lstat(filepath.Join(dir, path)); err == nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, path), fs.ErrExist)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		if err := create(filepath.Join(dir, path), starter, path); err != nil {
			for _, written := range paths[:i] {
				os.Remove(filepath.Join(dir, written))
			}
			return nil, err
		}
	}
	return paths, nil
}

// create copies a file of src to dst, which must not exist. It leaves no part of one.
func create(dst string, src fs.FS, path string) error {
	data, err := fs.ReadFile(src, path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dst), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(dst)
	}
	return err
}
