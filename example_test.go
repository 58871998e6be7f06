package cacheon_test

import (
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
)

func Example() {
	b, err := manifest.Open("examples/bundles/silu_torch")
	if err != nil {
		log.Fatal(err)
	}
	r, err := resolve.Bundle(b, resolve.Options{})
	if err != nil {
		log.Fatal(err) // a problem.List: each fault with its code, file, line and fix
	}
	fmt.Println(r.Target, r.Features, catalog.DefaultArena().Available(r.Target))
	// Output: activation.silu_and_mul [entry] true
}
