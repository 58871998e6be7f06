package calibrate

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/verify"
)

// An honest kernel is a starter edited to round as real kernels do.
type honest struct {
	name, target string
	dtypes       []catalog.DType
	opts         verify.Options
	edits        []string // old, new, old, new, ...
}

func honestKernels() []honest {
	var (
		bf16   = []catalog.DType{catalog.BFloat16}
		halves = []catalog.DType{catalog.BFloat16, catalog.Float16}
		all    = []catalog.DType{catalog.BFloat16, catalog.Float16, catalog.Float32}
		one    = verify.Options{}
		eight  = verify.Options{WorldSize: 8}
		narrow = []string{".float()", ""}
		// In float16 a product of q and k overflows unless q is scaled first.
		wide        = []catalog.DType{catalog.BFloat16, catalog.Float32}
		scaledFirst = []string{" * sm_scale", "", "q.float()", "(q * sm_scale)", ".float()", ""}
		silu        = "torch.mul(torch.nn.functional.silu(gate), up, out=out)"
		sdpa        = "    tokens, heads, dim = q.shape\n"
	)
	if !sweep.Long() {
		eight.WorldSize = 3
	}
	return []honest{
		{"silu-each-step-rounded", "activation.silu_and_mul", all, one, []string{silu, "out.copy_(gate * gate.sigmoid() * up)"}},
		{"silu-approximate-tanh", "activation.silu_and_mul", halves, one, []string{silu, "out.copy_(fast_silu(gate) * up)"}},
		{"silu-truncated", "activation.silu_and_mul", bf16, one, []string{silu, "out.copy_(truncate(torch.nn.functional.silu(gate.float()) * up, x.dtype))"}},
		{"rmsnorm-rounded-before-weight", "norm.rmsnorm", all, one, []string{"wide * torch.rsqrt(mean_square + eps) * weight.float()", "(wide * torch.rsqrt(mean_square + eps)).to(x.dtype) * weight"}},
		{"rmsnorm-narrow", "norm.rmsnorm", bf16, one, narrow},
		{"rmsnorm-narrow-partial-sums", "norm.rmsnorm", bf16, one, []string{"wide.square().mean(dim=-1, keepdim=True)", "narrow_mean_square(x).float()"}},
		{"sdpa-narrow", "attention.sdpa", wide, one, narrow},
		{"sdpa-narrow-scaled-first", "attention.sdpa", all, one, scaledFirst},
		{"sdpa-narrow-accumulator", "attention.sdpa", all, one, []string{sdpa, "    return flash(q, k, v, out, sm_scale, causal)\n" + sdpa}},
		{"sdpa-fused", "attention.sdpa", all, one, []string{sdpa, "    return fused(q, k, v, out, sm_scale, causal)\n" + sdpa}},
		{"decode-narrow", "attention.decode", wide, one, narrow},
		{"decode-narrow-scaled-first", "attention.decode", all, one, scaledFirst},
		{"block-score-narrow", "attention.msa_block_score", all, one, narrow},
		{"prefill-narrow", "attention.msa_prefill_block_score", all, one, narrow},
		{"experts-narrow", "moe.fused_experts", all, one, []string{"x.float()", "x", "[0].float()", "[0]"}},
		{"experts-quantised-activations", "moe.fused_experts", halves, verify.Options{Model: catalog.DefaultModel},
			[]string{"x.float()", "to_fp4(x)", "experts.activation(gate, up)", "to_fp4(experts.activation(gate, up).to(x.dtype))"}},
		{"all-reduce-narrow", "collective.all_reduce", all, eight, []string{"torch.float32", "x.dtype"}},
		{"reduce-norm-narrow", "collective.ar_residual_rmsnorm", bf16, eight, []string{"torch.float32", "x.dtype", ".float()", ""}},
		{"finalize-narrow", "collective.moe_finalize_ar_rmsnorm", bf16, eight, []string{"scales[:tokens, :, None]", "scales[:tokens, :, None].to(gemm_out.dtype)", ".float()", ""}},
	}
}

// check runs the kernel in its dtypes over some seeds, the first at full size if asked.
func (h honest) check(t *testing.T, device verify.Device, seeds []int64, full bool) {
	s := loadStarter(h.target)
	source := s.source()
	for edit := range slices.Chunk(h.edits, 2) {
		if !strings.Contains(source, edit[0]) {
			t.Fatalf("the starter has no %q", edit[0])
		}
		source = strings.ReplaceAll(source, edit[0], edit[1])
	}
	source += string(must(os.ReadFile("testdata/honest.py")))
	var reports []*verify.Report
	for _, dtype := range h.dtypes {
		for i, seed := range seeds {
			opts := h.opts
			opts.Device, opts.DType, opts.Seed = device, dtype, seed
			reports = append(reports, s.run(t, source, full && i == 0, opts)...)
		}
	}
	share, where := mustPass(t, reports)
	t.Logf("uses %.2f of an allowance, in %s", share, where)
}

// Thousands of copies of one short row have the errors of that row, which must not be taken for a bias.
func TestRepeatedRowsAreNoBias(t *testing.T) {
	s := loadStarter("activation.silu_and_mul")
	source := strings.Replace(s.source(), "torch.mul(torch.nn.functional.silu(gate), up, out=out)", "out.copy_(truncate(torch.nn.functional.silu(gate.float()) * up, x.dtype))", 1)
	source += string(must(os.ReadFile("testdata/honest.py")))
	mustPass(t, s.run(t, source, false, verify.Options{Device: verify.CPU, Seed: 9, Case: "drawn-4,num_tokens=3330,d=8,alike=1"}))
}

func TestHonestKernelsPass(t *testing.T) {
	for _, h := range honestKernels() {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			if !sweep.Long() {
				h.dtypes = h.dtypes[:1]
			}
			for _, dtype := range h.dtypes {
				t.Run(string(dtype), func(t *testing.T) {
					h := h
					h.dtypes = []catalog.DType{dtype}
					h.check(t, verify.CPU, sweep.Seeds(t, 20), false)
				})
			}
		})
	}
}

func TestGPUHonestKernelsPass(t *testing.T) {
	gputest.Require(t)
	for _, h := range honestKernels() {
		if slices.Contains([]string{"sdpa-fused", "sdpa-narrow", "experts-narrow", "experts-quantised-activations"}, h.name) {
			t.Run(h.name, func(t *testing.T) {
				t.Parallel()
				if h.opts.Model != "" {
					h.dtypes = h.dtypes[:1]
				}
				h.check(t, verify.CUDA, []int64{0}, true)
			})
		}
	}
}
