package verify

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/reference"
)

const maxRanks = 64

// Options says how to verify. The zero value runs the validator's cases and all
// small probes in bfloat16, with seed 0, on CUDA if there is a GPU.
type Options struct {
	Device Device
	// DType is bfloat16, float16 or float32.
	DType catalog.DType
	// Seed fixes the shapes' jitter and every input, on any machine.
	Seed int64
	// WorldSize is the number of a collective's ranks, 2 if zero. A single rank
	// is allowed on CUDA alone. For other slots it is only a field of the call
	// descriptor, as TPSize is; a collective's TPSize must equal it. For a node bundle
	// either is the number of SGLang's tensor-parallel ranks, 1 if zero.
	WorldSize, TPSize int
	// Model is the key of a model profile, in place of the one that a row's metadata names.
	// For a node bundle it is the model to serve: a folder, a Hugging Face ID, an arena's name, "dense" or "moe".
	Model string
	// RealWidths keeps the widths of a model that has to be shrunk for a node bundle, since real kernels hard-code them.
	RealWidths bool
	// Trace is a file of requests, one JSON object a line, on which a cache or scheduler bundle is set beside
	// stock, in place of the built-in agents. KVTokens is the size of the KV cache for it; zero fits it to the trace.
	Trace    string
	KVTokens int
	// Timeout limits each import, prepare and call. Zero means two minutes, or
	// ten under a model profile.
	Timeout time.Duration

	// Parity gives the validator's answer alone: no probes, guards or bounds.
	Parity bool
	// Strict makes every warning a failure, adds the open probes, and implies Large.
	Strict bool
	// Large adds, on CUDA and where memory allows, the probes of more than 2^31 elements.
	Large bool
	// Search is how many cases are drawn from the slot's contract after the named
	// probes have passed. Zero means up to [reference.RoundDraws], which are small,
	// and a negative number none. Further ones are larger.
	// For nodes, a cache or a scheduler it counts further workloads, and zero means none.
	Search int
	// RequireGraphs demands graph proof of every row, as the validator does in
	// production. Otherwise only op slots and graph_safe rows need it.
	RequireGraphs bool

	// Shapes are tried too, as the probes given-0, given-1 and so on. Keys that one
	// leaves out are those of the slot's first shape.
	Shapes []reference.Shape
	// Case runs only the case or probe of that name.
	Case string
	// SaveDir, if set, gets a safetensors file with the inputs, outputs and
	// expected outputs of each row's first failing call.
	SaveDir string
	// Force lets such a file replace one that is read-only or no safetensors file.
	Force bool
	// Progress is told what is about to run. Calls do not overlap.
	Progress func(string)

	// Catalog and Arena replace the defaults for [Bundle] and [PredictGraphs].
	Catalog *catalog.Catalog
	Arena   *catalog.Arena
	// Admission hands on what [Admit] returned, so that the bundle is not resolved
	// and scanned again. It is ignored for any other bundle or rule set.
	Admission *Admission
	// Definitions supply the references of slots of your own, or replace built-in ones.
	Definitions []*reference.Definition
	// Row gives [Run] and [OpenHarness] the kernel's variant, domain and metadata.
	// Without it the kernel must serve every call, and is taken to be graph safe
	// only under RequireGraphs.
	Row *manifest.Row
}

// Validate reports an option that is wrong whatever the slot.
func (o Options) Validate() error {
	_, err := o.complete()
	return err
}

// forBundle takes the rule set and the arena that o leaves open from the bundle.
func (o Options) forBundle(b *manifest.Bundle) Options {
	arena, _ := b.Arena()
	o.Catalog, o.Arena = cmp.Or(o.Catalog, b.Rules()), cmp.Or(o.Arena, arena)
	return o
}

// forSlot takes the default rule set if o leaves it open, since a lone slot names none.
func (o Options) forSlot() Options {
	o.Catalog = cmp.Or(o.Catalog, catalog.Default())
	return o
}

// complete checks o and fills in its defaults.
func (o Options) complete() (Options, error) {
	var err error
	if o.DType, err = catalog.ParseDType(string(cmp.Or(o.DType, catalog.BFloat16))); err != nil {
		return o, err
	}
	if o.Model != "" && o.Catalog != nil && !o.Catalog.UsesAddresses() {
		if _, err := catalog.ProfileOf(o.Model); err != nil {
			return o, err
		}
	}
	if o.Catalog == nil {
		o.Catalog = catalog.Default()
	}
	if o.Arena == nil {
		o.Arena = catalog.DefaultArena()
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	switch {
	case o.Device != "" && o.Device != CPU && o.Device != CUDA:
		return o, fmt.Errorf("device %q is not cpu or cuda", o.Device)
	case o.WorldSize < 0 || o.TPSize < 0:
		return o, errors.New("the world size and the tp size cannot be negative")
	case len(o.Shapes) > 0 && (o.Parity || o.Catalog.UsesAddresses()):
		return o, errors.New("shapes can be given only for slots, and not for the validator's answer alone: a node's sizes are its model's")
	case o.Timeout < 0:
		return o, errors.New("the time limit cannot be negative")
	}
	return o, nil
}

// ranks returns the number of ranks that a slot runs on.
func (o Options) ranks(slot catalog.Slot) (int, error) {
	if slot.Kind != catalog.Collective {
		return 1, nil
	}
	w := cmp.Or(o.WorldSize, 2)
	switch {
	case w == 1 && (o.Parity || o.Device != CUDA):
		return 0, fmt.Errorf("%s needs a world size of at least 2; a single rank only serves to try NCCL and graphs on one GPU", slot.ID)
	case w > maxRanks:
		return 0, fmt.Errorf("a world size of %d is past the limit of %d", w, maxRanks)
	case o.TPSize != 0 && o.TPSize != w:
		return 0, fmt.Errorf("%s needs the tp size (%d) to equal the world size (%d)", slot.ID, o.TPSize, w)
	}
	return w, nil
}
