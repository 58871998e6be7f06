package direct_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

type (
	table = map[string]any
	list  = []any
)

func constant(v any) table { return expr(table{"op": "const", "value": v}) }

func expr(nodes ...any) table {
	return table{"schema": "cacheon.cuda-expression-dag.v1", "result": int64(len(nodes) - 1), "nodes": list(nodes)}
}

func dim3(x, y, z int64) table { return table{"x": constant(x), "y": constant(y), "z": constant(z)} }

// oneParameter decodes a row that passes one parameter, over a slot with an argument for each of args.
func oneParameter(args []direct.Arg, parameter table) (*direct.Artifact, problem.List) {
	var slot catalog.Slot
	var bindings list
	for i, a := range args {
		arg := catalog.Arg{Name: fmt.Sprint("a", i), Kind: catalog.Scalar}
		switch a.Value.Any().(type) {
		case bool:
			arg.Type = catalog.Bool
		case int64:
			arg.Type = catalog.I64
		case float64:
			arg.Type = catalog.F64
		default:
			arg.Kind = catalog.Input
		}
		b := table{"kind": "tensor", "source": "input." + arg.Name}
		if arg.Kind == catalog.Scalar {
			b["kind"], b["cast"] = "scalar", string(arg.Type)
		}
		slot.Args, bindings = append(slot.Args, arg), append(bindings, b)
	}
	slot.Args = append(slot.Args, catalog.Arg{Name: "unused", Kind: catalog.Input})
	return direct.Decode(direct.Row{Slot: slot, Table: table{"aot_exports": list{table{
		"provider": "cutlass.cute.cubin.v1", "name": "e", "factory": "f", "profile_inputs": list{},
		"bindings": append(bindings, table{"kind": "stream", "source": "stream.current"}),
		"device_plan": table{
			"schema":  "cacheon.device-launch-plan.v1",
			"kernels": list{table{"name": "k", "parameter_sizes": list{parameter["size"]}}},
			"launches": list{table{
				"ordinal": int64(0), "kernel": "k", "grid": dim3(1, 1, 1), "block": dim3(1, 1, 1), "shared_mem_bytes": constant(int64(0)),
				"stream_binding": int64(len(args)), "attributes": table{}, "parameters": list{parameter},
			}},
		},
	}}}})
}

func packOne(t *testing.T, args []direct.Arg, parameter table) (direct.Launch, error) {
	t.Helper()
	a, problems := oneParameter(args, parameter)
	if a == nil {
		t.Fatal(problems)
	}
	p, err := a.Plans[0].Steps[0].NewPacker([][]int{{0}})
	if err != nil {
		t.Fatal(err)
	}
	launches, err := p.Pack(append(args[:len(args):len(args)], direct.Arg{}, direct.Arg{}))
	if err != nil {
		return direct.Launch{}, err
	}
	return launches[0], nil
}

// evaluate finds an expression's value by packing it as each of the three types; nil if it fails.
func evaluate(t *testing.T, args []direct.Arg, expression any) any {
	t.Helper()
	as := func(name string, size int64) []byte {
		l, _ := packOne(t, args, table{"kind": "scalar", "size": size, "scalar_type": name, "expression": expression})
		return l.Params
	}
	if b := as("i64", 8); b != nil {
		return int64(binary.LittleEndian.Uint64(b))
	}
	if b := as("f64", 8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	if b := as("bool", 1); b != nil {
		return b[0] == 1
	}
	return nil
}

// asTOML turns decoded JSON into generic TOML values.
func asTOML(v any) any {
	switch v := v.(type) {
	case json.Number:
		i, _ := v.Int64()
		return i
	case list:
		for i := range v {
			v[i] = asTOML(v[i])
		}
	case table:
		for key := range v {
			v[key] = asTOML(v[key])
		}
	}
	return v
}

func plain(v any) any {
	if t, ok := v.(table); ok {
		f, _ := strconv.ParseFloat(t["f64_hex"].(string), 64)
		return f
	}
	return asTOML(v)
}

type packingCase struct {
	Name     string
	Bindings []struct {
		Scalar any
		Tensor struct {
			Address       uint64
			Shape, Stride []int64
			ElementSize   int64 `json:"element_size"`
			StorageOffset int64 `json:"storage_offset"`
		}
	}
	Expression, Parameter, Value any
	Hex                          string
	TensorMap                    *direct.TensorMap `json:"tensor_map"`
	Error                        bool
}

func (c packingCase) args() (args []direct.Arg) {
	for _, b := range c.Bindings {
		a := direct.Arg{Address: b.Tensor.Address, Shape: b.Tensor.Shape, Stride: b.Tensor.Stride, ElementSize: b.Tensor.ElementSize, StorageOffset: b.Tensor.StorageOffset}
		switch v := plain(b.Scalar).(type) {
		case bool:
			a.Value = direct.Bool(v)
		case int64:
			a.Value = direct.Int(v)
		case float64:
			a.Value = direct.Float(v)
		}
		args = append(args, a)
	}
	return args
}

func (c packingCase) run(t *testing.T) {
	if c.Expression != nil {
		got, want := evaluate(t, c.args(), asTOML(c.Expression)), plain(c.Value)
		if fmt.Sprintf("%T %[1]v", got) != fmt.Sprintf("%T %[1]v", want) { // as text, to tell the two zeros apart
			t.Errorf("got %#v, want %#v", got, want)
		}
		return
	}
	l, err := packOne(t, c.args(), asTOML(c.Parameter).(table))
	switch {
	case (err != nil) != c.Error:
		t.Errorf("got error %v, want one: %v", err, c.Error)
	case c.TensorMap != nil:
		m := l.TensorMaps[0]
		m.ElementType, m.Interleave, m.Swizzle, m.L2Promotion, m.OOBFill = 0, 0, 0, 0, 0
		if diff := cmp.Diff(*c.TensorMap, m); diff != "" {
			t.Error(diff)
		}
	case hex.EncodeToString(l.Params) != c.Hex:
		t.Errorf("got %x, want %s", l.Params, c.Hex)
	}
}

func runPackingFile(t *testing.T, name string) {
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(bytes.NewReader(data))
	lines.Buffer(nil, len(data))
	for lines.Scan() {
		var c packingCase
		dec := json.NewDecoder(bytes.NewReader(lines.Bytes()))
		dec.UseNumber()
		if err := dec.Decode(&c); err != nil {
			t.Fatal(err)
		}
		t.Run(c.Name, c.run)
	}
}

func TestPackingConformance(t *testing.T) { runPackingFile(t, "testdata/packing.jsonl") }
