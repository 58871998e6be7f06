package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify/internal/memory"
	"github.com/cacheon-go/cacheon/verify/reference"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A boundCall is a call whose tensors lie ready in the session's buffers.
type boundCall struct {
	*reference.Case
	ranks []rankCall
	// prepared names the value that the entry gets. The call that prepares it
	// has prepareArgs; later calls of a sequence share its weights.
	prepared string
	want     []reference.Expected
	// fresh holds the values for calls and replays at the same addresses.
	fresh []freshValues
}

// A rankCall is one rank's side of a call.
type rankCall struct {
	inputs, outputs   []*placed
	args, prepareArgs []Arg
}

// freshValues are the inputs and expected outputs of a later call at the same addresses.
type freshValues struct {
	seed    int64
	ranks   []reference.Values
	want    []reference.Expected
	changes func(reference.Input) bool
}

// A binding holds one trial's calls and the buffers under them, or the error
// that kept them from being made.
type binding struct {
	calls           []*boundCall
	shared, private []*memory.Buffer
	// sparse are shared buffers that are mostly untouched, and so are not used twice.
	sparse []*memory.Buffer
	err    error
}

var errNoFreshInputs = errors.New("graph input refresh unavailable")

// A binder draws inputs and computes references. The kernel can write to any
// shared buffer at any time, so references read private memory alone.
type binder struct {
	shared, private memory.Pool
	prepares        int
}

func (b *binder) release(bd *binding) {
	b.shared.Put(bd.shared...)
	b.private.Put(bd.private...)
	b.shared.Drop(bd.sparse...)
	*bd = binding{}
}

// weights are the inputs of one prepare.
type weights struct {
	call   *boundCall
	values []reference.Values
}

// bind draws, computes and places all that a trial needs. Calls whose weights
// have the same layouts share them, as the calls of one layer do.
func (b *binder) bind(ctx context.Context, t *trial) *binding {
	bd := new(binding)
	var held []*memory.Buffer
	defer func() { b.private.Put(held...) }()
	known := map[string]weights{}
	for _, c := range t.calls {
		var scratch []*memory.Buffer
		key := weightsKey(c.Case)
		if t.ownWeights {
			clear(known)
		}
		w, reused := known[key]
		values, err := b.draw(ctx, c, w.values, func(in reference.Input) *[]*memory.Buffer {
			switch {
			case in.Prepared && reused:
				return nil
			case in.Prepared:
				return &held
			}
			return &scratch
		})
		bc := &boundCall{Case: c.Case}
		if err == nil {
			bc.want, err = c.Expect(ctx, values)
		}
		if err == nil {
			err = b.place(bd, bc, c.seed, values, w.call, t.kind == KindProbe)
		}
		if err == nil {
			err = b.refresh(ctx, bd, bc, t, c, values)
		}
		b.private.Put(scratch...)
		if err != nil {
			bd.err = err
			return bd
		}
		if !reused {
			known[key] = weights{bc, values}
		}
		bd.calls = append(bd.calls, bc)
	}
	return bd
}

// weightsKey is equal for cases whose prepared inputs have the same layouts.
func weightsKey(c *reference.Case) string {
	var key strings.Builder
	for _, in := range c.Inputs {
		if in.Prepared {
			key.WriteString(in.Layout.String())
		}
	}
	return key.String()
}

