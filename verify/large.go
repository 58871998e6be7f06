package verify

import (
	"runtime"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/verify/internal/memory"
)

// A probe whose leads take at most largeLead bytes is harmless even if the kernel reads them all.
const largeLead = 256 << 20

// leadBytes returns the bytes that the trial's inputs span without holding values.
func (t *trial) leadBytes() (n int) {
	for _, c := range t.calls {
		for _, in := range c.Inputs {
			n += leadBytes(in)
		}
	}
	return n
}

// leadsRead names the inputs of whose lead the kernel has touched the most part, as
// one does that converts the whole cache.
func (bd *binding) leadsRead() (names []string) {
	for _, c := range bd.calls {
		for _, p := range c.ranks[0].inputs {
			if len(p.lead) > 0 && memory.Touched(p.lead) > 0.5 {
				names = append(names, p.name)
			}
		}
	}
	return names
}

// long reports whether the trial is a probe of more tokens than the engine's largest usual chunk.
func (t *trial) long() bool {
	return t.kind == KindProbe && len(t.calls) > 0 && t.calls[0].Shape.Int("num_tokens") > 1<<14
}

// spares says why a costly probe is not to run after what earlier ones showed, or is empty.
func (j *judge) spares(t *trial) string {
	if t.leadBytes() > largeLead {
		for _, in := range t.calls[0].Inputs {
			if in.Lead > 0 && slices.Contains(j.readWhole, in.Name) {
				return "the kernel reads all of '" + in.Name + "', which would take gigabytes"
			}
		}
	}
	if j.failed && t.long() && !strings.HasPrefix(t.result.Name, drawnPrefix) {
		return "it is slow, and the kernel has already failed"
	}
	return ""
}

// tooLarge says why a large probe is not to run, or is empty.
func (j *judge) tooLarge(m Machine, t *trial) string {
	lead := t.leadBytes()
	// A Python worker neither touches a lead nor copies it to the GPU.
	sparse := lead > 0 && j.bundle != nil && runtime.GOOS == "linux"
	switch size := int64(t.calls[0].Bytes() + lead); {
	case lead > 0 && lead <= largeLead, sparse && m.Device == CPU:
	case m.Device != CUDA:
		return "it runs on CUDA only"
	case !sparse && !j.opts.Large && !j.opts.Strict && j.opts.Case != t.result.Name:
		return "it takes seconds, and runs with --large or --strict"
	case 4*size > m.Memory || !sparse && 2*int64(t.bytes()+lead) > memory.Available():
		return "there is not enough free memory"
	}
	return ""
}
