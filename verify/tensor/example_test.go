package tensor_test

import (
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func Example() {
	x := tensor.Of(catalog.BFloat16, []float64{1, 2, 3.14159, 4, 5, 6}, 2, 3)
	transposed, err := tensor.Over(x.Data, tensor.Layout{DType: x.DType, Shape: []int{3, 2}, Strides: []int{1, 3}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(transposed.Layout, transposed.Float32s())
	// Output: bfloat16[3 2] strides [1 3] [1 4 2 5 3.140625 6]
}

func ExampleQuantize() {
	row := []float32{12, -7, 5, 2.9, 1, 0.4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	q, err := tensor.Quantize(tensor.Of(catalog.Float32, row, 1, 1, 16))
	if err != nil {
		log.Fatal(err)
	}
	q.ReadRow(row, 0, 0, 1)
	fmt.Println(row[:6])
	// Output: [12 -6 4 3 1 0]
}
