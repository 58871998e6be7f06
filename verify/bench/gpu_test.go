package bench_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// Three shapes, told apart by their rows, hold three experiments in one run.
const sameRows, lessRows, moreRows = 1024, 1025, 1026

// repeating computes each row 24 times, times the factor for the shape.
func repeating(name string, work map[int]float64) native.Host {
	return native.Host{Name: name, Alignment: 16, Entry: func(c *native.Call) error {
		out := c.Tensor("out")
		blocks := 24 * float64(out.Rows())
		if factor, ok := work[out.Rows()]; ok {
			blocks *= factor
		}
		return c.Launch("repeat", cuda.Linear(int(blocks)*256, 256), c.Tensor("x").Buffer, out.Buffer, int32(out.Rows()), int32(out.Width()))
	}}
}

var steady, varied = repeating("steady", nil), repeating("varied", map[int]float64{lessRows: 0.97, moreRows: 1.03})

func TestGPUTellsThreePercent(t *testing.T) {
	gputest.Require(t)
	runs, allowed := 1, 0
	if sweep.Long() {
		runs, allowed = 20, 1
	}
	source, err := os.ReadFile("testdata/repeat.cu")
	if err != nil {
		t.Fatal(err)
	}
	image := native.Image{Name: "repeat.cu", Data: source}
	opts := bench.Options{Verify: verify.Options{Case: "shape-0"}, Shapes: []reference.Shape{shape(sameRows, 4096), shape(lessRows, 4096), shape(moreRows, 4096)}}
	var falseWins, wins, losses int
	for run := range runs {
		start := time.Now()
		opts.Verify.Seed = int64(100 * run)
		r, err := bench.Run(t.Context(), silu, native.New(image, steady, native.Options{}), native.New(image, varied, native.Options{}), opts)
		requireTimed(t, r, err)
		line := fmt.Sprintf("%.1fs %.2fµs", time.Since(start).Seconds(), 1e6*r.Shapes[0].BaselineSeconds)
		for _, s := range r.Shapes {
			line += fmt.Sprintf(" | %.4f [%.4f %.4f] control %.4f %s", s.Speedup, s.Low, s.High, s.Control, s.Summary())
		}
		t.Log(line, r.Clocks)
		falseWins += count(r.Shapes[0].Decision == stats.Pass)
		wins += count(r.Shapes[1].Decision == stats.Pass)
		losses += count(r.Shapes[2].Reason == stats.CandidateSlower)
	}
	t.Logf("of %d runs: %d wins against itself, %d wins with 3%% less work, %d called slower with 3%% more", runs, falseWins, wins, losses)
	if falseWins > allowed || min(wins, losses) < runs-2*allowed {
		t.Fail()
	}
}

func TestGPUAgreesWithDoBench(t *testing.T) {
	gputest.Require(t)
	pool := torchtest.TritonPool(t)
	dir := t.TempDir()
	if err := os.CopyFS(dir, starter.Public()); err != nil {
		t.Fatal(err)
	}
	b, err := manifest.Open(filepath.Join(dir, "silu_triton"))
	if err != nil {
		t.Fatal(err)
	}
	row := b.Rows()[0]
	args := []string{"testdata/do_bench.py", filepath.Join(dir, "silu_triton", row.Source), row.Entry}
	opts := bench.Options{Verify: verify.Options{Case: "shape-0"}, Rounds: 2}
	for _, tokens := range []int{2048, 4096, 16384} {
		opts.Shapes, args = append(opts.Shapes, shape(tokens, 4096)), append(args, fmt.Sprintf("%d,4096", tokens))
	}
	out, err := exec.CommandContext(t.Context(), torchtest.Interpreter(t).Path, args...).Output()
	theirs := strings.Fields(string(out))
	if err != nil || len(theirs) != len(opts.Shapes) {
		t.Fatalf("do_bench: %v: %s", err, out)
	}
	for _, opts.Eager = range []bool{false, true} {
		r, err := bench.Run(t.Context(), silu, pool.Kernel(b, row), pool.Kernel(b, row), opts)
		requireTimed(t, r, err)
		for i, s := range r.Shapes {
			want, _ := strconv.ParseFloat(theirs[i], 64)
			t.Logf("%s, graph %v: %.2f µs, do_bench %.2f µs, ratio %.3f; against itself %.4f [%.4f %.4f]", s.Name(), s.Graph, 1e6*s.CandidateSeconds, 1e6*want, s.CandidateSeconds/want, s.Speedup, s.Low, s.High)
			if want > 20e-6 && math.Abs(s.CandidateSeconds/want-1) > 0.05 {
				t.Errorf("%s is more than 5%% from do_bench", s.Name())
			}
		}
	}
}
