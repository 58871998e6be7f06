package direct

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A Launch holds the arguments of one cuLaunchKernelEx.
type Launch struct {
	// Kernel is an index into [Export.Kernels].
	Kernel int       `json:"kernel"`
	Grid   [3]uint32 `json:"grid"`
	Block  [3]uint32 `json:"block"`
	// Cluster is all zeros if the launch has none.
	Cluster   [3]uint32 `json:"cluster"`
	SharedMem uint32    `json:"shared_mem"`
	// Attributes are in the order in which the validator sends them, after the cluster.
	Attributes []Attribute `json:"attributes,omitempty"`
	// Params is the parameter buffer. The caller encodes TensorMaps into it,
	// and must change no other byte.
	Params     []byte      `json:"params"`
	TensorMaps []TensorMap `json:"tensor_maps,omitempty"`
}

// A Packer turns calls into the launches of one export. It is not safe for
// concurrent use; make one for each goroutine.
type Packer struct {
	export   *Export
	regs     []int64
	views    []Arg
	launches []Launch
	// These describe what differs from call to call. The rest of each buffer is written only once.
	stores  []store
	extents []extentStore
	maps    []mapStore
}

type store struct {
	dst []byte
	reg int32
}

type extentStore struct {
	dst *uint32
	reg int32
}

type mapStore struct {
	dst *TensorMap
	src *tensorMap
}

// NewPacker returns a packer for kernels whose parameters lie at the offsets
// that the driver reports: one list for each of [Export.Kernels].
func (e *Export) NewPacker(offsets [][]int) (*Packer, error) {
	if e.NeedsGroup {
		return nil, fmt.Errorf("export %q needs a group's native handle or peer table, which the validator does not provide", e.Name)
	}
	if len(e.launches) == 0 {
		return nil, errors.New("direct: the export did not come from Decode")
	}
	if len(offsets) != len(e.Kernels) {
		return nil, fmt.Errorf("export %q has %d kernels, but offsets were given for %d", e.Name, len(e.Kernels), len(offsets))
	}
	sizes := make([]int, len(e.Kernels))
	for i, k := range e.Kernels {
		if len(offsets[i]) != len(k.ParameterSizes) {
			return nil, fmt.Errorf("kernel %.80q has %d parameters, but %d offsets were given", k.Name, len(k.ParameterSizes), len(offsets[i]))
		}
		for j, offset := range offsets[i] {
			if offset < sizes[i] || offset > maxParameterBytes-k.ParameterSizes[j] {
				return nil, fmt.Errorf("kernel %.80q: parameter %d at offset %d overlaps the one before it or ends past byte %d", k.Name, j, offset, maxParameterBytes)
			}
			sizes[i] = offset + k.ParameterSizes[j]
		}
	}

	p := &Packer{export: e, regs: slices.Clone(e.program.regs), views: make([]Arg, len(e.program.views)), launches: make([]Launch, len(e.launches))}
	for i := range e.launches {
		l := &e.launches[i]
		p.launches[i] = Launch{Kernel: l.kernel, Attributes: slices.Clone(l.attributes), Params: make([]byte, sizes[l.kernel])}
		p.layOut(&p.launches[i], l, offsets[l.kernel])
	}
	return p, nil
}

func (p *Packer) layOut(dst *Launch, l *launch, offsets []int) {
	extent := func(dst *uint32, r reg) {
		if *dst = uint32(p.regs[r.index]); r.class != noClass && !r.constant {
			p.extents = append(p.extents, extentStore{dst, r.index})
		}
	}
	for i := range 3 {
		extent(&dst.Grid[i], l.grid[i])
		extent(&dst.Block[i], l.block[i])
		extent(&dst.Cluster[i], l.cluster[i])
	}
	extent(&dst.SharedMem, l.sharedMem)

	var maps []*tensorMap
	for i, param := range l.parameters {
		if param.tma != nil {
			maps, dst.TensorMaps = append(maps, param.tma), append(dst.TensorMaps, param.tma.blank(offsets[i]))
		}
		for _, piece := range param.pieces {
			switch room := dst.Params[offsets[i]+piece.offset:][:piece.size]; {
			case piece.literal != nil:
				copy(room, piece.literal)
			case piece.value.constant:
				put(room, p.regs[piece.value.index])
			default:
				p.stores = append(p.stores, store{room, piece.value.index})
			}
		}
	}
	for i, m := range maps {
		p.maps = append(p.maps, mapStore{&dst.TensorMaps[i], m})
	}
}

// Pack evaluates the export's bindings and launches for one call, with every
// check that the validator makes before it launches. It allocates nothing: the
// result belongs to the packer, is read-only but for its tensor maps' bytes, and
// holds until the next Pack.
func (p *Packer) Pack(args []Arg) ([]Launch, error) {
	if p.export == nil {
		return nil, errors.New("direct: the packer was not made by NewPacker")
	}
	if len(args) != len(p.export.sources) {
		return nil, errArgCount
	}
	if err := p.export.program.run(p.regs, args, p.views); err != nil {
		return nil, err
	}
	for _, s := range p.stores {
		put(s.dst, p.regs[s.reg])
	}
	for _, s := range p.extents {
		*s.dst = uint32(p.regs[s.reg])
	}
	for _, s := range p.maps {
		s.src.fill(s.dst, p.regs)
	}
	return p.launches, nil
}

func put(dst []byte, v int64) {
	switch len(dst) {
	case 8:
		binary.LittleEndian.PutUint64(dst, uint64(v))
	case 4:
		binary.LittleEndian.PutUint32(dst, uint32(v))
	case 2:
		binary.LittleEndian.PutUint16(dst, uint16(v))
	default:
		dst[0] = byte(v)
	}
}
