// Command own-slot adds a slot to the catalog, with its reference, and takes a
// bundle for it through every gate. It needs a Python with Torch.
//
//	go run ./examples/own-slot examples/own-slot/bundle
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

const id = "activation.relu2"

// extendedCatalog returns the built-in catalog with one more slot and its target.
func extendedCatalog() (*catalog.Catalog, error) {
	spec := catalog.Default().Spec()
	spec.Slots = append(spec.Slots, catalog.Slot{
		ID:   id,
		Args: []catalog.Arg{{Name: "x", Kind: catalog.Input}, {Name: "out", Kind: catalog.Output}},
	})
	spec.Targets = append(spec.Targets, catalog.Target{
		ID: id, Mode: catalog.ModeSlot, Members: []string{id},
		Contract: &catalog.Contract{
			SlotID: id, Kind: catalog.Op, Entry: "relu2", DynamicInputs: []string{"x"},
			InputABIID: "relu2.input.v1", OutputABIID: "relu2.output.v1", ReferenceID: "relu2.reference.v1",
			VerificationProfileID: "relu2.verify.v1", BindingFamilyID: "relu2.v1",
			Correctness: catalog.Correctness{Mode: catalog.AllClose},
			Tolerances:  []catalog.Tolerance{{DType: catalog.BFloat16, Atol: "0.001", Rtol: "0.01"}},
		},
	})
	return catalog.New(spec)
}

// definition says what the slot is tested on.
func definition(slot catalog.Slot) *reference.Definition {
	shape := reference.Shape{{Key: "num_tokens", Value: 8}, {Key: "d", Value: 1024}}
	return &reference.Definition{
		Slot:   slot,
		Shapes: []reference.Shape{shape, shape.With("num_tokens", 128)},
		Extra: func(reference.Config) []reference.Probe {
			return []reference.Probe{{Name: "odd-width", Why: "a width that fills no tile", Shape: shape.With("d", 129)}}
		},
		Build: func(c *reference.Case) error {
			layout := tensor.Dense(c.Config.DType, c.Shape.Int("num_tokens"), c.Shape.Int("d"))
			normal := func(t *tensor.Tensor, src reference.Source) { src.Normal(t, 1) }
			c.Inputs = []reference.Input{{Name: "x", Layout: layout, Fill: normal}}
			c.Outputs = []reference.Output{{Name: "out", Layout: layout}}
			c.Call["last_dim"] = c.Shape.Int("d")
			c.Compute = relu2
			return nil
		},
	}
}

// relu2 is the trusted result.
func relu2(_ context.Context, ranks []reference.Values) ([]reference.Expected, error) {
	x := ranks[0]["x"]
	values := x.Float32s()
	for i, v := range values {
		values[i] = max(v, 0) * max(v, 0)
	}
	return []reference.Expected{{Name: "out", Value: tensor.Of(catalog.Float32, values, x.Shape...)}}, nil
}

func check(ctx context.Context, path string) (*intake.Report, error) {
	cat, err := extendedCatalog()
	if err != nil {
		return nil, err
	}
	slot, _ := cat.Slot(id)
	return intake.Check(ctx, intake.Request{Path: path}, intake.Options{
		Rules:  intake.Rules{Catalog: cat},
		Verify: verify.Options{Definitions: []*reference.Definition{definition(slot)}},
	})
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: own-slot BUNDLE")
	}
	report, err := check(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, gate := range report.Gates {
		fmt.Printf("%-8s %-8s %s\n", gate.Name, gate.Status, problem.Escape(gate.Note))
		for _, p := range gate.Problems {
			fmt.Println("   ", p)
		}
	}
	if !report.OK {
		log.Fatal(report.Decision)
	}
}
