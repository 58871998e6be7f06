package native_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/cacheon-go/cacheon/verify/tensor"
	"github.com/google/go-cmp/cmp"
)

// A desk is a context and stream on which to call executors.
type desk struct {
	testing.TB
	rig    cudatest.Rig
	gpu    *cuda.Context
	stream *cuda.Stream
}

func newDesk(t testing.TB, rig cudatest.Rig) *desk {
	d := &desk{TB: t, rig: rig, gpu: rig.Open(t)}
	d.stream = d.newStream()
	return d
}

func (d *desk) ok(errs ...error) {
	d.Helper()
	if err := errors.Join(errs...); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) refuses(err error, text string) {
	d.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		d.Errorf("got %v, want an error with %q", err, text)
	}
}

func (d *desk) newStream() *cuda.Stream {
	s, err := d.gpu.NewStream(0)
	d.ok(err)
	return s
}

func (d *desk) zeros(shape ...int) native.Tensor {
	layout := tensor.Dense(catalog.Float32, shape...)
	b, err := d.gpu.Alloc(layout.Bytes())
	d.ok(err)
	d.ok(d.stream.Fill(b, []byte{0}), d.stream.Synchronize())
	return native.Tensor{Layout: layout, Buffer: b}
}

func (d *desk) executor(p plan) *native.Executor {
	d.Helper()
	e, err := native.NewExecutor(d.gpu, p.row(d).Artifact, p.images(d.rig))
	d.ok(err)
	return e
}

// marked requires the marks in the log since the last look.
func (d *desk) marked(log native.Tensor, why string, want ...uint32) {
	d.Helper()
	got := make([]uint32, log.Len())
	d.ok(d.gpu.Synchronize(), d.stream.Download(cuda.Bytes(got), log.Buffer), d.stream.Fill(log.Buffer, []byte{0}), d.stream.Synchronize())
	if got = got[1 : 1+got[0]]; !slices.Equal(got, want) {
		d.Errorf("%s: steps %v ran, want %v", why, got, want)
	}
}

func marks(names ...string) map[string][]string {
	kernels := map[string][]string{}
	for _, name := range names {
		kernels[name] = []string{"mark"}
	}
	return kernels
}

func TestLifecycle(t *testing.T) { testLifecycle(newDesk(t, cudatest.StandIn(t))) }

func TestGPULifecycle(t *testing.T) { testLifecycle(newDesk(t, cudatest.GPU(t))) }

func testLifecycle(d *desk) {
	const initialise, prepare, reset, run, destroy = 1, 2, 3, 4, 5
	log := d.zeros(64)
	at := uint64(log.Buffer.Ptr())
	e := d.executor(plan{slot: rmsnormSlot, kernels: marks("i", "p", "z", "r", "d"), toml: resource("state.s", "engine", "u32", 1<<20, extentOf("input.x")) +
		resource("prepared.p", "prepared", "f16", 256, extentOf("input.weight")) +
		mark("r", "step=7\nprelaunch=[{op='fill',target='output.out',value=-2}]", at, run, "output.out", "prepared.p", "state.s") +
		mark("d", "step=9\nrole='destroy'", at, destroy, "state.s") + mark("i", "step=0\nrole='init'", at, initialise, "state.s") +
		mark("z", "step=3\nrole='reset'", at, reset, "state.s") + mark("p", "step=2\nrole='prepare'", at, prepare, "prepared.p")})
	x, weight, out, other := d.zeros(2, 4), d.zeros(4), d.zeros(2, 4), d.zeros(2, 4)
	capture := func(s *cuda.Stream, weight native.Tensor) (*cuda.Graph, error) {
		return s.Capture(func() error {
			d.refuses(e.Close(), "during a graph capture")
			return e.Call(s, x, weight, out, 1e-6)
		})
	}

	d.ok(e.Call(d.stream, x, weight, out, 1e-6))
	d.marked(log, "the first call", initialise, prepare, reset, run)
	d.ok(e.Call(d.stream, out, weight, other, 1e-6))
	d.marked(log, "other tensors of the same shapes", reset, run)
	filled := make([]float32, 8)
	if d.ok(d.stream.Download(cuda.Bytes(filled), other.Buffer)); !slices.Equal(filled, slices.Repeat([]float32{-2}, 8)) {
		d.Errorf("a call that reuses a prepare left %v in its own output", filled)
	}
	d.ok(e.Call(d.stream, x, d.zeros(4), out, 1e-6))
	d.marked(log, "another weight", prepare, reset, run)
	d.ok(e.Call(d.stream, d.zeros(3, 4), weight, d.zeros(3, 4), 1e-6))
	d.marked(log, "state of another shape", initialise, reset, run)

	g, err := capture(d.stream, weight)
	d.ok(err)
	d.ok(d.stream.Replay(g), d.stream.Replay(g))
	d.marked(log, "two replays", reset, run, reset, run)
	_, err = capture(d.stream, d.zeros(4))
	d.refuses(err, "prepared.p: allocation: this cannot be done during a graph capture")

	side := d.newStream()
	d.ok(e.Call(side, x, weight, out, 1e-6), side.Close())
	d.marked(log, "another stream", initialise, prepare, reset, run)

	d.refuses(e.Call(d.stream, x, weight, out), "takes 4 arguments, not 3")
	d.refuses(e.Call(d.stream, x, 1.0, out, 1e-6), "input.weight: want a tensor")
	d.refuses(e.Call(d.stream, x, native.Tensor{Layout: x.Layout, Buffer: weight.Buffer}, out, 1e-6), "must have 32 bytes")
	d.ok(other.Buffer.Close())
	d.refuses(e.Call(d.stream, x, weight, other, 1e-6), "use after close")

	d.ok(e.Close())
	d.marked(log, "closing", destroy, destroy, destroy)
	d.refuses(e.Close(), "use after close")
	d.refuses(e.Call(d.stream, x, weight, out, 1e-6), "use after close")
	d.refuses(d.stream.Replay(g), "use after close")
}

