// Verify-cuda verifies a CUDA C kernel from Go, under CUDA graphs and with no
// Python. It needs an NVIDIA GPU and the CUDA toolkit's NVRTC and headers.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"os"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/native"
)

//go:embed silu.cu
var source []byte

var silu = native.Host{Name: "silu", Entry: func(c *native.Call) error {
	x, out := c.Tensor("x"), c.Tensor("out")
	rowStride := x.Stride(max(len(x.Shape)-2, 0))
	return c.Launch("silu_and_mul", cuda.Linear(out.Len(), 256),
		x.Buffer, out.Buffer, int64(out.Len()), int32(out.Width()), int32(rowStride))
}}

func main() {
	native.ServeIfChild(silu) // the kernel runs in a copy of this program

	slot, _ := catalog.Default().Slot("activation.silu_and_mul")
	kernel := native.New(native.Image{Name: "silu.cu", Data: source}, silu, native.Options{})
	report, err := verify.Run(context.Background(), slot, kernel, verify.Options{DType: catalog.BFloat16})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Rows[0])
	for _, p := range report.Problems {
		fmt.Println(p)
	}
	if !report.Outcome.Passed() {
		os.Exit(1)
	}
}
