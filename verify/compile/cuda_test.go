package compile_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/google/go-cmp/cmp"
)

// wantReport compares a report with its problems' places and what it compiled, each joined by commas.
func wantReport(t *testing.T, r *compile.Report, err error, problems, compiled string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var places []string
	for _, p := range r.Problems {
		t.Log(p)
		places = append(places, fmt.Sprintf("%s %s %s:%d", p.Severity, p.Code, p.Path, p.Line))
	}
	ok := !strings.Contains(problems, "error") && !strings.Contains(problems, "compile_incomplete")
	if diff := cmp.Diff([]any{ok, problems, compiled}, []any{r.OK, strings.Join(places, ", "), strings.Join(r.Compiled, ", ")}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCompileCUDAWithAnNVRTCThatLacksTheGPU(t *testing.T) {
	refuse := func(context.Context, nvrtc.Program) (*nvrtc.Result, error) {
		return nil, &nvrtc.CompileError{Log: "invalid value for --gpu-architecture"}
	}
	r, err := compile.CUDA(t.Context(), fstest.MapFS{"k.cu": {Data: []byte("__global__ void k() {}")}}, "k.cu", compile.Options{NVRTC: refuse})
	wantReport(t, r, err, "warning compile_incomplete k.cu:0", "")
}

func TestCompileCUDAGivesUpInTime(t *testing.T) {
	cudatest.NVRTC(t)
	source := fstest.MapFS{"k.cu": {Data: []byte("__global__ void k() {}\n")}}
	r, err := compile.CUDA(t.Context(), source, "k.cu", compile.Options{Timeout: time.Nanosecond})
	wantReport(t, r, err, "warning compile_incomplete k.cu:0", "")
}

func TestCompileCUDA(t *testing.T) {
	const kernel = "#include \"../inc/gain.cuh\"\n__global__ void k(float* x) { *x *= gain; }\n"
	const generic = "template <class T, int N = sizeof(T)>\n__global__ void __launch_bounds__(64)\nk(T* x) { x->absent(); }\n"
	for name, tt := range map[string]struct{ source, header, problems, compiled string }{
		"clean":      {kernel, "constexpr float gain = 2;", "", "src/k.cu"},
		"as saved":   {"\ufeff" + strings.ReplaceAll(kernel, "\n", "\r\n"), "\ufeffconstexpr float gain = 2;", "", "src/k.cu"},
		"in source":  {kernel, "", "error candidate_kernel_does_not_compile src/k.cu:2", ""},
		"in header":  {kernel, "\n\nconstexpr float gain = loss;", "error candidate_kernel_does_not_compile inc/gain.cuh:3", ""},
		"extension":  {kernel, "#include <torch/extension.h>", "warning compile_incomplete src/k.cu:0", ""},
		"worded":     {kernel, "#error cannot open source file", "error candidate_kernel_does_not_compile inc/gain.cuh:1", ""},
		"template":   {generic, "", "warning compile_incomplete src/k.cu:3", ""},
		"instance":   {generic + "template __global__ void k<float>(float*);", "", "error candidate_kernel_does_not_compile src/k.cu:3", ""},
		"unused":     {kernel + "template <class T> __device__ T f(T x) { return x; }", "constexpr float gain = 2;", "", "src/k.cu"},
		"no library": {kernel, "#include <cute/absent.hpp>", "warning compile_incomplete inc/gain.cuh:1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			cudatest.NVRTC(t)
			fsys := fstest.MapFS{"src/k.cu": {Data: []byte(tt.source)}, "inc/gain.cuh": {Data: []byte(tt.header)}}
			r, err := compile.CUDA(t.Context(), fsys, "src/k.cu", compile.Options{})
			wantReport(t, r, err, tt.problems, tt.compiled)
		})
	}
}