func TestSpecialisation(t *testing.T) {
	d := newDesk(t, cudatest.StandIn(t))
	log := d.zeros(8)
	at := uint64(log.Buffer.Ptr())
	special := "metadata='m.json'\n" + mark("s", "plan='s'\nspecializes={'input.block_size'=128}\n"+
		"specialization_capability_requirements=[{source='input.block_size',capability_field='block_size'}]", at, 1, "output.block_scores")
	p := plan{slot: "attention.msa_block_score", kernels: marks("s", "g"), more: fstest.MapFS{"m.json": {Data: []byte(`{"capabilities": {"block_size": 128}}`)}}}
	p.toml = special + mark("g", "", at, 2, "output.block_scores")
	both, x := d.executor(p), d.zeros(1)
	d.ok(both.Call(d.stream, x, x, x, 128, x), both.Call(d.stream, x, x, x, int64(64), x))
	d.marked(log, "a matching call and another", 1, 2)
	p.toml = special
	d.refuses(d.executor(p).Call(d.stream, x, x, x, 64, x), "plan")
}

func TestResourceLimits(t *testing.T) {
	d := newDesk(t, cudatest.StandIn(t))
	log := d.zeros(1 << 14)
	step := mark("r", "", uint64(log.Buffer.Ptr()), 1, "output.out", "workspace.w")
	huge := d.executor(plan{slot: siluSlot, kernels: marks("r"), toml: resource("workspace.w", "call", "f64", 8, "{static=2147483647}") + resource("workspace.v", "call", "u8", 16, "{static=1}") +
		mark("r", "", 0, 1, "output.out", "workspace.w", "workspace.v")})
	x := d.zeros(5000)
	// The stand-in is smaller than the limit, and that is not the plan's fault.
	if err := huge.Call(d.stream, x, x); !errors.Is(err, cuda.ErrOutOfMemory) {
		t.Error(err)
	}
	d.refuses(d.executor(plan{slot: siluSlot, kernels: marks("r"), toml: resource("workspace.w", "call", "f64", 16, "{static=2147483647}") + step}).Call(d.stream, x, x), "limit of 16 GiB")

	before, _ := d.gpu.FreeMemory()
	e := d.executor(plan{slot: siluSlot, kernels: marks("r"), toml: resource("workspace.w", "call", "u8", 1, extentOf("input.x")) + step})
	for x.Shape[0] = 1; x.Shape[0] <= 4096; x.Shape[0]++ {
		d.ok(e.Call(d.stream, x, x))
	}
	d.refuses(e.Call(d.stream, x, x), "4096 buffers")
	d.ok(e.Close())
	if after, _ := d.gpu.FreeMemory(); after != before {
		t.Errorf("Close left %d objects", before-after)
	}
}

