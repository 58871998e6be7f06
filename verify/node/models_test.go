package node_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

const (
	qwen36   = "qwen36-35b-h100-bf16-tp1"
	qwen38   = "qwen38-27b-rtxpro6000-fp8-tp1"
	glm      = "glm53-b300-node-v1"
	glmFlash = "glm53flashpd-b300-node-v1"
)

// A modelCase is a bundle, and what its report must say. The long ones run only with CACHEON_LONG=1.
type modelCase struct {
	name   string
	bundle *manifest.Bundle
	opts   verify.Options
	want   verify.Outcome
	says   string
	long   bool
}

func runModelCases(t *testing.T, cases []modelCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if c.long {
				sweep.OnlyLong(t)
			}
			t.Parallel()
			for _, c.opts.Seed = range sweep.Seeds(t, 1) {
				c.opts.Device = cmp.Or(c.opts.Device, verify.CPU)
				r := judge(t, c.bundle, c.opts)
				if t.Log(describe(r)); r.Outcome != c.want || !strings.Contains(describe(r), c.says) {
					t.Fatalf("want %s and %q", c.want, c.says)
				}
			}
		})
	}
}

// inArena returns a bundle of one entry, whose body has m, args and kwargs.
func inArena(t *testing.T, arena, address, body string) *manifest.Bundle {
	c := casefile.Read(t, "testdata/arenas/delta-rule.txtar")
	file := c.FS()["manifest.toml"]
	file.Data = []byte(strings.NewReplacer(qwen36, arena, "model.layers.1.linear_attn.attn", address).Replace(string(file.Data)))
	c.FS()["main.py"].Data = fmt.Appendf(nil, `import torch
import torch.nn.functional as F
from sglang.srt.distributed import get_tensor_model_parallel_rank as rank
from sglang.srt.model_executor.forward_context import get_token_to_kv_pool
def run(m, *args, **kwargs):
    %s
`, strings.ReplaceAll(body, "\n", "\n    "))
	return c.Bundle(t)
}

// deltaRule returns the bundle of that name with one change.
func deltaRule(t *testing.T, old, new string) *manifest.Bundle {
	c := casefile.Read(t, "testdata/arenas/delta-rule.txtar")
	file := c.FS()["main.py"]
	if !bytes.Contains(file.Data, []byte(old)) {
		t.Fatalf("the bundle does not hold %q", old)
	}
	file.Data = bytes.Replace(file.Data, []byte(old), []byte(new), 1)
	return c.Bundle(t)
}

const toStock = "return m.forward(*args, **kwargs)"

func TestState(t *testing.T) {
	mla := verify.Options{Model: "testdata/models/mla"}
	runModelCases(t, []modelCase{
		{name: "own delta rule", bundle: deltaRule(t, "", ""), opts: verify.Options{Search: 1}, want: verify.NumericalPass, says: "a miniature of Qwen3.6-35B-A3B"},
		{name: "state transposed", bundle: deltaRule(t, "state  # decode", "state.mT"), want: verify.Fail, says: "recurrent_state[1] holds"},
		{name: "convolution not kept", bundle: deltaRule(t, "cache.conv[0][rows], cache.temporal[rows] = conv, state", "cache.temporal[rows] = state"), want: verify.Fail, says: "conv_state[1] holds", long: true},
		{name: "cached prefix forgotten", bundle: deltaRule(t, "[row]  # resume", "[row] * 0"), want: verify.Fail, says: "batch cached-prefix", long: true},
		{name: "another request's state", bundle: deltaRule(t, "  # prefill", "; cache.temporal[row % 60 + 1] *= 2"), want: verify.Fail, says: "belongs to no request", long: true},
		{name: "latents not written", opts: mla, want: verify.Fail, says: "kv_cache[1] holds",
			bundle: inArena(t, "", "model.layers.1.self_attn.attn_mqa", "out = m.forward(*args, **kwargs)\nget_token_to_kv_pool().get_key_buffer(1)[args[3].out_cache_loc] = 0\nreturn out")},
		{name: "stock latent attention", bundle: inArena(t, "", "model.layers.*.self_attn", toStock), opts: mla, want: verify.NumericalPass, long: true},
		{name: "attention with an indexer", bundle: inArena(t, glm, "model.layers.4", toStock), want: verify.NoDecision, says: "state_not_graded", long: true},
		{name: "the indexer itself", bundle: inArena(t, glm, "model.layers.*.self_attn.indexer.wk", toStock), want: verify.NoDecision, says: "state_not_graded", long: true},
	})
}

