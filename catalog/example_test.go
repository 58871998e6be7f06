package catalog_test

import (
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
)

func Example() {
	cat, arena := catalog.Default(), catalog.DefaultArena()
	slot, _ := cat.Slot("norm.rmsnorm")
	fmt.Println(slot.Signature(), arena.Available(slot.ID))
	// Output: entry(x, weight, out, eps) false
}

func ExampleCatalog_Activate() {
	order, err := catalog.Default().Activate("norm.rmsnorm", "moe.fused_experts", "moe.fused_experts_reduce", "attention.sdpa")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(order)
	// Output: [attention.sdpa moe.fused_experts_reduce moe.fused_experts norm.rmsnorm]
}

func ExampleParseArena() {
	arena, err := catalog.ParseArena([]byte(`{"name": "lab", "architecture": "sm90", "closed": {"attention.sdpa": "no dense layers"}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(arena.Architecture, arena.DType, arena.Available("attention.sdpa"))
	// Output: sm90 bfloat16 false
}

// A catalog of your own can start from the built-in one.
func ExampleNew() {
	spec := catalog.Default().Spec()
	spec.Targets = append(spec.Targets, catalog.Target{
		ID: "activation.relu", Mode: catalog.ModeSlot, Members: []string{"activation.relu"},
		Contract: &catalog.Contract{
			SlotID: "activation.relu", Kind: catalog.Op, Entry: "relu", DynamicInputs: []string{"x"},
			InputABIID: "relu.input.v1", OutputABIID: "relu.output.v1", ReferenceID: "relu.reference.v1",
			VerificationProfileID: "relu.verify.v1", BindingFamilyID: "relu.v1",
			Correctness: catalog.Correctness{Mode: catalog.AllClose},
			Tolerances:  []catalog.Tolerance{{DType: catalog.BFloat16, Atol: "0", Rtol: "0"}},
		},
	})
	spec.Slots = append(spec.Slots, catalog.Slot{
		ID:   "activation.relu",
		Args: []catalog.Arg{{Name: "x", Kind: catalog.Input}, {Name: "out", Kind: catalog.Output}},
	})
	cat, err := catalog.New(spec)
	if err != nil {
		log.Fatal(err)
	}
	slot, _ := cat.Slot("activation.relu")
	fmt.Println(len(cat.Targets()), slot.Signature())
	// Output: 13 entry(x, out)
}
