package runner_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

func example(t testing.TB, name string) *manifest.Bundle {
	t.Helper()
	b, err := manifest.Open("../../examples/bundles/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestGPUTritonExample(t *testing.T) {
	gputest.Require(t)
	r := verifyBundle(t, example(t, "silu_triton"), verify.Options{})
	t.Log(show(r))
	if r.Outcome != verify.Pass || r.Graphs.Decision != verify.Pass {
		t.Error("want a pass with graphs verified")
	}
}

func TestGPUFaults(t *testing.T) {
	gputest.Require(t)
	for _, test := range []struct{ name, code, graphs string }{
		{"cuda-rmsnorm-item-sync", "kernel_raised", "graph_capture_failed"},
		{"cuda-silu-store-past-end", "out_of_bounds_store", "graph_verification_pass"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r := verifyBundle(t, casefile.Read(t, "testdata/kernels/"+test.name+".txtar").Bundle(t), verify.Options{Device: verify.CUDA})
			t.Log(show(r))
			if r.Outcome != verify.Fail || !r.Failures().Has(test.code) || r.Graphs.Code != test.graphs {
				t.Errorf("want a failure with %s and %s", test.code, test.graphs)
			}
		})
	}
}

// One GPU can hold NCCL and the graph sequence only at one rank. Two ranks share it over gloo.
func TestGPUCollectives(t *testing.T) {
	gputest.Require(t)
	for _, test := range []struct {
		name  string
		ranks int
	}{{"all-reduce-correct", 1}, {"moe-reduce-correct", 1}, {"epilogue-correct", 1}, {"all-reduce-correct", 2}} {
		t.Run(fmt.Sprintf("%s/%d", test.name, test.ranks), func(t *testing.T) {
			t.Parallel()
			c := casefile.Read(t, "testdata/kernels/"+test.name+".txtar")
			for _, file := range c.FS() {
				file.Data = bytes.ReplaceAll(file.Data, []byte(`"graph_safe": false`), []byte(`"graph_safe": true`))
			}
			r := verifyBundle(t, c.Bundle(t), verify.Options{Device: verify.CUDA, WorldSize: test.ranks})
			t.Log(show(r))
			for _, row := range r.Rows {
				want, sequence := verify.Pass, row.Cases[len(row.Cases)-1]
				if row.Machine.GPUs < test.ranks {
					want = verify.NumericalPass
				} else if row.Machine.Backend != "nccl" || sequence.Kind != verify.KindGraphSequence || sequence.Replays != 3 {
					t.Errorf("%s did not run its graph sequence over NCCL", row.Slot)
				}
				if row.Outcome != want {
					t.Errorf("%s: got %s, want %s", row.Slot, row.Outcome, want)
				}
			}
		})
	}
}

func TestGPULargeProbe(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	b := example(t, "silu_triton")
	r := verifyBundle(t, b, verify.Options{Large: true})
	probes := r.Rows[0].Probes
	huge := slices.IndexFunc(probes, func(c verify.Case) bool { return c.Name == "huge" })
	if huge < 0 || probes[huge].Outcome != verify.Pass || r.Outcome != verify.Pass {
		t.Errorf("want a pass that includes the probe of more than 2^31 elements:\n%s", show(r))
	}
}
