package bench_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/runner"
)

// This example needs a GPU, and a Python with Torch and Triton.
func ExampleBundle() {
	b, err := manifest.Open("examples/bundles/silu_triton")
	if err != nil {
		log.Fatal(err)
	}
	r := runner.New(runner.Options{})
	defer r.Close()

	report, err := bench.Bundle(context.Background(), nil, b, r.Kernel, bench.Options{Share: 0.03})
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range report.Shapes {
		fmt.Printf("%s: %.3f (%.3f to %.3f) %s\n", s.Name(), s.Speedup, s.Low, s.High, s.Summary())
	}
	fmt.Println(report.Explanation)
}

// A kernel that does nothing is very fast, and is not timed.
func ExampleRun() {
	nothing := verify.Func(func(*verify.Call) error { return nil })
	report, err := bench.Run(context.Background(), silu, verify.Func(siluAndMul), nothing, bench.Options{
		Verify: verify.Options{Device: verify.CPU, Case: "shape-0"},
		Shapes: []reference.Shape{{{Key: "num_tokens", Value: 8}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Decision, report.Reason, report.Problems[0].Code)
	// Output: FAIL candidate_not_correct output_wrong
}
