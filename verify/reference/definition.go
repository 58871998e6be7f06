package reference

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
)

// A Definition says how a slot is tested. Slot, Shapes and Build are required.
type Definition struct {
	// Slot gives the signature, the dynamic inputs, the tolerances and, in
	// Slot.Correctness, the comparator in force: the model profile's if one applies.
	Slot catalog.Slot
	// Profile is the key of the model whose profile changed the slot, if any.
	Profile string
	// DTypes, if set, are the only dtypes in which a bundle is verified. In any
	// other, every shape is not applicable.
	DTypes []catalog.DType
	// Shapes are the validator's, before [Jitter].
	Shapes []Shape
	// Build describes the call of one shape. It gets a Case with its Slot, Config
	// and Shape, and a Call that has dtype and architecture. It adds the inputs,
	// outputs, scalars, further call fields and Compute, and generates no values.
	// Of the Config, only DType and Ranks may affect anything but the Call.
	Build func(c *Case) error
	// Extra lists the slot's probes before [Definition.Probes] fits them to a
	// domain. Probes on the domain's edges are variations of the first.
	Extra func(Config) []Probe
	// Axes say how to steer a shape into a domain and on to its edges.
	Axes []Axis

	space      *space
	synthesize func(*Definition, Config, manifest.Domain) ([]Shape, string)
	// stretch adjusts a shape that was moved into a domain, so that its sequences
	// span as many blocks, relative to top-k, as they did before the move.
	stretch func(was, now Shape) Shape
}

// An Axis ties a field of the call descriptor to the key of a shape that sets it.
// The field must not fall as the key rises. If the descriptor lacks the field,
// the key's value stands for it.
type Axis struct {
	Field, Key string
	// Step is what the key must be a multiple of; 0 means 1.
	Step int
}

// A Config is what a run fixes for all of its cases.
type Config struct {
	// DType is the run's dtype; bfloat16 if empty.
	DType catalog.DType `json:"dtype"`
	// Ranks is the size of a collective's group; 2 if zero. Other slots have one rank.
	Ranks int `json:"ranks"`

	// MaxBytes, if set, keeps probes and generated shapes to about so many bytes
	// a rank, with their arithmetic in proportion, for a kernel that runs slowly.
	MaxBytes int `json:"max_bytes,omitempty"`

	// The fields below only go into call descriptors.

	// Architecture is "sm90" and the like, or empty on the CPU.
	Architecture string `json:"architecture,omitempty"`
	// Graphs says that the device is CUDA and graph proof is required.
	Graphs bool `json:"graphs,omitempty"`
	// TPSize and WorldSize are reported by some block slots, if not zero.
	TPSize    int `json:"tp_size,omitempty"`
	WorldSize int `json:"world_size,omitempty"`
}

// ErrNoDefinition is wrapped by the error of [For] when a slot's reference is not built in.
var ErrNoDefinition = errors.New("no built-in reference")

// For returns the definition that the slot's contract names by its reference
// ID, whatever the slot is called. The model key may be empty; an unknown one is an error.
func For(slot catalog.Slot, model string) (*Definition, error) {
	var profile *catalog.Profile
	if model != "" {
		p, err := catalog.ProfileOf(model)
		if err != nil {
			return nil, err
		}
		profile = &p
	}
	want, slots := slot.Contract, catalog.Default().Slots()
	i := slices.IndexFunc(slots, func(s catalog.Slot) bool { return s.Contract.ReferenceID == want.ReferenceID })
	if i < 0 {
		return nil, fmt.Errorf("%w %q for slot %q", ErrNoDefinition, want.ReferenceID, slot.ID)
	}
	known := slots[i]
	if slot.Kind != known.Kind || want.InputABIID != known.Contract.InputABIID || want.OutputABIID != known.Contract.OutputABIID {
		return nil, fmt.Errorf("%w for slot %q: its inputs or outputs are not those that %s was written for", ErrNoDefinition, slot.ID, want.ReferenceID)
	}
	if profile != nil && !profile.Changes(known.ID) {
		profile = nil
	}
	d := builtIn(want.ReferenceID, cmp.Or(model, catalog.DefaultModel), profile)
	if d == nil {
		return nil, fmt.Errorf("%w %q for slot %q", ErrNoDefinition, want.ReferenceID, slot.ID)
	}
	if len(slot.Args) == 0 { // a catalog need not record signatures
		slot.Args, slot.PrepareArgs = known.Args, known.PrepareArgs
	}
	d.Slot = slot
	if profile != nil {
		d.Profile, d.Slot.Correctness = model, profile.Correctness
	}
	return d, nil
}

