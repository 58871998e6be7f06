package starter

import (
	"fmt"
	"io/fs"
	"strings"
)

// starters names the folder of each target's starter.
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

// Targets returns the slot targets that have a starter, in order.
func Targets() []string {
	targets := make([]string, len(starters))
	for i, s := range starters {
		targets[i] = s.target
	}
	return targets
}

// For returns the starter bundle of a slot target, in plain Torch. If there is none, the error
// wraps [fs.ErrNotExist].
func For(target string) (fs.FS, error) { return Torch.For(target) }

// For is like the function [For], for a starter in the language.
func (l Language) For(target string) (fs.FS, error) {
	for _, s := range starters {
		if s.target == target {
			return l.open(strings.TrimSuffix(s.dir, "_torch")+"_"+string(l), target)
		}
	}
	return nil, fmt.Errorf("no starter for target %q: %w", target, fs.ErrNotExist)
}