func TestArenaModels(t *testing.T) {
	const norm = "x = args[0].float() + args[1]\nreturn (x * x.square().mean(-1, keepdim=True).add(1e-6).rsqrt() * %s).bfloat16(), x.bfloat16()"
	const hardCoded = "return F.linear(args[0].view(-1, 2048), m.weight), None"
	runModelCases(t, []modelCase{
		{name: "another model's norm", bundle: inArena(t, qwen36, "model.norm", fmt.Sprintf(norm, "m.weight")), want: verify.Fail, says: "node_wrong", long: true},
		{name: "another model's address", bundle: inArena(t, qwen36, "model.layers.*.self_attn", toStock), want: verify.Fail, says: "address_unmatched"},
		{name: "real width, shrunk", bundle: inArena(t, qwen36, "model.layers.0.mlp.gate", hardCoded), want: verify.NoDecision, says: "--real-widths"},
		{name: "real width, kept", bundle: inArena(t, qwen36, "model.layers.0.mlp.gate", hardCoded), opts: verify.Options{RealWidths: true, Parity: true}, want: verify.Pass, says: "real widths", long: true},
		{name: "misspelt, in a model that is only built", bundle: inArena(t, glm, "model.layers.*.self_attn.indexer.wkk", toStock), want: verify.Fail, says: "self_attn.indexer.wk,"},
		{name: "a model that this SGLang lacks", bundle: inArena(t, "musespark-b300-node-v1", "model.norm", fmt.Sprintf(norm, "m.weight")), want: verify.NumericalPass, says: "arena_model_not_run", long: true},
		{name: "whole Qwen3.6 layers", bundle: inArena(t, qwen36, "model.layers.*", toStock), want: verify.NumericalPass, long: true},
		{name: "whole Qwen3.8", bundle: inArena(t, qwen38, "model", toStock), want: verify.NumericalPass, long: true},
		{name: "logits of a hybrid", bundle: inArena(t, qwen38, "logits_processor", toStock), want: verify.NumericalPass, long: true},
		{name: "GLM's feed-forward blocks", bundle: inArena(t, glm, "model.layers.*.mlp", toStock), want: verify.NumericalPass, long: true},
		{name: "GLM-Flash's linear attention", bundle: inArena(t, glmFlash, "model.layers.4.self_attn", toStock), want: verify.NumericalPass, long: true},
	})
}

func TestGPUArenaModels(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	gpu := verify.Options{Device: verify.CUDA}
	runModelCases(t, []modelCase{
		{name: "Qwen3.6", bundle: inArena(t, qwen36, "model.layers.*", toStock), opts: gpu, want: verify.Pass},
		{name: "Qwen3.8", bundle: inArena(t, qwen38, "model", toStock), opts: gpu, want: verify.Pass},
		{name: "GLM", bundle: inArena(t, glm, "model.layers.*.mlp", toStock), opts: gpu, want: verify.Pass},
	})
}

