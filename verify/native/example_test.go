package native_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/native"
)

// A kernel that you trust can run in this process. The example needs a GPU.
func ExampleNew() {
	image := native.Image{Name: "rmsnorm.cu", Data: []byte(`
		extern "C" __global__ void rmsnorm(const float *x, const float *w, float *out, int rows, int d, float eps) {
			long long row = blockIdx.x * blockDim.x + threadIdx.x;
			if (row >= rows) return;
			float sum = 0;
			for (int i = 0; i < d; i++) sum += x[row * d + i] * x[row * d + i];
			for (int i = 0; i < d; i++) out[row * d + i] = x[row * d + i] * rsqrtf(sum / d + eps) * w[i];
		}`)}
	host := native.Host{Entry: func(c *native.Call) error {
		x := c.Tensor("x")
		return c.Launch("rmsnorm", cuda.Linear(max(x.Rows(), 1), 32),
			x.Buffer, c.Tensor("weight").Buffer, c.Tensor("out").Buffer, int32(x.Rows()), int32(x.Width()), float32(c.Float("eps")))
	}}

	slot, _ := catalog.Default().Slot("norm.rmsnorm")
	kernel := native.New(image, host, native.Options{InProcess: true})
	report, err := verify.Run(context.Background(), slot, kernel, verify.Options{DType: catalog.Float32})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Outcome)
}

// This verifies a bundle's launch plan over a CUBIN built elsewhere. It needs a
// GPU, and a main that begins with ServeIfChild.
func ExampleDirect() {
	bundle, err := manifest.Open("silu-direct")
	if err != nil {
		log.Fatal(err)
	}
	image, err := native.OpenImage("gate.cubin")
	if err != nil {
		log.Fatal(err)
	}
	row := bundle.Rows()[0]
	slot, _ := catalog.Default().Slot(row.Slot)
	kernel, err := native.Direct(slot, row, map[string]native.Image{"gate": image}, native.Options{})
	if err != nil {
		log.Fatal(err)
	}
	report, err := verify.Run(context.Background(), slot, kernel, verify.Options{Row: &row, DType: catalog.Float32})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Outcome)
}

// A machine that cannot run the kernel says nothing about it.
func ExampleOptions() {
	host := native.Host{Entry: func(*native.Call) error { return nil }}
	kernel := native.New(native.Image{}, host, native.Options{InProcess: true, Driver: "/nowhere/libcuda.so.1"})
	slot, _ := catalog.Default().Slot("activation.silu_and_mul")
	report, err := verify.Run(context.Background(), slot, kernel, verify.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Outcome, report.Problems[0].Code)
	// Output: NO_DECISION environment_unavailable
}
