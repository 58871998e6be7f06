package python_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
)

// A pool verifies any number of bundles for the price of one import of Torch.
func Example() {
	ctx := context.Background()
	interpreter, err := python.Find(ctx, python.FindOptions{})
	if err != nil {
		log.Fatal(err)
	}
	pool := python.NewPool(interpreter, python.Options{})
	defer pool.Close()
	kernelFor := func(_ context.Context, b *manifest.Bundle, row manifest.Row) (verify.Kernel, error) {
		return pool.Kernel(b, row), nil
	}

	for _, name := range []string{"silu_torch", "silu_wrong"} {
		b, err := manifest.Open("../../examples/bundles/" + name)
		if err != nil {
			log.Fatal(err)
		}
		report, err := verify.Bundle(ctx, b, kernelFor, verify.Options{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name, report.Outcome)
	}
}

// A bundle with neither Triton nor CUDA sources has nothing to compile, and needs no Python.
func ExamplePool_Compile() {
	ctx := context.Background()
	b, err := manifest.Open("../../examples/bundles/silu_torch")
	if err != nil {
		log.Fatal(err)
	}
	var pool *python.Pool
	if python.UsesTriton(b) {
		interpreter, err := python.Find(ctx, python.FindOptions{Triton: true})
		if err != nil {
			log.Fatal(err)
		}
		pool = python.NewPool(interpreter, python.Options{})
		defer pool.Close()
	}
	report, err := pool.Compile(ctx, b, python.CompileOptions{Architecture: "sm90"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.OK, report.Compiled)
	// Output: true []
}
