package node_test

import (
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

func TestOutgrowingACPU(t *testing.T) {
	t.Parallel()
	torchtest.NeedSGLang(t)
	engine := node.New(node.Options{Sandbox: sandbox.Policy{Memory: 2 << 30}})
	defer engine.Close()
	const source = "import time\ndef run(*args, **kwargs):\n    held = b'x' * (2 << 30)\n    time.sleep(60)\n"
	for address, want := range map[string]struct {
		outcome verify.Outcome
		kind    verify.FaultKind
	}{
		"model.norm": {verify.NoDecision, verify.FaultMemory},
		"tree_cache": {verify.Fail, verify.FaultDied},
	} {
		r, err := engine.Verify(t.Context(), entryAt(t, address, source), verify.Options{Device: verify.CPU})
		if err != nil {
			t.Fatal(err)
		}
		if r.Outcome != want.outcome || !r.Problems.Has(string(want.kind)) || !strings.Contains(describe(r), "for want of memory") {
			t.Errorf("%s: got %s; want %v", address, describe(r), want)
		}
	}
}
