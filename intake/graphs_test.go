package intake

import (
	"testing"

	"github.com/cacheon-go/cacheon/verify"
)

func TestOnlyGraphProofPassesTheGraphsGateOfNodes(t *testing.T) {
	for decision, want := range map[verify.Outcome]GateStatus{verify.Pass: GatePassed, verify.Fail: GateFailed, verify.NoDecision: GateNotRun} {
		if g := nodeGraphs(&verify.Report{Graphs: verify.GraphVerdict{Decision: decision}}); g.Status != want {
			t.Errorf("%s gives %+v", decision, g)
		}
	}
}
