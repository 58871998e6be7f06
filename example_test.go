package cacheon_test

import (
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/resolve"
)

func Example() {
	b, err := manifest.Open("starter/mlp")
	if err != nil {
		log.Fatal(err)
	}
	r, err := resolve.Bundle(b, resolve.Options{})
	if err != nil {
		log.Fatal(err) // a problem.List: each fault with its code, file, line and fix
	}
	fmt.Println(r.Target, r.Members)
	// Output: forward_pass [model.layers.*.mlp]
}
