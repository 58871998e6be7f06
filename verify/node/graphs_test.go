package node_test

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

// judgeUnderGraphs checks a case that is right in every eager call.
func judgeUnderGraphs(t *testing.T, c casefile.Case, device verify.Device) {
	passed, proof, graphs := verify.NumericalPass, verify.GraphsSimulated, verify.NoDecision
	if device == verify.CUDA {
		passed, proof, graphs = verify.Pass, verify.GraphsVerified, verify.Pass
	}
	for _, seed := range sweep.Seeds(t, 1) {
		r := judge(t, c.Bundle(t), verify.Options{Device: device, Model: c.Header["model"], Seed: seed})
		t.Log(describe(r))
		if r.ParityOutcome != verify.Pass {
			t.Fatalf("the audit gives %s", r.ParityOutcome)
		}
		if code := c.Header["cpu"]; code != "" && device == verify.CPU { // the fault lies behind a test of the device
			if r.Outcome != verify.NoDecision || !r.Problems.Has(code) {
				t.Fatalf("got %s, want NO_DECISION with %s", r.Outcome, code)
			}
		} else if c.Header["expect"] == "fail" {
			if code := cmp.Or(c.Header["code"], faults[c.Name]); r.Outcome != verify.Fail || r.Graphs.Decision != verify.Fail || r.Graphs.Code != code {
				t.Fatalf("got %s and %v, want FAIL with %s", r.Outcome, r.Graphs, code)
			}
		} else if last := r.Rows[len(r.Rows)-1]; r.Outcome != passed || last.Graph != proof || last.Node.Replayed == 0 || r.Graphs.Decision != graphs {
			t.Fatalf("got %s and %v, want %s with graph=%s", r.Outcome, r.Graphs, passed, proof)
		}
	}
}

func TestSimulatedGraphs(t *testing.T) {
	for _, c := range casefile.Glob(t, "testdata/graphs/*.txtar") {
		t.Run(c.Name, func(t *testing.T) {
			if c.Header["long"] != "" {
				sweep.OnlyLong(t)
			}
			t.Parallel()
			judgeUnderGraphs(t, c, verify.CPU)
		})
	}
}

func TestGPUGraphs(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	zoo := casefile.Glob(t, "testdata/zoo/graph-*.txtar")
	for _, c := range slices.Concat(zoo, casefile.Glob(t, "testdata/graphs/*.txtar")) {
		t.Run(c.Name, func(t *testing.T) {
			if c.Header["long"] != "" {
				sweep.OnlyLong(t)
			}
			t.Parallel()
			judgeUnderGraphs(t, c, verify.CUDA)
		})
	}
	for _, tt := range []struct {
		language       starter.Language
		address, model string
	}{
		{starter.Triton, "model.layers.*.mlp", node.Dense},
		{starter.Triton, "model.layers.*.input_layernorm", node.MoE},
		{starter.Torch, "model.layers.*", node.MoE},
	} {
		t.Run("starter "+tt.address, func(t *testing.T) {
			t.Parallel()
			files, err := tt.language.Node(tt.address)
			if err != nil {
				t.Fatal(err)
			}
			b, err := manifest.Load(files)
			if err != nil {
				t.Fatal(err)
			}
			r := judge(t, b, verify.Options{Model: tt.model, Strict: true})
			if t.Log(describe(r)); r.Outcome != verify.Pass || r.Graphs.Decision != verify.Pass || r.Rows[0].Machine.Device != verify.CUDA {
				t.Fatalf("got %s and %v, want graph proof on the GPU", r.Outcome, r.Graphs)
			}
		})
	}
}

func captureIdioms(t *testing.T, device string) {
	t.Parallel()
	torchtest.NeedSGLang(t)
	in, err := pyenv.Find(t.Context(), pyenv.Options{})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), in.Path, "-B", "testdata/idioms.py", device)
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH=."+string(os.PathListSeparator)+"../../internal/forkserver"), t.Output()
	if out, err := cmd.Output(); err != nil || !regexp.MustCompile(`^\d+ idioms\s+$`).Match(out) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestSimulationFollowsTheIdioms(t *testing.T) { captureIdioms(t, "cpu") }

func TestGPUCaptureFollowsTheIdioms(t *testing.T) {
	gputest.Require(t)
	captureIdioms(t, "cuda")
}
