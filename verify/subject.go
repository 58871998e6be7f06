package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/reference"
)

// A subject is what is being verified: a slot's definition, and what a kernel declares.
type subject struct {
	opts    Options
	def     *reference.Definition
	variant string
	domain  manifest.Domain
	// source and metadata are the files at which problems are placed.
	source, metadata string
	needsGraphs      bool
	// asArena describes each call as the arena would, wherever it runs.
	asArena bool
	// thorough adds the work that only our own answer needs: probes, guard checks,
	// bounds, and the search for code that did not run. Parity saves that time.
	thorough bool
	// config is complete but for the fields that configOn takes from the machine.
	config reference.Config
	// problems were found in the declaration.
	problems problem.List
}

func newSubject(slot catalog.Slot, opts Options) (*subject, error) {
	ranks, err := opts.ranks(slot)
	if err != nil {
		return nil, err
	}
	s := &subject{
		opts: opts, thorough: !opts.Parity, variant: manifest.DefaultVariant, needsGraphs: slot.Kind == catalog.Op || opts.RequireGraphs,
		config: reference.Config{DType: opts.DType, Ranks: ranks, TPSize: opts.TPSize, WorldSize: opts.WorldSize},
	}
	model := opts.Model
	if row := opts.Row; row != nil {
		s.variant, s.domain = cmp.Or(row.Variant, s.variant), row.Domain
		s.source, s.metadata = row.Source, cmp.Or(row.MetadataPath, "manifest.toml")
		s.needsGraphs = s.needsGraphs || row.Metadata.GraphSafe
		model = cmp.Or(model, row.Model)
	}
	if i := slices.IndexFunc(opts.Definitions, func(d *reference.Definition) bool { return d != nil && d.Slot.ID == slot.ID }); i >= 0 {
		s.def = opts.Definitions[i]
		return s, nil
	}
	return s, s.define(slot, model)
}

// define finds the built-in definition. For a model that has no profile the
// validator silently takes the generic slot, so that is what runs.
func (s *subject) define(slot catalog.Slot, model string) (err error) {
	_, unknown := catalog.ProfileOf(model)
	if model == "" || unknown == nil {
		s.def, err = reference.For(slot, model)
		return err
	}
	if s.def, err = reference.For(slot, ""); err != nil {
		return err
	}
	build := s.def.Build
	s.def.Build = func(c *reference.Case) error {
		err := build(c)
		if _, ok := c.Call["model"]; ok {
			c.Call["model"] = model
		}
		return err
	}
	if profile, _ := catalog.ProfileOf(catalog.DefaultModel); profile.Changes(slot.ID) {
		p := problem.Errorf("model_unknown", "%v", unknown).At(s.metadata, 0).
			WithFix("Correct or remove the metadata's model. The validator would verify %s without any profile.", slot.ID)
		p.Extra = true
		s.problems = problem.List{p}
	}
	return nil
}

func (s *subject) label() string {
	if s.variant == manifest.DefaultVariant {
		return s.def.Slot.ID
	}
	return fmt.Sprintf("%s variant '%s'", s.def.Slot.ID, s.variant)
}

// interpretedBytes bounds the tensors of a probe whose Triton kernels are interpreted.
const interpretedBytes = 2 << 20

func (s *subject) configOn(m Machine) reference.Config {
	cfg := s.config
	cfg.Architecture, cfg.Graphs = cmp.Or(m.Architecture, m.Interpreted), m.Device == CUDA && s.needsGraphs
	if m.Interpreted != "" {
		cfg.MaxBytes = interpretedBytes
	}
	if s.asArena {
		cfg.Architecture, cfg.Graphs = s.opts.Arena.Architecture, s.needsGraphs
	}
	return cfg
}

// A misfit is why a call lies outside the declared domain. The zero value means that it does not.
type misfit struct {
	reasons []manifest.Mismatch
	// context means that no call of this deployment could fit.
	context bool
	// outside names the domain that excludes the call, and why says how.
	outside, why string
	// call is the case that does not fit.
	call *reference.Case
}

func (m misfit) fits() bool { return m.why == "" }

// String words the misfit as the validator does.
func (m misfit) String() string {
	return fmt.Sprintf("validator N/A (outside %s domain): %s", m.outside, m.why)
}

func (s *subject) misfit(c *reference.Case) misfit {
	if d := s.def.DTypes; len(d) > 0 && !slices.Contains(d, c.Config.DType) {
		return misfit{context: true, outside: "live deep-export dtype", why: "requires " + string(d[0])}
	}
	m := misfit{reasons: s.domain.Mismatches(c.Call), outside: "declared capability", call: c}
	var texts []string
	for _, reason := range m.reasons {
		m.context = m.context || manifest.IsContextField(reason.Field)
		texts = append(texts, reason.String())
	}
	m.why = strings.Join(texts, "; ")
	return m
}
