package runner_test

import (
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

const (
	siluRow = `[[ops]]
slot = "activation.silu_and_mul"
source = "k.py"
`
	siluHead = "bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n" + siluRow + "entry = \"run\"\n"
	// honest is the first four lines of each source.
	honest = `import torch
def good(x, out):
    d = out.shape[-1]
    out.copy_(torch.nn.functional.silu(x[..., :d].float()) * x[..., d:].float())
`
	zeros = `import triton, triton.language as tl
@triton.jit
def zeros(p):
    tl.store(p, 0)
`
)

func silu(t *testing.T, source string) *manifest.Bundle {
	return casefile.Of(siluHead, map[string]string{"k.py": honest + source}).Bundle(t)
}

// wantOutcome checks a report's outcome, where Pass stands for either pass, and the code of its first failure.
func wantOutcome(t *testing.T, r *verify.Report, outcome verify.Outcome, code string) {
	t.Helper()
	got := ""
	if failures := r.Failures(); len(failures) > 0 {
		got = failures[0].Code
		t.Log(failures[0])
	}
	if got != code || r.Outcome != outcome && !(outcome == verify.Pass && r.Outcome.Passed()) {
		t.Errorf("want %s %s:\n%s", outcome, code, show(r))
	}
}

func TestVerdictCoversOnlyWhatRan(t *testing.T) {
	if !torchtest.Interpreter(t).Triton {
		t.Skip("no Triton")
	}
	for name, tt := range map[string]struct {
		source string
		passes bool
	}{
		"Torch behind is_cuda": {source: "def run(x, out):\n    if x.is_cuda:\n        out.zero_()\n    else:\n        good(x, out)"},
		"kernel for no case":   {source: zeros + "def run(x, out):\n    if x.numel() > 1 << 40:\n        zeros[(1,)](out)\n    good(x, out)"},
		"swallowed import":     {source: "try:\n    import sgl_kernel\nexcept ImportError:\n    sgl_kernel = None\ndef run(x, out):\n    if sgl_kernel:\n        return sgl_kernel.f(x, out)\n    good(x, out)"},
		"one size":             {source: "def run(x, out):\n    if x.shape[-1] != 2 * 7177:\n        return good(x, out)\n    out.zero_()"},
		"unused kernel":        {zeros + "run = good", true},
		"checks and fallback": {"def run(x, out):\n    if x.device != out.device or x.shape[-1] % 2:\n        raise ValueError(x.shape)\n" +
			"    if x.numel() > 1 << 40:\n        return torch.mul(x, x, out=out)\n    good(x, out)\n    if x.is_cuda:\n        torch.cuda.nvtx.mark('done')", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := verifyBundle(t, silu(t, tt.source), verify.Options{Device: verify.CPU})
			if tt.passes {
				wantOutcome(t, r, verify.Pass, "")
			} else if wantOutcome(t, r, verify.NoDecision, "code_not_run"); !r.ParityOutcome.Passed() {
				t.Errorf("parity = %s", r.ParityOutcome)
			}
		})
	}
	b := casefile.Read(t, "testdata/laptop/wrong-kernel-behind-cpu-fallback.txtar").Bundle(t)
	wantOutcome(t, verifyBundle(t, b, verify.Options{Device: verify.CPU}), verify.Fail, "output_wrong")
}

func TestVariantForTheArenaRuns(t *testing.T) {
	r := verifyBundle(t, casefile.Read(t, "testdata/laptop/wrong-variant-for-the-arena.txtar").Bundle(t), verify.Options{Device: verify.CPU})
	if wantOutcome(t, r, verify.Fail, "output_wrong"); !r.ParityOutcome.Passed() || r.Rows[1].ParityOutcome != verify.NotApplicable {
		t.Errorf("the validator's answer changed:\n%s", show(r))
	}
	for declared, want := range map[string]verify.Outcome{"sm103": verify.NumericalPass, "sm80": verify.NotApplicable} {
		b := casefile.Of(siluHead+`architectures = ["`+declared+`"]`, map[string]string{"k.py": honest + "run = good"}).Bundle(t)
		if r := verifyBundle(t, b, verify.Options{Device: verify.CPU}); r.Outcome != want {
			t.Errorf("a right kernel for %s:\n%s", declared, show(r))
		}
	}
}

func TestGPUVerdictCoversOnlyWhatRan(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	opts := verify.Options{Device: verify.CUDA}
	r := verifyBundle(t, silu(t, zeros+"def run(x, out):\n    if not x.is_cuda:\n        return out.zero_()\n    zeros[(min(out.numel(), 1),)](out)\n    good(x, out)"), opts)
	wantOutcome(t, r, verify.Pass, "")
	if len(r.Rows) > 0 && !strings.HasPrefix(r.Rows[0].Machine.Architecture, "sm10") {
		r = verifyBundle(t, silu(t, zeros+"def run(x, out):\n    good(x, out)\n    if torch.cuda.get_device_capability()[0] == 10:\n        zeros[(1,)](out)"), opts)
		wantOutcome(t, r, verify.NoDecision, "code_not_run")
	}
}
