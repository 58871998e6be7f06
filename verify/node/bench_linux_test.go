package node_test

import (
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

// plainStarter returns a function that starts SGLang's model runner once, as it comes, on the dense miniature.
func plainStarter(b *testing.B) func() {
	torchtest.NeedSGLang(b)
	in, err := pyenv.Find(b.Context(), pyenv.Options{SGLang: true})
	if err != nil {
		b.Fatal(err)
	}
	worker, _ := filepath.Abs("../../internal/forkserver")
	plainStart := func() {
		cmd := exec.Command(in.Path, "testdata/plain_start.py")
		cmd.Env = append(os.Environ(), "PYTHONPATH=.:"+worker+":"+in.PythonPath(), "PYTHONPYCACHEPREFIX="+filepath.Join(os.TempDir(), "cacheon-bench-bytecode"), "PYTHONDONTWRITEBYTECODE=")
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
	}
	plainStart() // fills its byte-code cache
	return plainStart
}

// BenchmarkWarmVerify sets a verdict from an engine that has given one before, as under
// verify --watch, against one plain start of SGLang's model runner on the same model.
func BenchmarkWarmVerify(b *testing.B) {
	plainStart := plainStarter(b)
	for _, address := range []string{"model.layers.*.mlp", "model.layers.*.input_layernorm", "queue_order", "tree_cache"} {
		b.Run(address, func(b *testing.B) {
			bundle := starterBundle(b, address)
			verdict := func() {
				if r, err := shared().Verify(b.Context(), bundle, verify.Options{Model: node.Dense, Device: verify.CPU}); err != nil || !r.Outcome.Passed() {
					b.Fatal(r, err)
				}
			}
			verdict()
			var ours, plain time.Duration
			for b.Loop() {
				start := time.Now()
				plainStart()
				plain += time.Since(start)

				start = time.Now()
				verdict()
				ours += time.Since(start)
			}
			b.ReportMetric(ours.Seconds()/float64(b.N), "verify-s")
			b.ReportMetric(ours.Seconds()/plain.Seconds(), "verify/start")
		})
	}
}

// BenchmarkColdVerify sets a cold verdict against one plain start of SGLang's
// model runner on the same model, and weighs the judge with its workers.
func BenchmarkColdVerify(b *testing.B) {
	plainStart, bundle := plainStarter(b), starterBundle(b, "model.layers.*.mlp")
	var ours, plain time.Duration
	var peak int
	for b.Loop() {
		start := time.Now()
		plainStart()
		plain += time.Since(start)

		start = time.Now()
		engine := node.New(node.Options{})
		last := time.Now()
		r, err := engine.Verify(b.Context(), bundle, verify.Options{Model: node.Dense, Progress: func(string) {
			if time.Since(last) > 200*time.Millisecond {
				peak, last = max(peak, proportionalKB(os.Getpid())), time.Now()
			}
		}})
		engine.Close()
		ours += time.Since(start)
		if err != nil || !r.Outcome.Passed() {
			b.Fatal(r, err)
		}
	}
	b.ReportMetric(ours.Seconds()/float64(b.N), "verify-s")
	b.ReportMetric(ours.Seconds()/plain.Seconds(), "verify/start")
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
