package cuda_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// This compiles a kernel, launches it, and replays it as a graph. It needs a GPU.
func Example() {
	const source = `extern "C" __global__ void scale(float *x, float by, int n) {
		int i = blockIdx.x * blockDim.x + threadIdx.x;
		if (i < n) x[i] *= by;
	}`
	gpu := must(cuda.Open(0))
	defer gpu.Close() // and all that it makes

	compiled := must(nvrtc.Compile(context.Background(), nvrtc.Program{Source: source, Arch: gpu.Device().Arch()}))
	scale := must(must(gpu.LoadModule(compiled.CUBIN)).Kernel("scale"))

	values := []float32{1, 2, 3}
	x, s := must(gpu.Alloc(4*len(values))), must(gpu.NewStream(0))
	double := func() error {
		return s.Launch(scale, cuda.Linear(len(values), 256), x, float32(2), int32(len(values)))
	}
	graph := must(s.Capture(double))
	if err := cmp.Or(s.Upload(x, cuda.Bytes(values)), double(), s.Replay(graph), s.Download(cuda.Bytes(values), x)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values) // [4 8 12]
}

// A program that can do without a GPU needs no build tag.
func ExampleLoad() {
	_, err := cuda.Load("/nowhere/libcuda.so.1")
	fmt.Println(errors.Is(err, cuda.ErrUnavailable))
	// Output: true
}

func ExampleLinear() {
	config := cuda.Linear(1000, 256)
	fmt.Println(config.Grid.X, "blocks of", config.Block.X)
	// Output: 4 blocks of 256
}