// builtIn returns the definition with a reference ID, or nil if there is none.
func builtIn(referenceID, model string, profile *catalog.Profile) *Definition {
	switch referenceID {
	case "activation.silu_and_mul.reference.v1":
		return silu()
	case "norm.rmsnorm.reference.v1":
		return rmsnorm()
	case "attention.sdpa.reference.v1":
		return sdpa()
	case "attention.minimax-sparse-decode.reference.v1":
		return decode(model)
	case "attention.msa_block_score.reference.v1":
		return blockScore()
	case "attention.msa_prefill_block_score.reference.v2":
		return prefill(model)
	case "moe.fused_experts.m3-swigluoai.reference.v2":
		return experts(profile, false)
	case "moe.fused_experts_reduce.m3-swigluoai.reference.v2":
		return experts(profile, true)
	case "collective.all_reduce.reference.v1":
		return allReduce()
	case "collective.ar_residual_rmsnorm.reference.v1":
		return reduceNorm()
	case "collective.moe_finalize_ar_rmsnorm.reference.v1":
		return finalize()
	}
	return nil
}

// Case describes the call of a shape. It is cheap, for it generates no values.
func (d *Definition) Case(cfg Config, shape Shape) (*Case, error) {
	cfg, err := d.complete(cfg)
	if err != nil {
		return nil, err
	}
	c := &Case{Slot: d.Slot, Config: cfg, Shape: shape, Scalars: map[string]any{}, Call: manifest.Call{"dtype": string(cfg.DType)}}
	if cfg.Architecture != "" {
		c.Call["architecture"] = cfg.Architecture
	}
	if err = d.Build(c); err == nil {
		err = c.finish()
	}
	if err == nil {
		err = d.checkEmpty(c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, shape %v: %w", d.Slot.ID, shape, err)
	}
	return c, nil
}

// checkEmpty refuses a tensor with no elements unless a 0 in the shape accounts for
// it. Such a tensor comes from a key that Build misspells, and any kernel passes on it.
func (d *Definition) checkEmpty(c *Case) error {
	name := c.emptyTensor()
	if name == "" {
		return nil
	}
	filled := c.Shape
	for _, p := range c.Shape {
		if c.Shape.Float(p.Key, 1) == 0 {
			filled = filled.With(p.Key, 1)
		}
	}
	if !reflect.DeepEqual(filled, c.Shape) {
		if _, err := d.Case(c.Config, filled); !errors.Is(err, errEmpty) {
			return nil
		}
	}
	return fmt.Errorf("%q %w", name, errEmpty)
}

var errEmpty = errors.New("has no elements: Build reads a key that the shape lacks, or whose value is no whole number")

func (d *Definition) complete(cfg Config) (Config, error) {
	cfg.DType = cmp.Or(cfg.DType, catalog.BFloat16)
	cfg.Ranks = cmp.Or(cfg.Ranks, 2)
	if d.Slot.Kind != catalog.Collective {
		cfg.Ranks = 1
	}
	switch {
	case d.Build == nil:
		return cfg, fmt.Errorf("the definition of %q has no Build", d.Slot.ID)
	case len(d.Slot.Args) == 0: // the kernel would be called with nothing, and be blamed
		return cfg, fmt.Errorf("the slot %q has no signature; a snapshot records none, so keep the catalog as a rules file or set Slot.Args", d.Slot.ID)
	case !slices.Contains([]catalog.DType{catalog.BFloat16, catalog.Float16, catalog.Float32}, cfg.DType):
		return cfg, fmt.Errorf("dtype %q is not bfloat16, float16 or float32", cfg.DType)
	case cfg.Ranks < 1:
		return cfg, fmt.Errorf("a group cannot have %d ranks", cfg.Ranks)
	}
	return cfg, nil
}
