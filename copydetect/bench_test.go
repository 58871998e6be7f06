package copydetect

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/copydetect/internal/disguise"
	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/manifest"
)

// fastest returns the least of several timings, which is the one least disturbed.
func fastest(run func() time.Duration) time.Duration {
	best := run()
	for range 4 {
		best = min(best, run())
	}
	return best
}

// timeTake times Take on a fresh snapshot, so that parsing is counted.
func timeTake(b *testing.B, open func() *manifest.Bundle) time.Duration {
	return fastest(func() time.Duration {
		bundle := open()
		start := time.Now()
		if _, err := Take(bundle); err != nil {
			b.Fatal(err)
		}
		return time.Since(start)
	})
}

// peerTimer prints the seconds that each bundle takes, or 0 if the peer refuses it.
const peerTimer = `
import sys, time
from cacheon.copy_fingerprint import fingerprint_submitted_delta
for bundle in sys.argv[1:2] + sys.argv[1:]:
    start = time.perf_counter()
    try:
        fingerprint_submitted_delta(bundle)
        print(time.perf_counter() - start)
    except ValueError:
        print(0)
`

// BenchmarkTakeBesidePeer times both from the folder to the fingerprint, on one core.
func BenchmarkTakeBesidePeer(b *testing.B) {
	peer := os.Getenv("CACHEON_PEER")
	if peer == "" {
		b.Skip("CACHEON_PEER is not set")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var dirs []string
	var sizes []int
	add := func(bundle *manifest.Bundle) {
		text, _ := bundle.File("kernels/op.py")
		dirs, sizes = append(dirs, filepath.Join(b.TempDir(), "bundle")), append(sizes, len(text))
		if err := bundle.Extract(dirs[len(dirs)-1]); err != nil {
			b.Fatal(err)
		}
	}
	if os.Getenv("CACHEON_CORPUS") == "" {
		for _, c := range casefile.Glob(b, "testdata/copies/[mrs]*.txtar") {
			add(c.Sub("b").Bundle(b))
		}
	} else {
		for i, s := range corpus(b) {
			if i%15 == 0 && !s.cuda {
				add(bundleOf(b, false, s.text, ""))
			}
		}
	}
	cmd := exec.Command(cmp.Or(os.Getenv("CACHEON_PYTHON"), "python3"), append([]string{"-c", peerTimer}, dirs...)...)
	cmd.Dir, cmd.Stderr = peer, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatal(err)
	}
	var accepted []string
	size, theirs := 0, 0.0
	for i, line := range strings.Fields(string(out))[1:] { // the first run only warms it
		if seconds, _ := strconv.ParseFloat(line, 64); seconds > 0 {
			accepted, size, theirs = append(accepted, dirs[i]), size+sizes[i], theirs+seconds
		}
	}
	for b.Loop() {
		for _, dir := range accepted {
			bundle, err := manifest.Open(dir)
			if err == nil {
				_, err = Take(bundle)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	ours := b.Elapsed().Seconds() / float64(b.N)
	b.ReportMetric(float64(size)/1e6/ours, "MB/s")
	b.ReportMetric(float64(size)/1e6/theirs, "peer-MB/s")
	b.ReportMetric(theirs/ours, "x-peer")
}

// BenchmarkTakeScaling reports the cost of a byte in a large input over that in one a tenth its size.
func BenchmarkTakeScaling(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	chain := func(n int) string {
		var text strings.Builder
		text.WriteString("import torch\n")
		for i := range n {
			fmt.Fprintf(&text, "def step%d(x, w):\n    y = torch.tanh(x @ w) * %[1]d\n    return step%d(y + x, w) - y.sum()\n", i, i+1)
		}
		return text.String()
	}
	headers := func(n int) string {
		var text strings.Builder
		for i, rng := 0, rand.New(rand.NewPCG(1, 1)); text.Len() < n; i++ {
			fmt.Fprintf(&text, "/// Tile %d.\ntemplate <typename T, int N> struct Tile%[1]d {\n  __device__ void apply(T* out, int a, int b) {\n"+
				"    for (int i = 0; i < N; ++i) out[i * a] = %s;\n  }\n};\n", i, disguise.Arithmetic(rng, 5, "a", "b", "out[i]"))
		}
		return text.String()
	}
	for _, c := range []struct {
		name, small, large string
		cuda               bool
	}{{"chain-of-1000", chain(100), chain(1000), false}, {"headers-2MB", headers(2e5), headers(2e6), true}} {
		b.Run(c.name, func(b *testing.B) {
			perByte := func(text string) float64 {
				return timeTake(b, func() *manifest.Bundle { return bundleOf(b, c.cuda, text, "") }).Seconds() / float64(len(text))
			}
			for b.Loop() {
				small, large := perByte(c.small), perByte(c.large)
				b.ReportMetric(large/small, "large/small")
				b.ReportMetric(1e-6/large, "MB/s")
			}
		})
	}
}

// BenchmarkIndexScaling queries indexes in which every bundle holds the same
// launcher and helper beside three kernels of its own. A third of the queries are copies.
func BenchmarkIndexScaling(b *testing.B) {
	src := original(b, "rms-verbatim", "op.py")
	boilerplate := tritonImports + src[strings.Index(src, "def _plan"):]
	entry := func(first, second uint64) Entry {
		text := boilerplate + kernel(3*first, 10) + kernel(3*second+1, 10) + kernel(3*second+2, 10)
		return Entry{ID: fmt.Sprintf("%064d", second), Author: fmt.Sprint("miner", second%250), Fingerprint: printOf(b, false, text, "")}
	}
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	var queries []Entry
	for i := range uint64(300) {
		queries = append(queries, entry(map[bool]uint64{true: 31 * i, false: 1e6 + i}[i%3 == 0], 1e6+i+1))
	}
	for b.Loop() {
		ix, before := NewIndex(Options{}), heap()
		var cost []float64
		for _, size := range []int{10_000, 100_000} {
			for i := uint64(ix.Len()); i < uint64(size); i++ {
				if err := ix.Add(entry(i, i)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((heap()-before)/1e6, "index-MB")
			cost = append(cost, fastest(func() time.Duration {
				start := time.Now()
				for i, q := range queries {
					if r := ix.Check(q); (r.Verdict == Copy) != (i%3 == 0) {
						b.Fatalf("query %d among %d: %s", i, size, r.Reason)
					}
				}
				return time.Since(start)
			}).Seconds()/float64(len(queries)))
		}
		b.ReportMetric(1e6*cost[0], "µs/query-10k")
		b.ReportMetric(1e6*cost[1], "µs/query-100k")
		b.ReportMetric(cost[1]/cost[0], "100k/10k")
	}
}
