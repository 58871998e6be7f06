package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// casesToTrace returns the cases of the first setting in which the domain has
// any, starting from the arena's own.
func casesToTrace(slot catalog.Slot, domain manifest.Domain, opts CompileOptions) (cases, probes []*reference.Case, err error) {
	definitions, err := definitionsToTrace(slot, opts)
	if err != nil {
		return nil, nil, err
	}
	for _, def := range definitions {
		for _, dtype := range []catalog.DType{opts.Arena.DType, catalog.BFloat16, catalog.Float16, catalog.Float32} {
			for _, graphs := range []bool{true, false} {
				world := max(opts.Arena.WorldSize, 2)
				cfg := reference.Config{DType: dtype, Ranks: world, Architecture: opts.Architecture, Graphs: graphs, TPSize: world, WorldSize: world}
				if cases, probes, err := casesInDomain(def, cfg, domain, opts); err != nil || len(cases) > 0 {
					return cases, probes, err
				}
			}
		}
	}
	return nil, nil, nil
}

// definitionsToTrace returns the caller's definition of a slot, or else the
// built-in ones: under the arena's model, and plain.
func definitionsToTrace(slot catalog.Slot, opts CompileOptions) ([]*reference.Definition, error) {
	for _, own := range opts.Definitions {
		if own != nil && own.Slot.ID == slot.ID {
			return []*reference.Definition{own}, nil
		}
	}
	plain, err := reference.For(slot, "")
	if err != nil {
		return nil, err
	}
	if profiled, err := reference.For(slot, opts.Arena.Model); err == nil { // another arena's model may have no profile
		return []*reference.Definition{profiled, plain}, nil
	}
	return []*reference.Definition{plain}, nil
}

// casesInDomain returns the validator's cases, and the probes: these hold sizes of each class that Triton
// specialises (1, multiples of 16, and neither) and the edges of the domain. If none of the former applies, the probes take their place.
func casesInDomain(def *reference.Definition, cfg reference.Config, domain manifest.Domain, opts CompileOptions) (cases, probes []*reference.Case, err error) {
	add := func(shapes ...reference.Shape) {
		for _, shape := range shapes {
			c, caseErr := def.Case(cfg, shape)
			if err = errors.Join(err, caseErr); caseErr == nil && domain.Contains(c.Call) {
				if !slices.ContainsFunc(cases, func(had *reference.Case) bool { return had.Shape.String() == c.Shape.String() }) {
					cases = append(cases, c)
				}
				return
			}
		}
	}
	extra, _ := def.ForDomain(cfg, domain)
	shapes := slices.Concat(def.Shapes, extra)
	for i, jittered := range reference.Jitter(shapes, opts.Seed) {
		if add(jittered, shapes[i]); !opts.Parity {
			add(shapes[i])
		}
	}
	own := len(cases)
	for _, probe := range def.Probes(cfg, domain) {
		if !probe.Open && !probe.Large {
			add(probe.Shape)
		}
	}
	own = cmp.Or(own, len(cases))
	return cases[:own], cases[own:], err
}

// traceCase makes one call. The first also loads the kernel.
func traceCase(ctx context.Context, s verify.Session, c *reference.Case, index int, opts CompileOptions) ([]verify.Reply, error) {
	steps := make([][]verify.Step, c.Config.Ranks)
	for rank := range steps {
		views := map[string]*verify.View{}
		place := func(name string, l tensor.Layout) (*tensor.Tensor, error) {
			v := &verify.View{Buffer: fmt.Sprintf("%d.%d.%s", index, rank, name), DType: l.DType, Shape: l.Shape}
			for axis := range l.Shape {
				v.Strides = append(v.Strides, l.Stride(axis))
			}
			data, err := s.Alloc(v.Buffer, l.Bytes())
			if err != nil {
				return nil, err
			}
			views[name] = v
			return tensor.Over(data, l)
		}
		defer func() {
			for _, v := range views {
				s.Free(v.Buffer)
			}
		}()
		for _, in := range c.Inputs {
			t, err := place(in.Name, in.Layout)
			if err != nil {
				return nil, err
			}
			if in.Bytes() < 1<<20 || !in.Prepared && !in.DType.IsFloat() { // megabytes of activations or weights steer no host code
				in.Draw(t, opts.Seed, rank)
			}
		}
		for _, out := range c.Outputs {
			if _, err := place(out.Name, out.Layout); err != nil {
				return nil, err
			}
		}
		if index == 0 {
			steps[rank] = append(steps[rank], verify.Step{Op: verify.OpLoad, Timeout: opts.Timeout})
		}
		if len(c.Prepare) > 0 {
			steps[rank] = append(steps[rank], verify.Step{Op: verify.OpPrepare, Args: fieldArgs(c.Prepare, views), Timeout: opts.Timeout})
		}
		steps[rank] = append(steps[rank], verify.Step{Op: verify.OpCall, Args: entryArgs(c, views), Timeout: opts.Timeout})
	}
	return s.Do(ctx, steps)
}

func entryArgs(c *reference.Case, views map[string]*verify.View) (args []verify.Arg) {
	for _, a := range c.Slot.Args {
		switch a.Kind {
		case catalog.Prepared:
			args = append(args, verify.Arg{Name: a.Name, Kind: verify.ArgPrepared})
		case catalog.Group:
			args = append(args, verify.Arg{Name: a.Name, Kind: verify.ArgGroup})
		case catalog.Scalar:
			args = append(args, fieldArgs([]reference.Field{{Name: a.Name, Value: c.Scalars[a.Name]}}, views)...)
		default:
			args = append(args, verify.Arg{Name: a.Name, Kind: verify.ArgTensor, View: views[a.Name]})
		}
	}
	return args
}

func fieldArgs(fields []reference.Field, views map[string]*verify.View) (args []verify.Arg) {
	for _, f := range fields {
		a := verify.Arg{Name: f.Name}
		switch v := f.Value.(type) {
		case reference.Ref:
			a.Kind, a.View = verify.ArgTensor, views[string(v)]
		case float64:
			a.Kind, a.Float = verify.ArgFloat, v
		case int:
			a.Kind, a.Int = verify.ArgInt, int64(v)
		case bool:
			a.Kind, a.Bool = verify.ArgBool, v
		case string:
			a.Kind, a.Text = verify.ArgString, v
		case []reference.Field:
			a.Kind, a.Fields = verify.ArgObject, fieldArgs(v, views)
		}
		args = append(args, a)
	}
	return args
}
