// Command verify-go resolves a bundle, then verifies a kernel written in Go for
// the same slot. It needs no Python and no GPU.
//
//	go run ./examples/verify-go examples/bundles/silu_torch
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/verify"
)

func silu(c *verify.Call) error {
	x, out := c.Tensor("x"), c.Tensor("out")
	d := out.Width()
	row := make([]float32, 2*d)
	for r := range out.Rows() {
		x.Read(row, r*2*d)
		for j, gate := range row[:d] {
			row[j] = gate / (1 + float32(math.Exp(float64(-gate)))) * row[d+j]
		}
		out.Write(row[:d], r*d)
	}
	return nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: verify-go BUNDLE")
	}
	bundle, err := manifest.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	cat := catalog.Default()
	claim, err := resolve.Bundle(bundle, resolve.Options{Catalog: cat})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the bundle claims", claim.Target)

	slot, _ := cat.Slot(claim.Members[0])
	report, err := verify.Run(context.Background(), slot, verify.Func(silu), verify.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Rows[0])
	if !report.Outcome.Passed() {
		log.Fatal(report.Failures())
	}
}
