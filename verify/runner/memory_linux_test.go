package runner_test

import (
	"fmt"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// outgrow is an entry that holds a number of GiB.
const outgrow = "import time\ndef run(x, out):\n    held = b'x' * (%d << 30)\n    time.sleep(60)\n"

func TestOutgrowingACPUDecidesNothing(t *testing.T) {
	t.Parallel()
	r := runner.New(runner.Options{Python: python.FindOptions{Path: torchtest.Interpreter(t).Path}, Sandbox: sandbox.Policy{Memory: 1 << 30}})
	defer r.Close()
	for name, b := range map[string]*manifest.Bundle{
		"a call":    inline(t, "activation.silu_and_mul", "", "{}", fmt.Sprintf(outgrow, 1)),
		"an import": inline(t, "activation.silu_and_mul", "", "{}", fmt.Sprintf(outgrow, 1)+"run(0, 0)\n"),
		"one rank":  inline(t, allReduce, "", "{}", reduceHeader+"    if dist.get_rank(group):\n        held = b'x' * (1 << 30)\n        time.sleep(60)\n"+reduceBody),
	} {
		report, err := r.Verify(t.Context(), b, verify.Options{Device: verify.CPU})
		if err != nil || report.Outcome != verify.NoDecision || report.ParityOutcome != verify.NoDecision || !report.Problems.Has(string(verify.FaultMemory)) {
			t.Errorf("%s: got %+v, %v", name, report, err)
		}
	}
}

func TestGPUOutgrowingTheHostFails(t *testing.T) {
	gputest.Require(t)
	r := runner.New(runner.Options{Python: python.FindOptions{Path: torchtest.Interpreter(t).Path}, Sandbox: sandbox.Policy{Memory: 8 << 30}})
	defer r.Close()
	report, err := r.Verify(t.Context(), inline(t, "activation.silu_and_mul", "", "{}", fmt.Sprintf(outgrow, 8)), verify.Options{Device: verify.CUDA})
	if err != nil || report.Outcome != verify.Fail || !report.Problems.Has(string(verify.FaultMemory)) {
		t.Errorf("got %+v, %v", report, err)
	}
}
