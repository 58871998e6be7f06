package resolve

import (
	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
)

// Route returns the one row of a slot whose domain holds the call, as a pointer
// into rows. If none does, or several do, it returns nil: the stock kernel runs.
// The call may use any spelling; the error is that of [manifest.Call.Normal].
func Route(rows []manifest.Row, slot string, call manifest.Call) (*manifest.Row, error) {
	call, err := call.Normal()
	if err != nil {
		return nil, err
	}
	var chosen *manifest.Row
	for i := range rows {
		if row := &rows[i]; row.Slot == slot && row.Domain.Contains(call) {
			if chosen != nil {
				return nil, nil
			}
			chosen = row
		}
	}
	return chosen, nil
}

// NodeCall describes a call of a node by all that the engine's routing sees:
// the dtype and last dimension of its first floating tensor, the GPU's
// architecture (empty on a CPU), and whether a CUDA graph is being captured.
func NodeCall(dtype catalog.DType, lastDim int, architecture string, capturing bool) manifest.Call {
	call := manifest.Call{"dtype": string(dtype), "last_dim": lastDim, "graph_mode": "eager"}
	if architecture != "" {
		call["architecture"] = architecture
	}
	if capturing {
		call["graph_mode"] = "cuda_graph"
	}
	return call
}
