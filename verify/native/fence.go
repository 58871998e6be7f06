package native

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/verify"
)

// minAlignment is the widest global access of any GPU, and the most that a
// tensor map needs. Any kernel may assume it.
const minAlignment = 32

// A fence places tensors against unmapped device memory. Mapping is slow, so its
// pages serve one call after another.
type fence struct {
	gpu     *cuda.Context
	pages   []*cuda.Buffer
	used    int
	atStart bool // a tensor begins its pages instead of ending them
}

// place returns size bytes that last until the fence is next used.
func (f *fence) place(size, alignment int) (*cuda.Buffer, error) {
	alignment = max(alignment, minAlignment)
	padded := (size + alignment - 1) / alignment * alignment
	if f.used == len(f.pages) {
		f.pages = append(f.pages, nil)
	}
	pages := &f.pages[f.used]
	f.used++
	if *pages == nil || (*pages).Len() < padded {
		var err error
		if *pages != nil {
			_ = (*pages).Close()
		}
		if *pages, err = f.gpu.AllocFenced(padded); err != nil {
			return nil, err
		}
	}
	if f.atStart {
		return (*pages).Slice(0, size)
	}
	return (*pages).Slice((*pages).Len()-padded, size)
}

// fencedCall calls the kernel on copies of its tensors that begin at unmapped
// memory, then on copies that end there, and writes the latter back.
func (r *runner) fencedCall(args []argument) error {
	// An earlier call's fault must not be taken for an overrun.
	if err := r.gpu.Synchronize(); err != nil {
		return ours(err)
	}
	var copies []argument
	for _, atStart := range []bool{true, false} {
		r.fence.used, r.fence.atStart = 0, atStart
		var err error
		if copies, err = r.fenceArguments(args); err != nil {
			return ours(err)
		}
		if err := cmp.Or(r.program.call(r.main, copies, &r.fence), ours(r.gpu.Synchronize())); err != nil {
			return explainOverrun(err, atStart)
		}
	}
	for i, a := range args {
		if a.Kind == verify.ArgTensor {
			if err := r.main.Copy(a.tensor.Buffer, copies[i].tensor.Buffer); err != nil {
				return ours(err)
			}
		}
	}
	return nil
}

func (r *runner) fenceArguments(args []argument) ([]argument, error) {
	copies := slices.Clone(args)
	for i, a := range args {
		if a.Kind != verify.ArgTensor {
			continue
		}
		same := func(b argument) bool { return b.Kind == verify.ArgTensor && *b.tensor.Buffer == *a.tensor.Buffer }
		if j := slices.IndexFunc(args[:i], same); j >= 0 {
			copies[i].tensor.Buffer = copies[j].tensor.Buffer
			continue
		}
		b, err := r.fence.place(a.tensor.Buffer.Len(), r.program.alignment(a.Name))
		if err == nil {
			err = r.main.Copy(b, a.tensor.Buffer)
		}
		if err != nil {
			return nil, err
		}
		copies[i].tensor.Buffer = b
	}
	// The host may use streams of its own, which do not wait for ours.
	return copies, r.main.Synchronize()
}

func explainOverrun(err error, atStart bool) error {
	if !errors.Is(err, cuda.ErrIllegalAddress) {
		return err
	}
	fault := faultOf(err)
	where := "past the end"
	if atStart {
		where = "before the start"
	}
	fault.Message = "the kernel reads or writes " + where + " of a tensor: " + fault.Message
	fault.Fix = "check the kernel's bounds; compute-sanitizer names the instruction"
	return fault
}
