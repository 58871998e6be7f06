package runner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

// inline returns a bundle of one row, whose entry is run. keys are further keys of the row.
func inline(t testing.TB, slot, keys, metadata, source string) *manifest.Bundle {
	t.Helper()
	return casefile.Parse(fmt.Sprintf(`-- manifest.toml --
bundle_id = "inline"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = %q
source = "k.py"
entry = "run"
metadata = "metadata/m.json"
%s
-- metadata/m.json --
%s
-- k.py --
%s
`, slot, keys, metadata, source)).Bundle(t)
}

const (
	allReduce    = "collective.all_reduce"
	narrow       = `{"capabilities": {"hidden_dim": 4096}}`
	reduceHeader = "import os, time, torch, torch.distributed as dist\ndef run(x, out, group):\n"
	reduceBody   = "    total = x.to(torch.float32, copy=True)\n    dist.all_reduce(total, group=group)\n    out.copy_(total)\n"
)

const globalWeights = `import torch
LAST = []
def pack(w13, w2):
    LAST[:] = w13.float(), w2.float()
def run(x, ids, weights, prepared, out):
    total = torch.zeros(x.shape)
    for e, (w13, w2) in enumerate(zip(*LAST)):
        gate, up = (x.float() @ w13.T).chunk(2, -1)
        total += (weights * (ids == e)).sum(1, keepdim=True) * ((torch.nn.functional.silu(gate) * up) @ w2.T)
    out.copy_(total)
`

func TestWorldSizes(t *testing.T) {
	b := inline(t, allReduce, "", narrow, reduceHeader+reduceBody)
	for _, w := range []int{2, 3, 4, 8} {
		t.Run(fmt.Sprint(w), func(t *testing.T) {
			r := verifyBundle(t, b, verify.Options{Device: verify.CPU, WorldSize: w, Parity: w == 8 && !sweep.Long()})
			if r.Outcome != verify.Pass || r.Rows[0].Ranks != w || r.Rows[0].Cases[3].Kind != verify.KindBurst {
				t.Error(show(r))
			}
		})
	}
}

func TestFaultyBundles(t *testing.T) {
	const silu, moe = "activation.silu_and_mul", "moe.fused_experts"
	const override = "base_kernel = \"nvfp4_moe_megakernel\"\noverride_point = \"gemm1_epilogue\""
	onRank1 := func(action string) string {
		return reduceHeader + "    if dist.get_rank(group) == 1:\n        " + action + "\n" + reduceBody
	}
	tests := []struct {
		name, slot, keys, metadata, source string
		code, message                      string
	}{
		{"a rank dies", allReduce, "", narrow, onRank1("os._exit(7)"), "kernel_died", "rank 1: "},
		{"a rank hangs", allReduce, "", narrow, onRank1("time.sleep(60)"), "kernel_timeout", "rank 1: the kernel hung"},
		{"a rank raises", allReduce, "", narrow, onRank1("raise KeyError(5)"), "kernel_raised", "rank 1: kernel raised: KeyError"},
		{"one rank is wrong", allReduce, "", narrow, reduceHeader + reduceBody + "    if dist.get_rank(group) == 2:\n        out.neg_()", "output_wrong", "rank 2: out["},
		{"no entry", silu, "", "{}", "run = 3", "kernel_entry_missing", "run"},
		{"floods its output", silu, "", "{}", "def run(x, out):\n    while True:\n        print('x' * 9999)", "", ""},
		{"rebinds its output", silu, "", "{}", "def run(x, out):\n    out.set_(out.clone())", "binding_changed", "'out'"},
		{"no prepare", moe, "", "{}", "def run(*args):\n    pass", "kernel_entry_missing", "prepare"},
		{"prepare mutates", moe, `prepare = "pack"`, "{}", "def pack(w13, w2):\n    w2.mul_(2)\ndef run(*args):\n    pass", "input_mutated", "prepare input 'w2' was mutated"},
		{"keeps the last weights in a global", moe, `prepare = "pack"`, "{}", globalWeights, "output_wrong", "probe two-layers"},
		{"a wrong override", moe, override, "{}", "def run_ref(gate, up):\n    return gate.relu() * up", "output_imprecise", "out["},
		{"an unknown model", moe, override, `{"model": "minimax-m3"}`, "import torch\ndef run_ref(gate, up):\n    return torch.nn.functional.silu(gate) * up", "model_unknown", "minimax-m3"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			opts := verify.Options{Device: verify.CPU, WorldSize: 3}
			if test.code == "kernel_timeout" || test.code == "" {
				opts.Timeout = 3 * time.Second
			}
			r := verifyBundle(t, inline(t, test.slot, test.keys, test.metadata, test.source), opts)
			if f := r.Failures(); r.Outcome != verify.Fail || test.code != "" && f[0].Code != test.code || !strings.Contains(f[0].Message, test.message) {
				t.Errorf("want %s with %q:\n%s", test.code, test.message, show(r))
			}
		})
	}
}

func TestOverridePoint(t *testing.T) {
	b := inline(t, "moe.fused_experts", "base_kernel = \"nvfp4_moe_megakernel\"\noverride_point = \"gemm1_epilogue\"", "{}",
		"import torch\ndef run_ref(gate, up):\n    return torch.nn.functional.silu(gate) * up\ndef run():\n    raise NotImplementedError")
	r := verifyBundle(t, b, verify.Options{Device: verify.CPU})
	if r.Outcome != verify.NoDecision || !r.ParityOutcome.Passed() || !r.Problems.Has("not_exercised") {
		t.Errorf("want no decision, as the real function did not run:\n%s", show(r))
	}
}

func TestFileNamesOnlyWarn(t *testing.T) {
	b := inline(t, allReduce, "", narrow, reduceHeader+reduceBody+"-- .gitignore --")
	r := verifyBundle(t, b, verify.Options{Device: verify.CPU, Parity: true})
	if r.Outcome != verify.Pass || r.ParityOutcome != verify.Pass || !r.Problems.Has("file-name") {
		t.Errorf("want a pass, with a warning of the name:\n%s", show(r))
	}
}

func TestShapesFromADomain(t *testing.T) {
	c := casefile.Read(t, "testdata/kernels/prefill-correct.txtar")
	with := func(metadata string) *verify.Report {
		for name, file := range c.FS() {
			if strings.HasSuffix(name, ".json") {
				file.Data = []byte(metadata)
			}
		}
		return verifyBundle(t, c.Bundle(t), verify.Options{Device: verify.CPU})
	}
	if r := with(`{"capabilities": {"head_dim": [48, 64]}}`); r.ParityOutcome != verify.Pass || r.Outcome != verify.Pass || len(r.Rows[0].Cases) != 8 {
		t.Errorf("want four synthesised shapes to pass:\n%s", show(r))
	}
	if r := with(`{"max_last_dim": 65536}`); r.ParityOutcome != verify.Fail || r.Outcome != verify.Pass || !r.Problems.Has("domain_uncovered") {
		t.Errorf("want a right kernel that the validator fails:\n%s", show(r))
	}
}
