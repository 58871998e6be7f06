package reference

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

func definition(t testing.TB, id, model string) *Definition {
	t.Helper()
	slot, _ := catalog.Default().Slot(id)
	d, err := For(slot, model)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestVectors(t *testing.T) {
	paths := must(filepath.Glob("testdata/vectors/*.safetensors"))
	if len(paths) != 54 {
		t.Fatalf("found %d vectors, want 54", len(paths))
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".safetensors"), func(t *testing.T) {
			f := must(tensor.ParseFile(must(os.ReadFile(path))))
			c, ranks := vectorCase(t, f)
			for i, got := range must(c.Compute(t.Context(), ranks)) {
				name := c.Outputs[i].Name
				if err := matchVector(got.Value, f.Tensors["out."+name], c.Slot.ID == "activation.silu_and_mul"); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
}

// vectorCase returns a case of the vector's slot with the vector's scalars and
// output shapes, and the inputs of each rank.
func vectorCase(t *testing.T, f *tensor.File) (*Case, []Values) {
	d := definition(t, f.Metadata["slot"], f.Metadata["model"])
	c := must(d.Case(Config{DType: catalog.DType(f.Metadata["dtype"]), Ranks: must(strconv.Atoi(f.Metadata["world_size"]))}, d.Shapes[0]))
	for name, old := range c.Scalars {
		var v any
		if err := json.Unmarshal([]byte(f.Metadata[name]), &v); err != nil {
			t.Fatalf("scalar %s: %v", name, err)
		}
		if _, ok := old.(int); ok {
			v = int(v.(float64))
		}
		c.Scalars[name] = v
	}
	for i, out := range c.Outputs {
		c.Outputs[i].Shape = f.Tensors["out."+out.Name].Shape
	}
	var ranks []Values
	for r := range c.Config.Ranks {
		prefix := ""
		if c.Slot.Kind == catalog.Collective {
			prefix = fmt.Sprintf("rank%d.", r)
		}
		in := Values{}
		for name, value := range f.Tensors {
			if name, ok := strings.CutPrefix(name, prefix+"in."); ok {
				in[name] = value
			}
		}
		if d.Profile != "" {
			checkQuantizer(t, in, "w13", f.Tensors[prefix+"dense.w13"])
			checkQuantizer(t, in, "w2", f.Tensors[prefix+"dense.w2"])
		}
		ranks = append(ranks, in)
	}
	return c, ranks
}

func checkQuantizer(t *testing.T, in Values, name string, dense *tensor.Tensor) {
	q := must(tensor.Quantize(dense))
	back, row := tensor.New(dense.DType, dense.Shape...), make([]float32, dense.Width())
	for r := range dense.Rows() {
		q.ReadRow(row, r/dense.Shape[1], r%dense.Shape[1], 1)
		back.Write(row, r*len(row))
	}
	for key, got := range map[string]*tensor.Tensor{name + "_weight": q.Codes, name + "_weight_scale": q.Scales, name: back} {
		if !got.Equal(in[key]) {
			t.Errorf("quantising %s gives another %s", name, key)
		}
	}
}

func matchVector(got, want *tensor.Tensor, exact bool) error {
	if got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) {
		return fmt.Errorf("got %v, want %v", got.Layout, want.Layout)
	}
	if want.DType == catalog.Int32 {
		g, w := got.Ints(), want.Ints()
		for at := 0; at < len(w); at += want.Width() {
			g, w := g[at:][:want.Width()], w[at:][:want.Width()]
			if slices.Index(g, -1) != slices.Index(w, -1) || !slices.Equal(slices.Sorted(slices.Values(g)), slices.Sorted(slices.Values(w))) {
				return fmt.Errorf("row at %v = %v, want %v", want.Index(at), g, w)
			}
		}
		return nil
	}
	var largest float64
	for i := range want.Len() {
		if v := math.Abs(want.At(i)); !math.IsInf(v, 0) {
			largest = max(largest, v)
		}
	}
	bits := func(t *tensor.Tensor, i int) int { return int(t.Data[2*i]) | int(t.Data[2*i+1])<<8 }
	for i := range want.Len() {
		g, w := got.At(i), want.At(i)
		switch {
		case g == w:
		case want.DType == catalog.Float32 && math.Abs(g-w) <= 2e-6*largest:
		case want.DType != catalog.Float32 && !exact && max(bits(got, i)-bits(want, i), bits(want, i)-bits(got, i)) == 1:
		default:
			return fmt.Errorf("%v = %v, want %v", want.Index(i), g, w)
		}
	}
	return nil
}
