package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// An export is a step of a plan with its image loaded.
type export struct {
	declared *direct.Export
	module   *cuda.Module
	kernels  []*cuda.Kernel // by logical kernel
	packer   *direct.Packer
}

func exportsOf(a *direct.Artifact) iter.Seq[*direct.Export] {
	return func(yield func(*direct.Export) bool) {
		for _, plan := range a.Plans {
			for _, x := range plan.Steps {
				if !yield(x) {
					return
				}
			}
		}
	}
}

// checkExports returns a [problem.List] for a plan that the validator does not
// admit, and another error if an export has no image.
func checkExports(a *direct.Artifact, images map[string]Image) error {
	if a == nil {
		return errors.New("the row declares no aot_exports")
	}
	var refused problem.List
	var missing []string
	for x := range exportsOf(a) {
		if x.NeedsGroup {
			refused = append(refused, problem.Errorf("plan_needs_group_handle",
				"export %q needs a group's native handle or peer table, which the validator does not provide", x.Name).At("manifest.toml", 0))
		}
		if len(images[x.Name].Data) == 0 {
			missing = append(missing, x.Name)
		}
	}
	if len(refused) > 0 {
		return refused
	}
	if len(missing) > 0 {
		return fmt.Errorf("no CUBIN, PTX or .cu file was given for the exports %q", missing)
	}
	return nil
}

func startBuilds(a *direct.Artifact, images map[string]Image, start func(Image) *build) map[string]*build {
	builds := map[string]*build{}
	for x := range exportsOf(a) {
		builds[x.Name] = start(images[x.Name])
	}
	return builds
}

// admit loads an export's image. As in the validator, kernels are matched by
// their place in name order and by their parameters' widths, never by name.
func admit(gpu *cuda.Context, declared *direct.Export, b *build) (_ *export, err error) {
	refuse := func(format string, args ...any) error {
		return &verify.Fault{Kind: verify.FaultLoad, Blame: verify.BlameCandidate, Message: fmt.Sprintf("export %q: ", declared.Name) + fmt.Sprintf(format, args...)}
	}
	if <-b.done; isELF(b.code) && !isDeviceExecutable(b.code) {
		return nil, refuse("the file is ELF, but not a linked CUBIN; build it with nvcc -cubin")
	}
	module, err := b.load(gpu, fmt.Sprintf("export %q", declared.Name))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = module.Close()
		}
	}()
	x := &export{declared: declared, module: module, kernels: module.Kernels()}
	if len(x.kernels) != len(declared.Kernels) {
		var names []string
		for _, k := range x.kernels {
			names = append(names, k.Name())
		}
		return nil, refuse("the plan lists %d kernels, but the image has %d: %q", len(declared.Kernels), len(names), names)
	}
	offsets := make([][]int, len(x.kernels))
	for i, k := range x.kernels {
		var sizes []int
		for _, p := range k.Params() {
			offsets[i], sizes = append(offsets[i], p.Offset), append(sizes, p.Size)
		}
		if want := declared.Kernels[i]; !slices.Equal(sizes, want.ParameterSizes) {
			return nil, refuse("kernel %q has parameter_sizes %v, but %s, which sorts in its place, has %v", want.Name, want.ParameterSizes, k.Name(), sizes)
		}
	}
	if x.packer, err = declared.NewPacker(offsets); err != nil {
		return nil, refuse("%v", err)
	}
	return x, nil
}

// isDeviceExecutable checks the ELF header as the validator does, but for
// e_version, which ptxas 12.9 sets to 129.
func isDeviceExecutable(elf []byte) bool {
	const executable, cudaMachine, headerSize = 2, 190, 64
	le := binary.LittleEndian
	return len(elf) >= headerSize && elf[4] == 2 && elf[5] == 1 && elf[6] == 1 &&
		le.Uint16(elf[16:]) == executable && le.Uint16(elf[18:]) == cudaMachine && le.Uint16(elf[52:]) == headerSize
}

// crosswise warns when kernels with the same parameter widths could have been swapped,
// unless their names show that they were not.
func (x *export) crosswise() problem.List {
	var mapping []string
	confirmed := true
	for i, own := range x.declared.Kernels {
		actual, twins := x.kernels[i].Name(), 0
		named := strings.Contains(actual, own.Name)
		for j, other := range x.declared.Kernels {
			if j != i && slices.Equal(own.ParameterSizes, other.ParameterSizes) {
				twins++
				named = named && !(len(other.Name) > len(own.Name) && strings.Contains(actual, other.Name))
			}
		}
		if twins > 0 {
			mapping, confirmed = append(mapping, own.Name+" runs "+actual), confirmed && named
		}
	}
	if confirmed {
		return nil
	}
	return problem.List{problem.Warnf("plan_kernels_bound_by_order",
		"export %q has kernels with equal parameter widths, which are bound in name order: %s", x.declared.Name, strings.Join(mapping, ", ")).
		At("manifest.toml", 0).WithFix(`if that is crosswise, declare them extern "C" or rename them to sort as the plan's names do`)}
}

func (x *export) launch(gpu *cuda.Context, s *cuda.Stream, args []direct.Arg) error {
	launches, err := x.packer.Pack(args)
	if err != nil {
		return err
	}
	for i := range launches {
		l := &launches[i]
		err := encodeTensorMaps(gpu, l)
		if err == nil {
			err = s.LaunchPacked(x.kernels[l.Kernel], configOf(l), l.Params)
		}
		if err != nil {
			return fmt.Errorf("export %q, launch %d: %w", x.declared.Name, i, err)
		}
	}
	return nil
}

func encodeTensorMaps(gpu *cuda.Context, l *direct.Launch) error {
	for i := range l.TensorMaps {
		m := &l.TensorMaps[i]
		encoded, err := gpu.EncodeTensorMap(cuda.TensorMapConfig{
			Type: uint32(m.ElementType), Address: cuda.Ptr(m.Address),
			Dims: m.GlobalDims, Strides: m.GlobalStrides, Box: m.BoxDims, ElementStrides: m.ElementStrides,
			Interleave: uint32(m.Interleave), Swizzle: uint32(m.Swizzle), L2Promotion: uint32(m.L2Promotion),
			FillNaN: m.OOBFill != 0,
		})
		if err != nil {
			return err
		}
		copy(l.Params[m.Offset:], encoded[:])
	}
	return nil
}

func configOf(l *direct.Launch) cuda.LaunchConfig {
	dim := func(d [3]uint32) cuda.Dim { return cuda.Dim{X: int(d[0]), Y: int(d[1]), Z: int(d[2])} }
	c := cuda.LaunchConfig{Grid: dim(l.Grid), Block: dim(l.Block), Cluster: dim(l.Cluster), SharedBytes: int(l.SharedMem)}
	for _, a := range l.Attributes {
		switch a.ID { // a CUlaunchAttributeID
		case 2:
			c.Cooperative = a.Value != 0
		case 5:
			c.ClusterScheduling = uint32(a.Value)
		case 6:
			c.Programmatic = a.Value != 0
		case 8:
			c.Priority = a.Value
		case 17:
			c.ClusterPortability = uint32(a.Value)
		case 18:
			c.SharedPortability = uint32(a.Value)
		}
	}
	return c
}