// draw makes each rank's inputs. owner says which list holds an input's memory,
// or is nil for an input that keeps its values from old.
func (b *binder) draw(ctx context.Context, c call, old []reference.Values, owner func(reference.Input) *[]*memory.Buffer) ([]reference.Values, error) {
	ranks := make([]reference.Values, c.Config.Ranks)
	for r := range ranks {
		ranks[r] = reference.Values{}
		if old != nil {
			maps.Copy(ranks[r], old[r])
		}
		for _, in := range c.Inputs {
			list := owner(in)
			if list == nil {
				continue
			}
			if r > 0 && !in.PerRank {
				ranks[r][in.Name] = ranks[0][in.Name]
				continue
			}
			if recipe := in.Recipe(c.seed, r); recipe != nil {
				ranks[r][in.Name] = recipe
				continue
			}
			buf, err := b.private.Get(in.Bytes())
			if err != nil {
				return nil, err
			}
			*list = append(*list, buf)
			t, err := tensor.Over(buf.Data, in.Layout)
			if err != nil {
				return nil, err
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			in.Draw(t, c.seed, r)
			ranks[r][in.Name] = t
		}
	}
	return ranks, nil
}

// refresh draws the values of a trial's later calls, with the validator's seeds.
// Like the validator, it draws again if a dynamic input has not changed.
func (b *binder) refresh(ctx context.Context, bd *binding, bc *boundCall, t *trial, c call, first []reference.Values) error {
	const attempts = 8
	dynamic := func(in reference.Input) *[]*memory.Buffer {
		if t.renews(in) {
			return &bd.private
		}
		return nil
	}
	for r := range t.recalls + t.replays {
		for attempt := 0; ; attempt++ {
			seed := c.seed + 104729*int64(r+1) + 1000003*int64(attempt)
			values, err := b.draw(ctx, call{c.Case, seed}, first, dynamic)
			if err != nil {
				return err
			}
			stale := slices.IndexFunc(c.Inputs, func(in reference.Input) bool {
				return in.Dynamic && values[0][in.Name].Equal(first[0][in.Name])
			})
			if stale >= 0 && t.kind != KindProbe {
				if attempt+1 == attempts {
					return fmt.Errorf("%w: %q never changes", errNoFreshInputs, c.Inputs[stale].Name)
				}
				continue
			}
			want, err := c.Expect(ctx, values)
			if err != nil {
				return err
			}
			bc.fresh = append(bc.fresh, freshValues{seed, values, want, t.renews})
			break
		}
	}
	return nil
}

// place gives every rank its own copy of each tensor. If earlier is set, the call
// shares its weights. With loud, a read past a float input gives NaN.
func (b *binder) place(bd *binding, bc *boundCall, seed int64, values []reference.Values, earlier *boundCall, loud bool) error {
	put := func(name string, l tensor.Layout, lead int, word guardWord) (*placed, error) {
		get, owner := b.shared.Get, &bd.shared
		if lead > 0 {
			get, owner = b.shared.New, &bd.sparse
		}
		buf, err := get(lead + GuardedSize(l))
		if err != nil {
			return nil, err
		}
		*owner = append(*owner, buf)
		g, err := guardWith(buf.Data[lead:], l, word)
		return &placed{Guarded: g, name: name, buffer: buf.Name, lead: buf.Data[:lead]}, err
	}
	if earlier != nil {
		bc.prepared = earlier.prepared
	} else if len(bc.Prepare) > 0 {
		b.prepares++
		bc.prepared = fmt.Sprintf("prepared%d", b.prepares)
	}
	bc.ranks = make([]rankCall, len(values))
	for r := range bc.ranks {
		rank := &bc.ranks[r]
		for i, in := range bc.Inputs {
			if in.Prepared && earlier != nil {
				rank.inputs = append(rank.inputs, earlier.ranks[r].tensor(in.Name))
				continue
			}
			word := indexGuard
			// The guard before a tensor lies in its lead, and a kernel may rightly weigh unused experts by zero.
			if in.DType.IsFloat() && loud && !(in.Prepared && in.Lead > 0) {
				word = loudGuard
			} else if in.DType.IsFloat() {
				word = quietGuard
			}
			p, err := put(in.Name, in.Layout, leadBytes(in), word)
			if err != nil {
				return err
			}
			p.input = &bc.Inputs[i]
			if in.Recipe(seed, r) != nil {
				p.draw(seed, r)
			} else {
				p.set(values[r][in.Name], seed)
			}
			rank.inputs = append(rank.inputs, p)
		}
		for _, out := range bc.Outputs {
			p, err := put(out.Name, out.Layout, 0, outputGuard)
			if err != nil {
				return err
			}
			Poison(p.Tensor)
			rank.outputs = append(rank.outputs, p)
		}
		var err error
		if rank.args, err = rank.entryArgs(bc); err == nil && earlier == nil {
			rank.prepareArgs, err = rank.fieldArgs(bc.Prepare)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func leadBytes(in reference.Input) int {
	if in.Lead == 0 {
		return 0
	}
	return in.Lead * in.Stride(0) * in.DType.Size()
}

func (rc *rankCall) tensors() []*placed { return slices.Concat(rc.inputs, rc.outputs) }

func (rc *rankCall) tensor(name string) *placed {
	all := rc.tensors()
	if i := slices.IndexFunc(all, func(p *placed) bool { return p.name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

func (rc *rankCall) entryArgs(bc *boundCall) ([]Arg, error) {
	args := make([]Arg, len(bc.Slot.Args))
	for i, a := range bc.Slot.Args {
		var err error
		switch a.Kind {
		case catalog.Prepared:
			args[i] = Arg{Name: a.Name, Kind: ArgPrepared, Text: bc.prepared}
		case catalog.Group:
			args[i] = Arg{Name: a.Name, Kind: ArgGroup}
		case catalog.Scalar:
			args[i], err = rc.fieldArg(reference.Field{Name: a.Name, Value: bc.Scalars[a.Name]})
		default:
			args[i], err = rc.fieldArg(reference.Field{Name: a.Name, Value: reference.Ref(a.Name)})
		}
		if err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (rc *rankCall) fieldArgs(fields []reference.Field) (args []Arg, err error) {
	for _, f := range fields {
		a, err := rc.fieldArg(f)
		if err != nil {
			return nil, err
		}
		args = append(args, a)
	}
	return args, nil
}

func (rc *rankCall) fieldArg(f reference.Field) (Arg, error) {
	switch v := f.Value.(type) {
	case reference.Ref:
		if p := rc.tensor(string(v)); p != nil {
			return p.arg(f.Name), nil
		}
	case float64:
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			return Arg{Name: f.Name, Kind: ArgFloat, Float: v}, nil
		}
	case int:
		return Arg{Name: f.Name, Kind: ArgInt, Int: int64(v)}, nil
	case bool:
		return Arg{Name: f.Name, Kind: ArgBool, Bool: v}, nil
	case string:
		return Arg{Name: f.Name, Kind: ArgString, Text: v}, nil
	case []reference.Field:
		fields, err := rc.fieldArgs(v)
		return Arg{Name: f.Name, Kind: ArgObject, Fields: fields}, err
	}
	return Arg{}, fmt.Errorf("argument %q cannot have the value %#v", f.Name, f.Value)
}

// renew puts fresh values in the inputs that change, unless there are none, and
// poisons the outputs. It returns what each rank must stage.
func (bc *boundCall) renew(fresh *freshValues, poison func(*tensor.Tensor)) [][]*placed {
	changed := make([][]*placed, len(bc.ranks))
	for r, rank := range bc.ranks {
		for _, p := range rank.inputs {
			if fresh != nil && fresh.changes(*p.input) {
				p.set(fresh.ranks[r][p.name], fresh.seed)
				changed[r] = append(changed[r], p)
			}
		}
		for _, p := range rank.outputs {
			poison(p.Tensor)
			changed[r] = append(changed[r], p)
		}
	}
	if fresh != nil {
		bc.want = fresh.want
	}
	return changed
}
