package tensor

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/google/go-cmp/cmp"
)

var dtypes = []catalog.DType{catalog.BFloat16, catalog.Float16, catalog.Float32, catalog.Float8E4M3, catalog.Int32, catalog.Int64, catalog.Uint8}

func TestStrides(t *testing.T) {
	for _, tt := range []struct {
		strides []int
		storage []int
	}{
		{nil, []int{1, 2, 3, 4, 5, 6}},
		{[]int{3, 1}, []int{1, 2, 3, 4, 5, 6}},
		{[]int{5, 1}, []int{1, 2, 3, 0, 0, 4, 5, 6}},
		{[]int{1, 2}, []int{1, 4, 2, 5, 3, 6}},
	} {
		for _, dtype := range dtypes {
			x := Layout{dtype, []int{2, 3}, tt.strides}.New()
			x.Write([]float32{1}, 0)
			x.Write([]float32{2, 3, 4, 5, 6}, 1)
			flat, err := Over(x.Data, Dense(dtype, len(x.Data)/dtype.Size()))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.storage, flat.Ints()); diff != "" {
				t.Errorf("%v (-want +got):\n%s", x.Layout, diff)
			}
			want := Of(dtype, []int{1, 2, 3, 4, 5, 6}, 2, 3)
			if !x.Equal(want) || !x.Clone().Contiguous() || !slices.Equal(x.Float32s(), want.Float32s()) {
				t.Errorf("%v reads back as %v", x.Layout, x.Float32s())
			}
			if x.Set(4, 7); x.Equal(want) {
				t.Errorf("%v: Equal missed a change", x.Layout)
			}
		}
	}
}

func TestRound(t *testing.T) {
	inf := float32(math.Inf(1))
	for _, tt := range []struct {
		dtype    catalog.DType
		in, want []float32
	}{
		{catalog.BFloat16, []float32{1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1.01p-8, math.MaxFloat32}, []float32{1, 1 + 0x1p-6, 1 + 0x1p-7, inf}},
		{catalog.Float16, []float32{1 + 0x1p-11, 65519, 65520, 0x1.1p-25}, []float32{1, 65504, inf, 0x1p-24}},
		{catalog.Float8E4M3, []float32{17, 19, 0x1p-10, -460}, []float32{16, 20, 0, -448}},
	} {
		got := slices.Repeat(tt.in, 700)
		if Round(tt.dtype, got); !slices.Equal(got, slices.Repeat(tt.want, 700)) {
			t.Errorf("Round(%s, %v) = %v, want %v", tt.dtype, tt.in, got[:4], tt.want)
		}
	}
}

func TestOverRefuses(t *testing.T) {
	data := New(catalog.Float32, 8).Data
	for name, l := range map[string]Layout{
		"too short":       Dense(catalog.Float32, 9),
		"unknown dtype":   Dense("half", 1),
		"negative size":   Dense(catalog.Float32, -1),
		"overflow":        Dense(catalog.Float32, 1<<30, 1<<30, 16),
		"missing stride":  {catalog.Float32, []int{2, 2}, []int{1}},
		"negative stride": {catalog.Float32, []int{2}, []int{-1}},
	} {
		if _, err := Over(data, l); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if _, err := Over(data[1:], Dense(catalog.Float32, 2)); err == nil {
		t.Error("misaligned: no error")
	}
}

func encode(t testing.TB, f *File) []byte {
	var buf bytes.Buffer
	if n, err := f.WriteTo(&buf); err != nil || n != int64(buf.Len()) {
		t.Fatalf("WriteTo = %d, %v; wrote %d bytes", n, err, buf.Len())
	}
	return buf.Bytes()
}

func sampleFile() *File {
	f := &File{Metadata: map[string]string{"slot": "a"}, Tensors: map[string]*Tensor{
		"scalar": New(catalog.Float32), "empty": New(catalog.Int32, 0, 3), "strided": Layout{catalog.Int32, []int{2, 2}, []int{1, 3}}.New(),
	}}
	f.Tensors["strided"].Write([]float32{1, 2, 3, 4}, 0)
	for _, dtype := range dtypes {
		f.Tensors[string(dtype)] = Of(dtype, []int{1, 2, 3})
	}
	return f
}

func TestFileRoundTrip(t *testing.T) {
	got, err := ParseFile(encode(t, sampleFile()))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sampleFile(), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestParseFileRefuses(t *testing.T) {
	const byte4 = `{"dtype":"U8","shape":[4],"data_offsets":[0,4]}`
	for _, header := range []string{
		`[`, `{"a":{"dtype":"F64","shape":[],"data_offsets":[0,4]}}`, `{"a":{"dtype":"U8","shape":[3],"data_offsets":[0,4]}}`,
		`{"a":{"dtype":"U8","shape":[5],"data_offsets":[0,5]}}`, `{"a":` + byte4 + `,"b":` + byte4 + `}`, `{"__metadata__":{"a":1}}`,
	} {
		data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"1234"...)
		if _, err := ParseFile(data); err == nil {
			t.Errorf("%s: no error", header)
		}
	}
}

func FuzzParseFile(f *testing.F) {
	f.Add(encode(f, sampleFile()))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := ParseFile(data)
		if err != nil {
			return
		}
		if again, err := ParseFile(encode(t, file)); err != nil || !cmp.Equal(file.Tensors, again.Tensors) {
			t.Errorf("the file does not survive writing: %v", err)
		}
	})
}