func TestRanks(t *testing.T) {
	two := verify.Options{WorldSize: 2, Model: node.Dense}
	mlp := func(body string) *manifest.Bundle { return inArena(t, "", "model.layers.2.mlp", body) }
	runModelCases(t, []modelCase{
		{name: "the starter", bundle: starterBundle(t, "model.layers.*.mlp"), opts: two, want: verify.NumericalPass},
		{name: "the starter with experts", bundle: starterBundle(t, "model.layers.*.mlp"), opts: verify.Options{WorldSize: 2, Model: node.MoE}, want: verify.NumericalPass, long: true},
		{name: "doubles in place of a sum", opts: two, want: verify.Fail, says: "rank 0 of 2, model.layers.2.mlp",
			bundle: mlp("return 2 * F.linear(m.act_fn(m.gate_up_proj(args[0])[0]), m.down_proj.weight)")},
		{name: "wrong on one rank", bundle: mlp(toStock + " * (1 + rank())"), opts: two, want: verify.Fail, says: "rank 1 of 2, model.layers.2.mlp"},
		{name: "raises on one rank", bundle: mlp("1 / (1 - rank())\n" + toStock), opts: two, want: verify.Fail, says: "ZeroDivisionError", long: true},
		{name: "one rank skips the sum", bundle: mlp(toStock + " if rank() == 0 else args[0]"), opts: verify.Options{WorldSize: 2, Timeout: 30e9}, want: verify.Fail, long: true},
		{name: "four ranks", bundle: starterBundle(t, "model.layers.*.self_attn"), opts: verify.Options{WorldSize: 4}, want: verify.NumericalPass, long: true},
		{name: "recurrent state", bundle: deltaRule(t, "", ""), opts: verify.Options{WorldSize: 2}, want: verify.NumericalPass, long: true},
		{name: "GLM", bundle: inArena(t, glm, "model.layers.4.mlp", toStock), opts: verify.Options{WorldSize: 2}, want: verify.NumericalPass, long: true},
	})
}

func TestAddresses(t *testing.T) {
	t.Parallel()
	torchtest.NeedSGLang(t)
	rules, _ := catalog.Named("current")
	for _, arena := range rules.Arenas()[1:] {
		if arena.Name != qwen36 && !sweep.Long() {
			continue
		}
		list, err := shared().Addresses(t.Context(), verify.Options{Arena: &arena})
		if err != nil && strings.Contains(err.Error(), "has no model of the architecture") && arena.SGLang != "0.5.20" {
			t.Log(err)
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		for _, address := range arena.Runs {
			if rules.KindOf(address) == catalog.Node && !slices.ContainsFunc(list.Nodes, func(n node.Node) bool { return n.Address.Matches(string(address)) }) {
				t.Errorf("%s is known to run in %s, and is not listed", address, arena.Name)
			}
		}
		if t.Logf("%s in SGLang %s: %d nodes. %s", list.Model, list.SGLang, len(list.Nodes), list.NotRun); arena.Name != qwen36 {
			continue
		}
		i := slices.IndexFunc(list.Nodes, func(n node.Node) bool { return n.Address == "model.layers.*.linear_attn" })
		if i < 0 || list.Nodes[i].Class != "Qwen3_5GatedDeltaNet" || len(list.Nodes[i].Layers) != 30 ||
			!slices.Equal(list.Nodes[i].Calls, []string{"(hidden_states: bfloat16[T, 128], forward_batch: ForwardBatch) -> bfloat16[T, 128]"}) {
			t.Errorf("got %+v", list)
		}
	}
}

// Stock's linear attention is our own Torch, so it is held against SGLang's Triton kernels in Triton's interpreter.
func TestTorchAgreesWithSGLangsKernels(t *testing.T) {
	sweep.OnlyLong(t) // it imports SGLang again
	torchtest.NeedSGLang(t)
	in, err := pyenv.Find(t.Context(), pyenv.Options{SGLang: true})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), in.Path, "-B", "testdata/kernels_agree.py")
	cmd.Env = append(os.Environ(), "TRITON_INTERPRET=1", "PYTHONPATH=.:../../internal/forkserver:"+in.PythonPath())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
