// Package bundles embeds the example bundles: a correct, graph-safe starter in
// plain Torch for each target, a Triton silu, and a silu that is wrong on purpose.
//
// The starters are written to be read and then replaced. They are not fast.
package bundles

import (
	"embed"
	"fmt"
	"io/fs"

	"github.com/cacheon-go/cacheon/starter"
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
	files, err := Starter(target)
	if err != nil {
		return nil, err
	}
	return starter.Write(dir, files)
}
