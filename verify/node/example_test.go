package node_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func ExampleEngine() {
	b, err := manifest.Open("my_mlp")
	if err != nil {
		log.Fatal(err)
	}
	engine := node.New(node.Options{})
	defer engine.Close()
	report, err := engine.Verify(context.Background(), b, verify.Options{Model: "HuggingFaceTB/SmolLM2-135M-Instruct"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Outcome, report.ParityOutcome, report.Failures())
}

func ExampleAudit() {
	stock := tensor.Of(catalog.Float32, slices.Repeat([]float32{3, 4}, 256), 256, 2)
	answer := tensor.Of(catalog.Float32, slices.Repeat([]float32{4.5, 6}, 256), 256, 2)
	twin := stock

	audit := node.NewAudit(catalog.Current().Audit(nil))
	candidateErrors, _ := node.RowErrors(answer, stock)
	twinErrors, _ := node.RowErrors(twin, stock)
	audit.Add("model.layers.*.mlp", "model.layers.0.mlp", []node.Errors{{Candidate: candidateErrors, Twin: twinErrors}})
	fmt.Println(candidateErrors[0], audit.Verdict("model.layers.*.mlp"))
	// Output: 0.5 FAIL
}