func TestKernelsBoundByOrder(t *testing.T) {
	d := newDesk(t, cudatest.StandIn(t))
	for names, want := range map[[2]string][]string{
		{"count", "geometry"}:   nil,
		{"a_geometry", "count"}: {`export "e" has kernels with equal parameter widths, which are bound in name order: a_geometry runs count, count runs geometry`},
	} {
		e := d.executor(plan{slot: siluSlot, kernels: map[string][]string{"e": {"geometry", "count"}}, toml: export("e", "", []string{"output.out"}, names[:],
			launch{names[0], "1", "1", []param{pointer(0)}, ""}, launch{names[1], "1", "1", []param{pointer(0)}, ""})})
		var got []string
		for _, w := range e.Problems() {
			got = append(got, w.Message)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestCallsAllocateNothing(t *testing.T) {
	d := newDesk(t, cudatest.StandIn(t))
	norm, silu := d.executor(twoPass(zeroSums)), d.executor(boxes())
	x, weight, out := d.zeros(2, 8), d.zeros(8), d.zeros(2, 4)
	eps := 1e-6
	if n := testing.AllocsPerRun(10, func() {
		eps *= 2
		if norm.Call(d.stream, x, weight, x, eps) != nil || silu.Call(d.stream, x, out) != nil {
			t.Fatal("a call failed")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkGPUPlanCall reports what a plan's call adds to the same work queued by hand.
func BenchmarkGPUPlanCall(b *testing.B) { benchmarkPlanCall(b, cudatest.GPU(b)) }

func BenchmarkPlanCall(b *testing.B) { benchmarkPlanCall(b, cudatest.StandIn(b)) }

func benchmarkPlanCall(b *testing.B, rig cudatest.Rig) {
	d := newDesk(b, rig)
	s, x, weight, out, sums := d.stream, d.zeros(1, 8), d.zeros(8), d.zeros(1, 4), d.zeros(8)
	module, err := d.gpu.LoadLibrary(rig.Image(b, d.gpu, "gate", "normalise", "square_sum"))
	d.ok(err)
	worked, err := native.NewExecutor(d.gpu, workedRow(b).Artifact, map[string]native.Image{"gate": {Data: rig.Source("gate")}})
	d.ok(err)
	k, norm := module.Kernels(), d.executor(twoPass(zeroSums))
	for name, calls := range map[string][2]func() error{
		"worked": {
			func() error { return worked.Call(s, x, out) },
			func() error { return s.Launch(k[0], cuda.Linear(4, 256), x.Buffer, out.Buffer, int32(1), int32(4)) },
		},
		"workspace": {
			func() error { return norm.Call(s, x, weight, x, 1e-6) },
			func() error {
				return errors.Join(s.Fill(sums.Buffer, make([]byte, 4)), s.Launch(k[2], cuda.Linear(64, 64), x.Buffer, sums.Buffer, int32(8), int32(4)),
					s.Launch(k[1], cuda.Linear(64, 64), x.Buffer, weight.Buffer, sums.Buffer, x.Buffer, float32(1e-6), int32(8), int32(4)))
			},
		},
	} {
		b.Run(name, func(b *testing.B) {
			const batch = 128 // fits in the driver's queue
			var times [2][]float64
			for b.Loop() {
				for i, call := range calls {
					err := s.Synchronize()
					start := time.Now()
					for n := 0; n < batch && err == nil; n++ {
						err = call()
					}
					if times[i] = append(times[i], float64(time.Since(start))/batch); err != nil {
						b.Fatal(err)
					}
				}
			}
			median := func(v []float64) float64 { return slices.Sorted(slices.Values(v))[len(v)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times[0]), "plan-ns/call")
			b.ReportMetric(median(times[1]), "hand-ns/call")
			b.ReportMetric(median(times[0])-median(times[1]), "added-ns/call")
		})
	}
}

func TestParameterKinds(t *testing.T) { testParameterKinds(newDesk(t, cudatest.StandIn(t))) }

func TestGPUParameterKinds(t *testing.T) { testParameterKinds(newDesk(t, cudatest.GPU(t))) }

// Parameters of each kind reach the kernel at the driver's offsets.
func testParameterKinds(d *desk) {
	const eps = 0.1
	for triple, want := range map[string][3]float64{
		"kind='packed_struct',fields=[{offset=8,scalar_type='i32',expression=" + expr("dim:0:0") + "},{offset=0,data_hex='feffffff'}]": {-2, 0, 16},
		"kind='cutlass_fast_divmod_i32_v1',expression=" + expr("7"):                                                                    {7, 0x92492493 - 1<<32, 2},
		"kind='cute_fast_divmod_i32_v1',expression=" + expr("7"):                                                                       {7, 0x24924925, 0x0201},
	} {
		params := []param{scalar("u8", "200"), scalar("i64", "0 1099511627776 sub"), scalar("i16", "0 3 sub"), scalar("f64", "scalar:1"), scalar("f32", "scalar:1"), {12, triple}, pointer(0)}
		e := d.executor(plan{slot: rmsnormSlot, kernels: map[string][]string{"e": {"widths"}},
			toml: export("e", "", []string{"output.out", "input.eps f64"}, []string{"k"}, launch{"k", "1", "1", params, ""})})
		out, got := d.zeros(16), make([]float64, 8)
		d.ok(e.Call(d.stream, out, out, out, eps), d.stream.Download(cuda.Bytes(got), out.Buffer))
		if diff := cmp.Diff(append([]float64{200, -1 << 40, -3, eps, float64(float32(eps))}, want[:]...), got); diff != "" {
			d.Errorf("%.30s (-want +got):\n%s", triple, diff)
		}
	}
}
