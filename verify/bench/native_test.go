package bench_test

import (
	"os"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/native"
)

func TestMain(m *testing.M) {
	native.ServeIfChild(steady, varied, prompt, late)
	os.Exit(m.Run())
}

func spinning(name string, delay time.Duration) native.Host {
	return native.Host{Name: name, Entry: func(c *native.Call) error {
		x, out := c.Tensor("x"), c.Tensor("out")
		if err := c.Launch("spin", cuda.Linear(1, 1), delay); err != nil {
			return err
		}
		return c.Launch("silu", cuda.Linear(out.Len(), 256), x.Buffer, out.Buffer, out.Len(), int32(out.Width()), int32(out.DType.Size()))
	}}
}

var prompt, late = spinning("prompt", 0), spinning("late", 2*time.Millisecond)

func requireTimed(t *testing.T, r *bench.Report, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Shapes) == 0 {
		t.Fatalf("%s\n%v", r.Explanation, r.Problems)
	}
}

// The whole path, in child processes on a stand-in driver: graphs, events and the check afterwards.
func TestNativeKernelsOnAStandIn(t *testing.T) {
	rig := cudatest.StandIn(t)
	image, where := native.Image{Data: rig.Source("silu", "spin")}, native.Options{Driver: rig.Driver}
	r, err := bench.Run(t.Context(), silu, native.New(image, late, where), native.New(image, prompt, where), small(2))
	requireTimed(t, r, err)
	if s := r.Shapes[0]; s.Speedup < 1 || !s.Graph || s.BaselineSeconds < 2e-3 {
		t.Errorf("%+v", s)
	}
}
