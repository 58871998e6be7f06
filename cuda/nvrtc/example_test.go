package nvrtc_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/cacheon-go/cacheon/cuda/nvrtc"
)

// This needs NVRTC, but no GPU.
func ExampleCompile() {
	out, err := nvrtc.Compile(context.Background(), nvrtc.Program{
		Name:   "fill.cu",
		Source: `template <class T> __global__ void fill(T *x, T v) { x[threadIdx.x] = v; }`,
		Arch:   "sm_90",
		Names:  []string{"fill<float>"},
	})
	if refusal, ok := errors.AsType[*nvrtc.CompileError](err); ok {
		for _, d := range refusal.Diagnostics {
			fmt.Printf("%s:%d: %s\n", d.File, d.Line, d.Message)
		}
	} else if err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(out.Names["fill<float>"], "in", len(out.CUBIN), "bytes")
	}
}

// A program can tell a missing compiler from faulty source, and carry on without it.
func ExampleLoad() {
	compiler, err := nvrtc.Load("no/such/toolkit")
	if errors.Is(err, nvrtc.ErrUnavailable) {
		fmt.Println("no NVRTC there")
		return
	}
	major, minor := compiler.Version()
	fmt.Printf("NVRTC %d.%d\n", major, minor)
	// Output: no NVRTC there
}
