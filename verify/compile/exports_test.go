package compile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/compile"
)

func TestAnImageMustFitItsExport(t *testing.T) {
	cudatest.NVRTC(t)
	b := casefile.Read(t, "../../manifest/direct/testdata/workspace-and-two-kernels.txtar").Bundle(t)
	admission, err := verify.Admit(t.Context(), b, verify.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const sum, refused = `extern "C" __global__ void square_sum(float*, float*) {}`, "error kernel_load_failed manifest.toml:8"
	file := filepath.Join(t.TempDir(), "k.cu")
	for source, want := range map[string]string{
		sum + `extern "C" __global__ void apply(float*, float*, float*, float*, float) {}`:  "",
		sum + `extern "C" __global__ void apply(float*, float*, float*, float*, double) {}`: refused,
		sum: refused,
	} {
		if err := os.WriteFile(file, []byte(source), 0o644); err != nil {
			t.Fatal(err)
		}
		r, err := compile.Bundle(t.Context(), admission, nil, compile.Options{ImageFiles: map[string]string{"two_pass": file}})
		wantReport(t, r, err, want, "k.cu")
	}
	if _, err := compile.Bundle(t.Context(), admission, nil, compile.Options{ImageFiles: map[string]string{"two_passes": file}}); err == nil {
		t.Error("an image for no export was taken")
	}
}
