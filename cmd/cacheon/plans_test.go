package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
)

// The stand-in driver is too slow for all but a small shape.
func TestVerifyPlans(t *testing.T) { testVerifyPlans(t, cudatest.StandIn(t), "--case", "shape-0") }

func TestGPUVerifyPlans(t *testing.T) { testVerifyPlans(t, cudatest.GPU(t)) }

// A plan that faults gets a verdict, and the next bundle is still verified.
func testVerifyPlans(t *testing.T, rig cudatest.Rig, flags ...string) {
	t.Setenv("CACHEON_LIBCUDA", rig.Driver)
	worked := workedPlan(t)
	wild := bytes.Replace(worked, []byte(`{kind="pointer",size=8,binding=0}`),
		[]byte(`{kind="scalar",size=8,scalar_type="u64",expression={schema="cacheon.cuda-expression-dag.v1",result=0,nodes=[{op="const",value=256}]}}`), 1)
	args := slices.Concat([]string{"verify", "--json", "--dtype", "float32", "--cubin", gateImage(t, rig.Source("gate"))},
		flags, []string{unpack(t, wild), unpack(t, worked)})

	var stdout, stderr strings.Builder
	status := run(t.Context(), args, nil, &stdout, &stderr)
	var got []string
	for line := range strings.Lines(stdout.String()) {
		var report struct {
			Outcome  string
			Rows     []struct{ Graph string }
			Problems []struct{ Severity, Code string }
		}
		if err := json.Unmarshal([]byte(line), &report); err != nil || len(report.Rows) != 1 {
			t.Fatalf("%v: %s", err, line)
		}
		summary := report.Outcome + " " + report.Rows[0].Graph
		for _, p := range report.Problems {
			if p.Severity == "error" {
				summary += " " + p.Code
			}
		}
		got = append(got, summary)
	}
	if diff := cmp.Diff([]string{"FAIL NOT_VERIFIED device_fault", "PASS verified"}, got); diff != "" || status != 2 {
		t.Errorf("exit status %d; (-want +got):\n%s\n%s%s", status, diff, &stdout, &stderr)
	}
}

// Both bundles name their export "gate", and each must get its own image.
func TestGPUBenchPlans(t *testing.T) {
	good := gateImage(t, cudatest.GPU(t).Source("gate"))
	candidate, baseline := unpack(t, workedPlan(t)), unpack(t, workedPlan(t))
	for image, want := range map[string]string{good: `"speedup"`, gateImage(t, []byte("#error only in the baseline\n")): "only in the baseline"} {
		var stdout, stderr strings.Builder
		run(t.Context(), []string{
			"bench", "--json", "--parity", "--dtype", "float32", "--shape", "num_tokens=8,d=1024", "--rounds", "2",
			candidate, "--cubin", good, "--baseline", baseline, "--baseline-cubin", image,
		}, nil, &stdout, &stderr)
		var report struct{ Shapes []any }
		err := json.Unmarshal([]byte(stdout.String()), &report)
		if timed := len(report.Shapes) > 0; err != nil || timed != (image == good) || !strings.Contains(stdout.String(), want) {
			t.Errorf("want %s, got %v:\n%s%s", want, err, &stdout, &stderr)
		}
	}
}

func workedPlan(t *testing.T) []byte {
	archive, err := os.ReadFile("../../verify/native/testdata/worked-silu.txtar")
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

// gateImage returns the value of a --cubin flag.
func gateImage(t *testing.T, source []byte) string {
	file := filepath.Join(t.TempDir(), "gate.cu")
	if err := os.WriteFile(file, source, 0o600); err != nil {
		t.Fatal(err)
	}
	return "gate=" + file
}

func unpack(t *testing.T, archive []byte) string {
	dir := t.TempDir()
	files, err := txtar.FS(txtar.Parse(archive))
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
