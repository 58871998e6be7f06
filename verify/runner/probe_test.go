package runner_test

import (
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
)

// Each kernel is right on most inputs, and its probe shows where it is not.
func TestProbeCatches(t *testing.T) {
	const norm = "    out.copy_(x * (part.float().square().mean(-1, keepdim=True) + eps).rsqrt() * weight)"
	for _, test := range []struct {
		probe, slot, source string
		dtype               catalog.DType
		open                bool
	}{
		{probe: "outlier", slot: "norm.rmsnorm", source: "def run(x, weight, out, eps):\n    part = x[..., :8192]\n" + norm},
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
			b := inline(t, test.slot, "", "{}", test.source)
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
