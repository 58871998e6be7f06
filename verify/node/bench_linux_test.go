package node_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
)

// againstStart times a verdict beside two plain starts of SGLang on the same model: that of its
// whole engine, which is what a miner starts without us, and that of its model runner alone.
func againstStart(b *testing.B, verdict func() time.Duration) {
	in, err := pyenv.Find(b.Context(), pyenv.Options{SGLang: true})
	if err != nil {
		b.Fatal(err)
	}
	worker, _ := filepath.Abs("../../internal/forkserver")
	start := func(part string) float64 {
		cmd := exec.CommandContext(b.Context(), in.Path, "-B", "testdata/plain_start.py", part)
		var log strings.Builder
		cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH=.:"+worker+":"+in.PythonPath(), "TMPDIR="+b.TempDir()), &log
		out, _ := cmd.StdoutPipe()
		began := time.Now()
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		var up time.Duration
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if lines.Text() == "up" {
				up = time.Since(began)
			}
		}
		if err := cmd.Wait(); up == 0 {
			b.Fatalf("%v\n%s", err, &log)
		}
		return up.Seconds()
	}
	var ours, engine, runner float64
	for b.Loop() {
		engine, runner = engine+start("engine"), runner+start("runner")
		ours += verdict().Seconds()
	}
	b.ReportMetric(ours/float64(b.N), "verify-s")
	b.ReportMetric(ours/engine, "verify/engine-start")
	b.ReportMetric(ours/runner, "verify/runner-start")
}

// BenchmarkWarmVerify runs verify --watch on a starter, and times each save until its answer is printed.
func BenchmarkWarmVerify(b *testing.B) {
	torchtest.NeedSGLang(b)
	command := filepath.Join(b.TempDir(), "cacheon")
	if out, err := exec.Command("go", "build", "-o", command, "../../cmd/cacheon").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	for _, address := range []string{"model.layers.*.mlp", "model.layers.*.input_layernorm", "queue_order", "tree_cache"} {
		b.Run(address, func(b *testing.B) {
			bundle := filepath.Join(b.TempDir(), "bundle")
			if out, err := exec.Command(command, "init", address, bundle).CombinedOutput(); err != nil {
				b.Fatalf("%v\n%s", err, out)
			}
			sources, _ := filepath.Glob(filepath.Join(bundle, "*", "*.py"))
			text, err := os.ReadFile(sources[0])
			if err != nil {
				b.Fatal(err)
			}
			watch := exec.Command(command, "verify", "--watch", "--json", "--model", node.Dense, "--device", "cpu", bundle)
			out, _ := watch.StdoutPipe()
			if err := watch.Start(); err != nil {
				b.Fatal(err)
			}
			defer watch.Wait()
			defer watch.Process.Signal(os.Interrupt)
			answers := json.NewDecoder(out)
			await := func() time.Duration {
				saved := time.Now()
				var answer json.RawMessage
				var r struct{ Outcome verify.Outcome }
				err := answers.Decode(&answer)
				waited := time.Since(saved)
				if err != nil || json.Unmarshal(answer, &r) != nil || !r.Outcome.Passed() || strings.Contains(string(answer), "graphs_not_verified") {
					b.Fatalf("%v\n%s", err, answer)
				}
				time.Sleep(2 * time.Second) // the next workers start now, and must not slow the start that is timed
				return waited
			}
			await()
			againstStart(b, func() time.Duration {
				text = append(text, "EDITED = True\n"...)
				if err := os.WriteFile(sources[0], text, 0o644); err != nil {
					b.Fatal(err)
				}
				return await()
			})
		})
	}
}

// BenchmarkColdVerify times a verdict from a new engine, and weighs the judge with its workers.
func BenchmarkColdVerify(b *testing.B) {
	torchtest.NeedSGLang(b)
	bundle := starterBundle(b, "model.layers.*.mlp")
	var peak int
	againstStart(b, func() time.Duration {
		began := time.Now()
		engine, last := node.New(node.Options{}), began
		r, err := engine.Verify(b.Context(), bundle, verify.Options{Model: node.Dense, Device: verify.CPU, Progress: func(string) {
			if time.Since(last) > 500*time.Millisecond {
				peak, last = max(peak, proportionalKB(os.Getpid())), time.Now()
			}
		}})
		if engine.Close(); err != nil || !r.Outcome.Passed() {
			b.Fatal(r, err)
		}
		return time.Since(began)
	})
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
}

var pss = regexp.MustCompile(`\nPss: +(\d+)`)

// proportionalKB sums the memory of a process and its descendants, and counts shared pages once.
func proportionalKB(pid int) int {
	dir := "/proc/" + strconv.Itoa(pid)
	var total int
	text, _ := os.ReadFile(dir + "/smaps_rollup")
	if m := pss.FindSubmatch(text); m != nil {
		total, _ = strconv.Atoi(string(m[1]))
	}
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(text)) {
			id, _ := strconv.Atoi(child)
			total += proportionalKB(id)
		}
	}
	return total
}
