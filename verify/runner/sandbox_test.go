package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

type noNVCC struct{ compile.Toolkit }

func (noNVCC) Build(context.Context, compile.Job) ([]compile.Built, error) {
	return nil, errors.New("no nvcc")
}

func TestNVRTCIncludesNoPrivateFile(t *testing.T) {
	cudatest.NVRTC(t)
	file := filepath.Join(t.TempDir(), "key.h")
	if err := os.WriteFile(file, []byte("#error swordfish\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	source := fstest.MapFS{"k.cu": {Data: fmt.Appendf(nil, "#include %q\n", file)}}
	for name, opts := range map[string]runner.Options{"default": {}, "launcher": {Launcher: []string{"env"}}, "off": {Sandbox: sandbox.Policy{Off: true}}} {
		r := runner.New(opts)
		defer r.Close()
		// nvcc has the last word on what NVRTC refuses, and must not read the file either.
		if report, err := r.CompileCUDA(t.Context(), source, "k.cu", compile.Options{Architecture: "sm90"}); !opts.Sandbox.Off &&
			(err != nil || report.OK || strings.Contains(report.Problems.Error(), "swordfish")) {
			t.Errorf("%s, with nvcc: got %+v, %v", name, report, err)
		}
		report, err := r.CompileCUDA(t.Context(), source, "k.cu", compile.Options{Architecture: "sm90", Toolkit: noNVCC{}})
		want := map[bool]string{true: "swordfish", false: "open source file"}[opts.Sandbox.Off]
		if err != nil || len(report.Problems) != 1 || !strings.Contains(report.Problems[0].Message, want) {
			t.Errorf("%s: got %+v, %v; want %q", name, report, err, want)
		}
	}
	report, err := compile.CUDA(t.Context(), source, "k.cu", compile.Options{Architecture: "sm90"})
	if err != nil || len(report.Problems) != 1 || !strings.Contains(report.Problems[0].Message, "open source file") {
		t.Errorf("with no runner: got %+v, %v", report, err)
	}
}

// BenchmarkContainment reports the median ratio of a cold verification's time to
// that of one with no sandbox. The aim is at most 1.05.
func BenchmarkContainment(b *testing.B) {
	find := python.FindOptions{Path: torchtest.Interpreter(b).Path}
	bundle, err := manifest.Load(os.DirFS("../../examples/bundles/silu_torch"))
	if err != nil {
		b.Fatal(err)
	}
	var ratios []float64
	for first := false; b.Loop(); first = !first {
		seconds := map[bool]float64{}
		for _, off := range []bool{first, !first} {
			began, r := time.Now(), runner.New(runner.Options{Python: find, Sandbox: sandbox.Policy{Off: off}})
			report, err := r.Verify(b.Context(), bundle, verify.Options{Device: verify.CPU})
			if r.Close(); err != nil || !report.Outcome.Passed() {
				b.Fatal(report, err)
			}
			seconds[off] = time.Since(began).Seconds()
		}
		ratios = append(ratios, seconds[false]/seconds[true])
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "x-uncontained")
}
