package runner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
)

// One runner serves many bundles. This needs a Python with Torch.
func Example() {
	r := runner.New(runner.Options{})
	defer r.Close()
	for _, name := range []string{"silu_torch", "silu_wrong"} {
		b, err := manifest.Open("../../examples/bundles/" + name)
		if err != nil {
			log.Fatal(err)
		}
		report, err := r.Verify(context.Background(), b, verify.Options{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name, report.Outcome, report.Failures())
	}
}

// What the machine lacks is never held against a bundle.
func ExampleRunner_Verify() {
	b, err := manifest.Open("../../examples/bundles/silu_torch")
	if err != nil {
		log.Fatal(err)
	}
	r := runner.New(runner.Options{Python: python.FindOptions{Path: "no/such/python"}})
	defer r.Close()
	report, err := r.Verify(context.Background(), b, verify.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Outcome, report.Problems[0].Code)
	// Output: NO_DECISION environment_unavailable
}
