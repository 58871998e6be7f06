package runner_test

import (
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
)

// Each kernel is right on most inputs, and its probe shows where it is not.
func TestProbeCatches(t *testing.T) {
	const norm = "    out.copy_(x * (part.float().square().mean(-1, keepdim=True) + eps).rsqrt() * weight)"
	attention := func(weights string) string {
		return `import torch
def run(q, k, v, out, sm_scale, causal):
    k, v = (t.float().repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    future = torch.ones(len(q), len(k), dtype=torch.bool).triu(1 + len(k) - len(q))
    z = (torch.einsum("thd,shd->hts", q.float(), k) * sm_scale).masked_fill(future, -torch.inf)
    ` + weights + `
    out.copy_(torch.einsum("hts,shd->thd", p, v))`
	}
	experts := func(rows string) string {
		return `import torch
def pack(w13, w2):
    return w13.float(), w2.float(), {}
def run(x, ids, weights, prepared, out):
    total, kept = torch.zeros(x.shape), prepared[2]
    for e, (w13, w2) in enumerate(zip(*prepared[:2])):
        t, k = (ids == e).nonzero()[:` + rows + `].T
        gate, up = (x[t].float() @ w13.T).chunk(2, -1)
        total.index_add_(0, t, weights[t, k, None] * ((gate * gate.sigmoid() * up) @ w2.T))
    out.copy_(total)`
	}
	const sdpa, moe, pack = "attention.sdpa", "moe.fused_experts", `prepare = "pack"`
	for _, test := range []struct {
		probe, slot, keys, source string
		dtype                     catalog.DType
		open                      bool
	}{
		{probe: "outlier", slot: "norm.rmsnorm", source: "def run(x, weight, out, eps):\n    part = x[..., :8192]\n" + norm},
		{probe: "outlier", slot: "norm.rmsnorm", source: "def run(x, weight, out, eps):\n    part = x[..., : x.shape[-1] // 8 * 8]\n" + norm},
		{probe: "finite-mask", slot: sdpa, source: attention("p = z.masked_fill(future, -1e4).softmax(-1)")},
		{probe: "late-maximum", slot: sdpa, source: attention("p = (z - z[..., :128].amax(-1, True)).exp(); p /= p.sum(-1, True)")},
		{probe: "long-tail", slot: sdpa, source: attention("p = z.softmax(-1); p *= p > 1e-3 * p.amax(-1, True)")},
		{probe: "many-tokens", slot: moe, keys: pack, source: experts("1024")},
		{probe: "changing-batch", slot: moe, keys: pack, source: experts(`kept.setdefault("capacity", ids.numel())`)},
		{probe: "many-calls", slot: "activation.silu_and_mul", source: `KEPT = {}
def run(x, out):
    gate, up = x.float().chunk(2, -1)
    results = KEPT.setdefault(x.data_ptr(), [])
    if len(results) < 5:
        results.append(gate * gate.sigmoid() * up)
    out.copy_(results[-1])`},
		{probe: "new-constants", slot: "norm.rmsnorm", open: true, source: `KEPT = {}
def run(x, weight, out, eps):
    part, weight = x, KEPT.setdefault(weight.data_ptr(), weight.clone())
` + norm},
		{probe: "batch-of-128", slot: "activation.silu_and_mul", source: `def run(x, out):
    gate, up = x.float().chunk(2, -1)
    out.copy_(gate * gate.sigmoid() * up)
    if len(x) % 128 == 0:
        out[-1] = 0`},
		{probe: "large-products", slot: "attention.sdpa", dtype: catalog.Float16, source: `import torch
def run(q, k, v, out, sm_scale, causal):
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    logits = torch.einsum("thd,shd->hts", q, k).float() * sm_scale
    future = torch.ones(len(q), len(k), dtype=torch.bool).triu(1)
    out.copy_(torch.einsum("hts,shd->thd", logits.masked_fill(future, -torch.inf).softmax(-1), v.float()))`},
	} {
		t.Run(test.probe, func(t *testing.T) {
			t.Parallel()
			b := inline(t, test.slot, test.keys, "{}", test.source)
			opts := verify.Options{Device: verify.CPU, DType: test.dtype, Case: "plain"}
			if r := verifyBundle(t, b, opts); !r.Outcome.Passed() {
				t.Errorf("a plain call fails:\n%s", show(r))
			}
			opts.Case = test.probe
			r := verifyBundle(t, b, opts)
			if r.Outcome != verify.Fail || !r.Problems.Has("output_wrong") || r.Rows[0].Probes[0].Open != test.open {
				t.Errorf("want a wrong output, with open=%v:\n%s", test.open, show(r))
			}
		})
	}
}
