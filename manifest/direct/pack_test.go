package direct_test

import (
	"encoding/hex"
	"math"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/google/go-cmp/cmp"
)

// call gives every source the same dense float32 shape, at an address of its own, and a value.
func call(a *direct.Artifact, shape []int64) []direct.Arg {
	stride, step := make([]int64, len(shape)), int64(1)
	for i := len(shape) - 1; i >= 0; i-- {
		stride[i], step = step, step*shape[i]
	}
	args := make([]direct.Arg, len(a.Sources))
	for i := range args {
		args[i] = direct.Arg{Address: uint64(i+1) << 16, Shape: shape, Stride: stride, ElementSize: 4, Value: direct.Float(1e-6)}
		if a.Sources[i].Name == "input.causal" {
			args[i].Value = direct.Bool(true)
		}
	}
	return args
}

// packed lays parameters out one after another.
func packed(e *direct.Export) (offsets [][]int) {
	for _, k := range e.Kernels {
		own, end := []int{}, 0
		for _, size := range k.ParameterSizes {
			own, end = append(own, end), end+size
		}
		offsets = append(offsets, own)
	}
	return offsets
}

func packer(t testing.TB, a *direct.Artifact) *direct.Packer {
	t.Helper()
	p, err := a.Plans[0].Steps[0].NewPacker(packed(a.Plans[0].Steps[0]))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPackFollowsEachCall(t *testing.T) {
	a := mustDecode(t, worked, launch+"cluster = "+extents(2, 1, 1), launch+"shared_mem_bytes = "+nodes(`{op = "tensor_numel", binding = 0}`),
		launch+`attributes = {shared_memory_mode = "allow_non_portable", priority = -3, cooperative = false, programmatic_stream_serialization = true, cluster_scheduling = "spread"}`)
	p, err := a.Plans[0].Steps[0].NewPacker([][]int{{0, 8, 16, 24}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		shape  []int64
		blocks uint32
		params string
	}{{[]int64{5, 100}, 2, "050000000000000064000000"}, {[]int64{256, 8}, 8, "000100000000000008000000"}} {
		params, _ := hex.DecodeString("0000010000000000" + "0000020000000000" + c.params)
		want := []direct.Launch{{
			Grid: [3]uint32{c.blocks, 1, 1}, Block: [3]uint32{256, 1, 1}, Cluster: [3]uint32{2, 1, 1}, SharedMem: uint32(c.shape[0] * c.shape[1]),
			Attributes: []direct.Attribute{{ID: 5, Value: 1}, {ID: 6, Value: 1}, {ID: 8, Value: -3}, {ID: 18, Value: 2}}, Params: params,
		}}
		got, err := p.Pack(call(a, c.shape))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
	if _, err := p.Pack(call(a, []int64{3, 256})); err == nil || !strings.Contains(err.Error(), "cluster: the grid's extent is 3, not a multiple of 2") {
		t.Errorf("a grid that the cluster does not divide gave %v", err)
	}
}

func TestBindingsAreCheckedOnEachCall(t *testing.T) {
	for want, edit := range map[string]string{
		"bindings[0]: the address is 65536, not a multiple of 1048576": "bindings.0.assumed_align = 1048576",
		"bindings[3]: the i8 value is 200, outside -128 to 127":        `bindings.+ = {kind = "scalar", source = "input.x", projection = "shape", axis = 1, cast = "i8"}`,
		"components[0]: a tensor of shape [5 200] and strides [200 1] has no axis 2": `bindings.+ = {kind = "aggregate", cast = "Shape", component_cast = "i32", ` +
			`components = [{source = "input.x", projection = "shape", axis = 2, cast = "i32"}]}`,
		"cannot unsqueeze axis 3 of a tensor of rank 2": "bindings.0.unsqueeze = [3]",
	} {
		a := mustDecode(t, worked, export+edit)
		if _, err := packer(t, a).Pack(call(a, []int64{5, 200})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestUnsqueeze(t *testing.T) {
	// As in Torch, [5, 200] becomes [1, 5, 200, 1] with the strides [1000, 200, 1, 1].
	a := mustDecode(t, worked, export+"bindings.1.unsqueeze = [0, -1]",
		launch+"grid.y = "+nodes(`{op = "tensor_stride", binding = 1, axis = 0}`), launch+"grid.z = "+nodes(`{op = "tensor_stride", binding = 1, axis = 3}`))
	got, err := packer(t, a).Pack(call(a, []int64{5, 200}))
	if err != nil || got[0].Grid != [3]uint32{4, 1000, 1} || hex.EncodeToString(got[0].Params[16:]) != "0100000005000000" {
		t.Error(got, err)
	}
}

func TestNewPackerChecksOffsets(t *testing.T) {
	e := mustDecode(t, worked).Plans[0].Steps[0]
	for _, offsets := range [][][]int{nil, {{0, 8, 16}}, {{0, 4, 16, 20}}, {{-8, 8, 16, 20}}, {{0, 8, 16, math.MaxInt}}} {
		if _, err := e.NewPacker(offsets); err == nil {
			t.Errorf("%v passed", offsets)
		}
	}
}

func TestResourceShape(t *testing.T) {
	a := mustDecode(t, fiveRoles)
	table := &a.Resources[1]
	if got, err := table.Shape(nil, call(a, []int64{4097})); err != nil || !cmp.Equal(got, []int64{513}) {
		t.Error(got, err)
	}
	if _, err := table.Shape(nil, call(a, []int64{16385})); err == nil || !strings.Contains(err.Error(), "upper_bound 16384") {
		t.Error(err)
	}
}

func TestPackAllocatesNothing(t *testing.T) {
	for _, a := range []*direct.Artifact{mustDecode(t, worked, export+"bindings.1.unsqueeze = [0]"), mustDecode(t, structs)} {
		p, args := packer(t, a), call(a, []int64{64, 4, 64})
		if n := testing.AllocsPerRun(10, func() {
			if _, err := p.Pack(args); err != nil {
				t.Fatal(err)
			}
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	}
}

// The expectations are the peer's, on generated expressions and parameters.
func TestPackingOfEdgeValues(t *testing.T) { runPackingFile(t, "testdata/edges.jsonl") }

func BenchmarkPack(b *testing.B) {
	for _, name := range []string{worked, structs} {
		a := mustDecode(b, name)
		p, args := packer(b, a), call(a, []int64{64, 4, 64})
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Pack(args); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
