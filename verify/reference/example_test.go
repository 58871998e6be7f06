package reference_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func Example() {
	slot, _ := catalog.Default().Slot("norm.rmsnorm")
	def, err := reference.For(slot, "")
	if err != nil {
		log.Fatal(err)
	}
	c, err := def.Case(reference.Config{DType: catalog.BFloat16}, reference.Jitter(def.Shapes, 0)[0])
	if err != nil {
		log.Fatal(err)
	}
	inputs := c.Draw(0)
	want, err := c.Expect(context.Background(), inputs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Shape, c.Call)
	fmt.Println(inputs[0]["x"].Layout, "->", want[0].Name, want[0].Value.Layout)
	// Output:
	// {'num_tokens': 3, 'hidden': 2880} {"dtype":"bfloat16","last_dim":2880}
	// bfloat16[3 2880] -> out bfloat16[3 2880]
}

func ExampleDefinition_Probes() {
	slot, _ := catalog.Default().Slot("norm.rmsnorm")
	def, err := reference.For(slot, "")
	if err != nil {
		log.Fatal(err)
	}
	domain := manifest.NewDomain(manifest.Op{}, manifest.Metadata{MaxLastDim: new(4096)})
	for _, p := range def.Probes(reference.Config{}, domain) {
		if p.Shape.Int("hidden") > 2000 && !p.Large {
			fmt.Println(p.Name, p.Shape)
		}
	}
	// Output:
	// wide {'num_tokens': 3, 'hidden': 4096}
	// very-wide {'num_tokens': 4, 'hidden': 4096}
	// outlier {'num_tokens': 2, 'hidden': 4096, 'outlier': 200}
	// edge-last_dim-4095 {'num_tokens': 5, 'hidden': 4095, 'spread': 3}
	// edge-last_dim-4096 {'num_tokens': 5, 'hidden': 4096, 'spread': 3}
}

// A slot of your own needs a signature, shapes, and a function that describes a call.
func ExampleDefinition() {
	def := &reference.Definition{
		Slot: catalog.Slot{
			ID: "activation.relu", Kind: catalog.Op,
			Args: []catalog.Arg{{Name: "x", Kind: catalog.Input}, {Name: "out", Kind: catalog.Output}},
		},
		Shapes: []reference.Shape{{{Key: "num_tokens", Value: 4}}},
		Build: func(c *reference.Case) error {
			layout := tensor.Dense(c.Config.DType, c.Shape.Int("num_tokens"))
			c.Inputs = []reference.Input{{Name: "x", Layout: layout, Fill: func(t *tensor.Tensor, src reference.Source) { src.Normal(t, 1) }}}
			c.Outputs = []reference.Output{{Name: "out", Layout: layout}}
			c.Compute = func(_ context.Context, ranks []reference.Values) ([]reference.Expected, error) {
				out := layout.New()
				for i := range out.Len() {
					out.Set(i, max(ranks[0]["x"].At(i), 0))
				}
				return []reference.Expected{{Value: out}}, nil
			}
			return nil
		},
	}
	c, err := def.Case(reference.Config{}, def.Shapes[0])
	if err != nil {
		log.Fatal(err)
	}
	inputs := c.Draw(0)
	want, err := c.Expect(context.Background(), inputs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(inputs[0]["x"].Float32s(), want[0].Value.Float32s())
	// Output:
	// [-0.48632812 0.45898438 -0.640625 -0.8828125] [0 0.45898438 0 0]
}
