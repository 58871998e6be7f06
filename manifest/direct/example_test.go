package direct_test

import (
	"fmt"
	"log"
	"os"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"golang.org/x/tools/txtar"
)

// What would this bundle launch for an x of shape [5, 200]?
func ExamplePacker() {
	text, err := os.ReadFile("testdata/worked-silu.txtar")
	if err != nil {
		log.Fatal(err)
	}
	files, _ := txtar.FS(txtar.Parse(text))
	b, err := manifest.Load(files)
	if err != nil {
		log.Fatal(err)
	}

	artifact := b.Rows()[0].Artifact
	args := make([]direct.Arg, len(artifact.Sources))
	args[0] = direct.Arg{Address: 0x1000, Shape: []int64{5, 200}, Stride: []int64{200, 1}, ElementSize: 4}
	args[1] = direct.Arg{Address: 0x2000, Shape: []int64{5, 100}, Stride: []int64{100, 1}, ElementSize: 4}
	plan, err := artifact.Select(args)
	if err != nil {
		log.Fatal(err)
	}
	packer, err := plan.Steps[0].NewPacker([][]int{{0, 8, 16, 20}})
	if err != nil {
		log.Fatal(err)
	}
	launches, err := packer.Pack(args)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("grid %v, block %v, parameters %x\n", launches[0].Grid, launches[0].Block, launches[0].Params)
	// Output: grid [2 1 1], block [256 1 1], parameters 001000000000000000200000000000000500000064000000
}
