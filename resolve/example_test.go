package resolve_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
)

func ExampleBundle() {
	b, err := manifest.Open("../examples/bundles/silu_torch")
	if err != nil {
		log.Fatal(err)
	}
	r, err := resolve.Bundle(b, resolve.Options{})
	if err != nil {
		log.Fatal(err) // a problem.List, with every fault
	}
	fmt.Println(r.Target, r.Mode, r.Features)
	// Output: activation.silu_and_mul slot [entry]
}

func ExampleClaim_Resolve() {
	claim := resolve.Claim{
		Target:   "attention.sdpa",
		Slots:    []string{"attention.sdpa"},
		Features: []catalog.Feature{catalog.FeatureCUDASources},
	}
	_, err := claim.Resolve(resolve.Options{})
	if list, ok := errors.AsType[problem.List](err); ok {
		fmt.Println(list[0].Code, "-", list[0].Message)
	}
	// Output: feature_incomplete - cuda_sources needs the step rebuild:build_cuda_ext
}

func ExampleRoute() {
	op := manifest.Op{Slot: "attention.sdpa", Variant: "small", DTypes: []string{"bfloat16"}}
	rows := []manifest.Row{{Op: op, Domain: manifest.NewDomain(op, manifest.Metadata{MaxNumTokens: new(128)})}}
	for _, tokens := range []int{128, 129} {
		row, err := resolve.Route(rows, "attention.sdpa", manifest.Call{"dtype": "bf16", "num_tokens": tokens})
		switch {
		case err != nil:
			log.Fatal(err)
		case row == nil:
			fmt.Println(tokens, "stock kernel")
		default:
			fmt.Println(tokens, row.Variant)
		}
	}
	// Output:
	// 128 small
	// 129 stock kernel
}

func ExampleChoose() {
	choice := resolve.Choose(resolve.Change{
		Slots:    []string{"collective.ar_residual_rmsnorm", "collective.moe_finalize_ar_rmsnorm"},
		Features: []catalog.Feature{catalog.FeatureFlashInferPatch},
	}, resolve.ChooseOptions{})
	fmt.Println(choice.Submittable, choice.Mode, choice.Target)
	// Output: true atomic collective.moe_epilogue.v1
}
