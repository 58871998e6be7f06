package scan_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/scan"
)

// BenchmarkColdCommand reports how many times faster the command is than the peer's
// scan, each a new process: `scan` of a starter, and `check --static` of the bundle
// that CACHEON_BUNDLE names.
func BenchmarkColdCommand(b *testing.B) {
	b.Run("scan", func(b *testing.B) { besidePeer(b, "../examples/bundles/silu_triton", "scan") })
	if bundle := os.Getenv("CACHEON_BUNDLE"); bundle != "" {
		b.Run("check", func(b *testing.B) { besidePeer(b, bundle, "check", "--static") })
	}
}

func besidePeer(b *testing.B, bundle string, args ...string) {
	binary := filepath.Join(b.TempDir(), "cacheon")
	theirs := func() *exec.Cmd { return peer(b, "-m", "cacheon.cli", "scan", bundle) }
	timed := func(cmd *exec.Cmd) time.Duration {
		start := time.Now()
		if out, err := cmd.Output(); err != nil {
			b.Fatalf("%v: %v\n%s", cmd, err, out)
		}
		return time.Since(start)
	}
	timed(theirs()) // fills Python's bytecode cache
	timed(exec.Command("go", "build", "-o", binary, "../cmd/cacheon"))
	// The two take turns, so that a drift in the machine's speed falls on both.
	var ours, peers []float64
	for b.Loop() {
		peers = append(peers, timed(theirs()).Seconds())
		for range 5 {
			ours = append(ours, timed(exec.Command(binary, append(args, bundle)...)).Seconds())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1e3*ordered.Median(ours), "ms")
	b.ReportMetric(1e3*ordered.Median(peers), "peer-ms")
	b.ReportMetric(ordered.Median(peers)/ordered.Median(ours), "x-peer")
}

// lines repeats a template for i from 0, with %[1]d for i and %[2]d for i+1.
func lines(n int, template string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.NewReplacer("%[1]d", fmt.Sprint(i), "%[2]d", fmt.Sprint(i+1)).Replace(template))
	}
	return b.String()
}

func inOneFile(head, template, tail string) func(n int) map[string]string {
	return func(n int) map[string]string {
		return map[string]string{"kernels/act.py": kernel + head + lines(10*n, template) + tail}
	}
}

func inManyFiles(head, template string) func(n int) map[string]string {
	return func(n int) map[string]string {
		files := map[string]string{"kernels/act.py": kernel + lines(n, head) + "def run(x, out):\n" + lines(n, " f%[1]d(x)\n")}
		for i := range n {
			files[fmt.Sprintf("m%d.py", i)] = fmt.Sprintf(template, i, (i+1)%n)
		}
		return files
	}
}

// shapes are bundles of size n that strain one part of the scan each.
var shapes = map[string]func(n int) map[string]string{
	"files":      inManyFiles("from m%[1]d import f%[1]d\n", "import m%[2]d\ndef f%[1]d(x):\n"+strings.Repeat(" y = m%[2]d.f%[2]d(x) + 1\n", 20)),
	"stars":      inManyFiles("from m%[1]d import *\n", "from m%[2]d import *\ndef f%[1]d(x): f%[2]d(x)\n"),
	"calls":      inOneFile("def run(x, out): f0(x)\n", "def f%[1]d(x): f%[2]d(x).item()\n", ""),
	"kernels":    inOneFile("def run(x, out): k0[1](x)\n", "@triton.jit\ndef k%[1]d(n): k%[2]d(triton.cdiv(n, 2))\n", ""),
	"aliases":    inOneFile("a0 = triton\n", "a%[2]d = a%[1]d.x\n", entry),
	"rebinding":  inOneFile("", "def run(x, out): run(x, out)\n", ""),
	"parameters": inOneFile("@triton.jit\ndef run(", "a%[1]d=triton.cdiv(a%[2]d, 2), ", "): pass\n"),
	"strings":    inOneFile(entry+"s = (", "'a\\n' f'{x=}'\n", ")\n"),
}

// BenchmarkScaling reports the time for a bundle of size 4,000 over that for one of 400. Linear is 10.
func BenchmarkScaling(b *testing.B) {
	for name, shape := range shapes {
		b.Run(name, func(b *testing.B) {
			small, large := shape(400), shape(4000)
			timed := func(files map[string]string) time.Duration {
				bundle, start := load(b, files), time.Now()
				run(b, bundle, scan.Options{})
				return time.Since(start)
			}
			var tenSmall, oneLarge time.Duration
			for b.Loop() {
				for range 10 {
					tenSmall += timed(small)
				}
				oneLarge += timed(large)
			}
			b.ReportMetric(10*oneLarge.Seconds()/tenSmall.Seconds(), "large/small")
		})
	}
}
