package remote

import (
	"errors"
	"testing"

	"github.com/cacheon-go/cacheon/internal/forkserver"
	"github.com/cacheon-go/cacheon/verify"
)

func TestPlacement(t *testing.T) {
	h100 := forkserver.GPU{Architecture: "sm90", Memory: 80}
	on := func(gpus int, memory int64, backend string, graphs bool) verify.Machine {
		return verify.Machine{Device: verify.CUDA, Architecture: "sm90", GPUs: gpus, Memory: memory, Backend: backend, Graphs: graphs}
	}
	for _, tt := range []struct {
		gpus  []forkserver.GPU
		setup verify.Setup
		want  verify.Machine // zero for an error
	}{
		{nil, verify.Setup{Ranks: 1}, verify.Machine{Device: verify.CPU}},
		{nil, verify.Setup{Ranks: 1, Device: verify.CUDA}, verify.Machine{}},
		{[]forkserver.GPU{h100}, verify.Setup{Ranks: 1}, on(1, 80, "", true)},
		{[]forkserver.GPU{h100}, verify.Setup{Ranks: 2, Group: true}, verify.Machine{Device: verify.CPU, Backend: "gloo"}},
		{[]forkserver.GPU{h100}, verify.Setup{Ranks: 2, Group: true, Device: verify.CUDA}, on(1, 40, "gloo", false)},
		{[]forkserver.GPU{h100, h100}, verify.Setup{Ranks: 2, Group: true}, on(2, 80, "nccl", true)},
		{[]forkserver.GPU{h100, {Architecture: "sm80"}}, verify.Setup{Ranks: 2, Group: true}, verify.Machine{}},
	} {
		got, err := place(&forkserver.Survey{GPUs: tt.gpus, WhyNone: errors.New("none")}, tt.setup)
		if got != tt.want || (err != nil) != (tt.want == verify.Machine{}) {
			t.Errorf("%+v on %d GPUs = %+v, %v; want %+v", tt.setup, len(tt.gpus), got, err, tt.want)
		}
	}
}
