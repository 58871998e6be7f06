package cuda_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/cuda/internal/dl"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
)

const loopInC = `
typedef struct { unsigned grid[3], block[3], shared; void *stream, *attrs; unsigned count; } Config;
int loop(int (*launch)(Config *, void *, void **, void **), void *f, void *stream, void *x, void *y, long count) {
	float a = 2;
	int n = 32, rc = 0;
	while (!rc && count--) {
		Config c = {{1, 1, 1}, {32, 1, 1}, 0, stream};
		void *params[] = {&a, &x, &y, &n};
		rc = launch(&c, f, params, 0);
	}
	return rc;
}`

// BenchmarkGPULaunch reports the host's time for a launch from Go and from C.
func BenchmarkGPULaunch(b *testing.B) { benchmarkLaunch(b, cudatest.GPU(b)) }

// BenchmarkLaunch shows the binding's own cost, as the difference of the two times.
func BenchmarkLaunch(b *testing.B) { benchmarkLaunch(b, cudatest.StandIn(b)) }

func benchmarkLaunch(tb *testing.B, rig cudatest.Rig) {
	b := newBench(tb, rig, rig.Image(tb, rig.Open(tb), "saxpy"))
	loop := get(dl.Open(cudatest.Library(tb, map[string]string{"main.c": loopInC}, "-O2")))(tb).Lookup("loop")
	k, x, y := b.kernel("saxpy"), b.upload(make([]byte, 128)), b.upload(make([]byte, 128))
	// A batch fits in the driver's queue, so that neither side waits for the device.
	const batch = 256
	fromGo := func() {
		for range batch {
			if err := b.stream.Launch(k, cuda.Linear(32, 32), float32(2), x, y, int32(32)); err != nil {
				tb.Fatal(err)
			}
		}
	}
	fromC := func() {
		if code := b.stream.LoopInC(loop, k, x.Ptr(), y.Ptr(), batch); code != 0 {
			tb.Fatal(code)
		}
	}
	var times [2][]float64
	for tb.Loop() {
		for i, launches := range []func(){fromGo, fromC} {
			b.ok(b.stream.Synchronize())
			start := time.Now()
			launches()
			times[i] = append(times[i], float64(time.Since(start))/batch)
		}
	}
	median := func(v []float64) float64 { return slices.Sorted(slices.Values(v))[len(v)/2] }
	tb.ReportMetric(0, "ns/op")
	tb.ReportMetric(median(times[0]), "go-ns/launch")
	tb.ReportMetric(median(times[1]), "c-ns/launch")
	tb.ReportMetric(median(times[0])/median(times[1]), "go/c")
	tb.ReportMetric(testing.AllocsPerRun(4, fromGo)/batch, "allocs/launch")
}
