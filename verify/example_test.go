package verify_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A collective needs no Python either: each rank is a goroutine.
func ExampleRun() {
	kernel := verify.Func(func(c *verify.Call) error {
		values := c.Tensor("x").Float32s()
		if err := c.AllReduce(values); err != nil {
			return err
		}
		out := c.Tensor("out")
		out.Write(values[:len(values)-out.Width()], 0) // one row short
		return nil
	})
	slot, _ := catalog.Default().Slot("collective.all_reduce")
	report, err := verify.Run(context.Background(), slot, kernel, verify.Options{Case: "shape-1"})
	if err != nil {
		log.Fatal(err)
	}
	miss := report.Rows[0].Cases[0].Comparison.Miss
	fmt.Println(report.Outcome, miss.Index, miss.Pattern)
	// Output: FAIL [8 0] last row never written
}

// A slot of your own needs a signature, a comparator and a reference.
func ExampleRun_ownSlot() {
	slot := catalog.Slot{
		ID: "activation.relu", Kind: catalog.Block,
		Args:        []catalog.Arg{{Name: "x", Kind: catalog.Input}, {Name: "out", Kind: catalog.Output}},
		Correctness: catalog.Correctness{Mode: catalog.AllClose},
		Contract:    catalog.Contract{DynamicInputs: []string{"x"}, Tolerances: []catalog.Tolerance{{DType: catalog.BFloat16, Atol: "0", Rtol: "0"}}},
	}
	relu := func(x, out *tensor.Tensor) {
		for i := range x.Len() {
			out.Set(i, max(x.At(i), 0))
		}
	}
	def := &reference.Definition{
		Slot:   slot,
		Shapes: []reference.Shape{{{Key: "num_tokens", Value: 8}}},
		Build: func(c *reference.Case) error {
			layout := tensor.Dense(c.Config.DType, c.Shape.Int("num_tokens"), 64)
			c.Inputs = []reference.Input{{Name: "x", Layout: layout, Fill: func(t *tensor.Tensor, src reference.Source) { src.Normal(t, 1) }}}
			c.Outputs = []reference.Output{{Name: "out", Layout: layout}}
			c.Compute = func(_ context.Context, ranks []reference.Values) ([]reference.Expected, error) {
				want := layout.New()
				relu(ranks[0]["x"], want)
				return []reference.Expected{{Value: want}}, nil
			}
			return nil
		},
	}
	kernel := verify.Func(func(c *verify.Call) error {
		relu(c.Tensor("x"), c.Tensor("out"))
		return nil
	})
	report, err := verify.Run(context.Background(), slot, kernel, verify.Options{Definitions: []*reference.Definition{def}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Rows[0])
	// Output:
	// [PASS] activation.relu dtype=bfloat16 graph=not-required coverage=1/1 n/a=0
	//   ok  shape={'num_tokens': 12} max_abs=0.000e+00 max_rel=0.000e+00
}

func ExampleComparator_Compare() {
	got := tensor.Of(catalog.BFloat16, []float32{1, 2, 3.5, 4}, 2, 2)
	want := tensor.Of(catalog.Float32, []float32{1, 2, 3, 4}, 2, 2)
	result := verify.Comparator{Mode: catalog.AllClose, Atol: 0.02, Rtol: 0.02}.Compare(got, want)
	fmt.Println(result.Pass, result.Miss)
	// Output: false got[1, 0] = 3.5, want 3; 1 of 4 wrong
}

func ExampleGuard() {
	layout := tensor.Dense(catalog.Uint8, 100)
	out, err := verify.Guard(make([]byte, verify.GuardedSize(layout)), layout)
	if err != nil {
		log.Fatal(err)
	}
	clear(out.Data[:128]) // a whole tile, with no mask
	fmt.Println(out.Check())
	// Output: stored past the end, in elements 100 to 127 of a storage of 100
}

// A harness runs steps of your own on inputs whose right answer is known.
func ExampleOpenHarness() {
	ctx := context.Background()
	slot, _ := catalog.Default().Slot("collective.all_reduce")
	kernel := verify.Func(func(c *verify.Call) error {
		values := c.Tensor("x").Float32s()
		err := c.AllReduce(values)
		c.Tensor("out").Write(values, 0)
		return err
	})
	h, err := verify.OpenHarness(ctx, slot, kernel, verify.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	shapes, err := h.Shapes(ctx)
	if err != nil {
		log.Fatal(err)
	}
	call, err := h.Bind(ctx, shapes[0])
	if err != nil {
		log.Fatal(err)
	}
	replies, err := call.Do(ctx, verify.Step{Op: verify.OpTime, Count: 5})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(replies), "ranks,", len(replies[0].Times[0]), "samples, still right:", call.Check(ctx) == nil)
	// Output: 2 ranks, 5 samples, still right: true
}
