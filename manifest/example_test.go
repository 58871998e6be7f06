package manifest_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
)

func ExampleOpen() {
	b, err := manifest.Open("../examples/bundles/silu_torch")
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range b.Rows() {
		fmt.Println(row.Slot, row.Variant, row.Domain.Contains(manifest.Call{"quant": "nvfp4"}))
	}
	// Output: activation.silu_and_mul default false
}

func ExampleTree_Pack() {
	tree, err := manifest.OpenTree("../examples/bundles/silu_torch")
	if err != nil {
		log.Fatal(err)
	}
	var archive bytes.Buffer
	if err := tree.Pack(&archive); err != nil {
		log.Fatal(err)
	}
	received, err := manifest.ReadPackage(&archive)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(received.CheckHash(tree.Hash()))
	// Output: <nil>
}

func ExampleManifest_Encode() {
	text, err := manifest.Manifest{
		BundleID:    "my-silu",
		Competition: &manifest.Competition{Target: "activation.silu_and_mul", Mode: catalog.ModeSlot},
		Ops:         []manifest.Op{{Slot: "activation.silu_and_mul", Source: "kernels/silu.py", Entry: "run"}},
	}.Encode()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(text))
	// Output:
	// bundle_id = 'my-silu'
	// abi_version = 'cacheon-op-abi-v0'
	//
	// [competition]
	// target = 'activation.silu_and_mul'
	// mode = 'slot'
	//
	// [[ops]]
	// slot = 'activation.silu_and_mul'
	// source = 'kernels/silu.py'
	// entry = 'run'
}

func ExampleDomain_Intersect() {
	small := manifest.NewDomain(manifest.Op{}, manifest.Metadata{MaxNumTokens: new(128)})
	large := manifest.NewDomain(manifest.Op{DTypes: []string{"bf16"}}, manifest.Metadata{MinNumTokens: new(128)})
	call, _ := small.Intersect(large).Example()
	fmt.Println(small.Disjoint(large), call)
	// Output: false {"dtype":"bfloat16","num_tokens":128}
}
