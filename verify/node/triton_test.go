package node_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

const mlpAddress, normAddress = "model.layers.*.mlp", "model.layers.*.input_layernorm"

// starterIn returns a starter in whose files each old text is replaced by the new one after it.
func starterIn(t *testing.T, lang starter.Language, address string, oldNew ...string) *manifest.Bundle {
	t.Helper()
	files, err := lang.Node(address)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range files.(fstest.MapFS) {
		f.Data = []byte(strings.NewReplacer(oldNew...).Replace(string(f.Data)))
	}
	b, err := manifest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestTritonNodesAreInterpreted(t *testing.T) {
	for name, tt := range map[string]struct {
		address, old, new string
		outcome, parity   verify.Outcome
		code              string
	}{
		"mlp":              {mlpAddress, "", "", verify.NumericalPass, verify.Pass, ""},
		"norm":             {normAddress, "", "", verify.NumericalPass, verify.Pass, ""},
		"wrong on a GPU":   {mlpAddress, "    return out\n", "    return out * 2 if out.is_cuda else out\n", verify.Fail, verify.Fail, "slot_audit_failed"},
		"load past an end": {mlpAddress, "d + d + cols, mask=live)", "d + d + cols)", verify.Fail, verify.Pass, "out_of_bounds_load"},
		"does not compile": {normAddress, "tl.rsqrt", "tl.root", verify.Fail, verify.Fail, "candidate_kernel_does_not_compile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, seed := range sweep.Seeds(t, 20) {
				r := judge(t, starterIn(t, starter.Triton, tt.address, tt.old, tt.new), verify.Options{Model: node.Dense, Device: verify.CPU, Seed: seed})
				if r.Outcome != tt.outcome || r.ParityOutcome != tt.parity || tt.code != "" && !r.Problems.Has(tt.code) || tt.code == "" && r.Rows[0].Node.Replayed == 0 {
					t.Error(describe(r))
				}
			}
		})
	}
}

func TestFailureNamesTheAutotunedConfiguration(t *testing.T) {
	t.Parallel()
	const kernel = "def gated(both"
	// The grid is made for tiles of 512, so tiles of 16 leave columns unwritten.
	tuned := `gated_kernel = triton.autotune([triton.Config({"TILE": n}) for n in (512, 16)], key=[])(gated_kernel)` + "\n" + kernel
	b := starterIn(t, starter.Triton, mlpAddress, kernel, tuned, ", TILE=TILE)", ")")
	r := judge(t, b, verify.Options{Model: node.Dense, Device: verify.CPU})
	if r.Outcome != verify.Fail || !strings.Contains(r.Problems[0].Fix, "gated_kernel with TILE=16") {
		t.Error(describe(r))
	}
}

func TestGPUStartersInCUDA(t *testing.T) {
	gputest.Require(t)
	for _, address := range []string{mlpAddress, normAddress} {
		t.Run(address, func(t *testing.T) {
			t.Parallel()
			for _, seed := range sweep.Seeds(t, 20) {
				if r := judge(t, starterIn(t, starter.CUDA, address), verify.Options{Model: node.Dense, Device: verify.CUDA, Seed: seed}); r.Outcome != verify.Pass {
					t.Error(describe(r))
				}
			}
		})
	}
}
