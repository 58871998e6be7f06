package tensor

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
)

// A File is the content of a safetensors file.
type File struct {
	Tensors  map[string]*Tensor
	Metadata map[string]string
}

const metadataKey = "__metadata__"

type fileEntry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

var fileTypes = [...]struct {
	name  string
	dtype catalog.DType
}{
	{"F32", catalog.Float32}, {"BF16", catalog.BFloat16}, {"F16", catalog.Float16}, {"F8_E4M3", catalog.Float8E4M3},
	{"I32", catalog.Int32}, {"I64", catalog.Int64}, {"U8", catalog.Uint8},
}

// ParseFile reads a safetensors file. The tensors do not share data's memory.
func ParseFile(data []byte) (*File, error) {
	if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64(len(data)-8) {
		return nil, errors.New("not a safetensors file: its header runs past its end")
	}
	end := 8 + int(binary.LittleEndian.Uint64(data))
	var header map[string]json.RawMessage
	if err := json.Unmarshal(data[8:end], &header); err != nil {
		return nil, fmt.Errorf("safetensors header: %w", err)
	}
	f, body := &File{Tensors: map[string]*Tensor{}}, data[end:]
	left := len(body)
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name == metadataKey {
			if err := json.Unmarshal(header[name], &f.Metadata); err != nil {
				return nil, fmt.Errorf("safetensors metadata: %w", err)
			}
			continue
		}
		l, content, err := parseEntry(header[name], body)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		if left -= len(content); left < 0 {
			return nil, fmt.Errorf("tensor %q overlaps another", name)
		}
		f.Tensors[name] = l.New()
		copy(f.Tensors[name].Data, content)
	}
	return f, nil
}

func parseEntry(text, body []byte) (Layout, []byte, error) {
	var e fileEntry
	if err := json.Unmarshal(text, &e); err != nil {
		return Layout{}, nil, err
	}
	l := Layout{Shape: e.Shape}
	for _, ft := range fileTypes {
		if ft.name == e.DType {
			l.DType = ft.dtype
		}
	}
	if l.DType == "" {
		return l, nil, fmt.Errorf("dtype %q is not supported", e.DType)
	}
	if err := l.Validate(); err != nil {
		return l, nil, err
	}
	lo, hi := e.Offsets[0], e.Offsets[1]
	if lo < 0 || hi < lo || hi > len(body) || hi-lo != l.Bytes() {
		return l, nil, fmt.Errorf("%v does not fit bytes %d to %d of %d", l, lo, hi, len(body))
	}
	return l, body[lo:hi], nil
}

// WriteTo writes f as a safetensors file, which Torch loads. Strided tensors
// are stored dense.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	// The widest elements go first, so that every tensor is aligned.
	names := slices.Sorted(maps.Keys(f.Tensors))
	slices.SortStableFunc(names, func(a, b string) int { return f.Tensors[b].DType.Size() - f.Tensors[a].DType.Size() })
	header := map[string]any{}
	if len(f.Metadata) > 0 {
		header[metadataKey] = f.Metadata
	}
	var parts []io.Reader
	off := 0
	for _, name := range names {
		t := f.Tensors[name]
		if name == metadataKey {
			return 0, fmt.Errorf("a tensor cannot be named %s", metadataKey)
		}
		if err := t.Validate(); err != nil {
			return 0, fmt.Errorf("tensor %q: %w", name, err)
		}
		if !t.Contiguous() {
			t = t.Clone()
		}
		e := fileEntry{Shape: append([]int{}, t.Shape...), Offsets: [2]int{off, off + len(t.Data)}}
		for _, ft := range fileTypes {
			if ft.dtype == t.DType {
				e.DType = ft.name
			}
		}
		header[name], off = e, e.Offsets[1]
		parts = append(parts, bytes.NewReader(t.Data))
	}
	text, err := json.Marshal(header)
	if err != nil {
		return 0, err
	}
	text = append(text, bytes.Repeat([]byte{' '}, -len(text)&7)...)
	head := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	return io.Copy(w, io.MultiReader(append([]io.Reader{bytes.NewReader(head)}, parts...)...))
}
