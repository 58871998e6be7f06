package python_test

import (
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
)

const (
	swiglu    = "gate * torch.sigmoid(gate) * up"
	swigluoai = "gate.clamp(max=7) * torch.sigmoid(1.702 * gate.clamp(max=7)) * (up.clamp(-7, 7) + 1)"
)

// verifyOverride verifies an epilogue whose reference returns the expression, and whose device function raises.
func verifyOverride(t *testing.T, expression string, deviceCode bool, opts verify.Options, want verify.Outcome) {
	t.Helper()
	source := "import torch\ndef act_ref(gate, up):\n    return " + expression + "\n"
	if deviceCode {
		source += "def act(*args):\n    raise RuntimeError\n"
	}
	b := bundleOf(t, files{
		"manifest.toml": `bundle_id = "test"
abi_version = "cacheon-op-abi-v0"
[[ops]]
slot = "moe.fused_experts"
source = "kernels/k.py"
entry = "act"
base_kernel = "nvfp4_moe_megakernel"
override_point = "gemm1_epilogue"
metadata = "metadata/k.json"
`,
		"metadata/k.json": `{"graph_safe": true, "quant": ["dense", "nvfp4"]}`,
		"kernels/k.py":    source,
	})
	row := b.Rows()[0]
	slot, _ := catalog.Default().Slot(row.Slot)
	opts.Row = &row
	r, err := verify.Run(t.Context(), slot, torchtest.Pool(t).Kernel(b, row), opts)
	if err != nil {
		t.Fatal(err)
	}
	if r.Outcome != want || r.Rows[0].Problems.Has("not_exercised") != deviceCode {
		t.Errorf("%s, want %s and word of any device code:\n%s\n%v", r.Outcome, want, r.Rows[0].String(), r.Rows[0].Problems)
	}
}

func TestOverride(t *testing.T) {
	verifyOverride(t, swiglu, false, verify.Options{Device: verify.CPU}, verify.NumericalPass)
	verifyOverride(t, swiglu, true, verify.Options{Device: verify.CPU}, verify.NoDecision)
	verifyOverride(t, swigluoai, true, verify.Options{Device: verify.CPU}, verify.Fail)
}

func TestOverrideNVFP4(t *testing.T) {
	for _, probe := range []string{"outer-scales", "padded-scales"} {
		opts := verify.Options{Device: verify.CPU, Model: "MiniMax-M3", Case: probe}
		verifyOverride(t, swigluoai, true, opts, verify.NumericalPass)
		verifyOverride(t, swiglu, true, opts, verify.Fail)
	}
}

func TestGPUOverride(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	verifyOverride(t, swiglu, false, verify.Options{Device: verify.CUDA}, verify.Pass)
	opts := verify.Options{Device: verify.CUDA, Model: "MiniMax-M3", Case: "outer-scales"}
	verifyOverride(t, swigluoai, false, opts, verify.Pass)
	verifyOverride(t, swigluoai, true, opts, verify.Fail) // as at the validator, which has no base kernel
}
