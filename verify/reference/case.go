package reference

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// A Case is one call of a slot, without its values. Each of the slot's arguments
// is found by name in Inputs, Outputs or Scalars. It is safe for concurrent use.
type Case struct {
	Slot   catalog.Slot
	Config Config
	Shape  Shape
	// Call is the call descriptor: the fields that a variant's domain is matched against.
	Call manifest.Call
	// Inputs are the tensors that prepare and the entry read.
	Inputs []Input
	// Outputs are in the order of the slot's signature.
	Outputs []Output
	// Scalars holds a float64, an int or a bool for each scalar argument.
	Scalars map[string]any
	// Prepare holds the arguments of prepare. They are those that the slot names,
	// unless Build sets others.
	Prepare []Field
	// FirstRank is the place in the world of the first rank of a collective's group.
	// Unless it is 0, the world has further ranks, which do not make the call.
	FirstRank int
	// Compute is the trusted computation behind [Case.Expect].
	Compute func(ctx context.Context, ranks []Values) ([]Expected, error)

	// paddedTokens is the number of tokens, if some of them are padding.
	paddedTokens int

	work float64 // multiplications in the call, where they far outnumber its bytes
	// unread is how many bytes of the inputs the call has no need to read.
	unread int
}

// An Input is a tensor that the kernel reads.
type Input struct {
	Name string
	tensor.Layout
	// PerRank marks a tensor that differs from rank to rank. Others are shared.
	PerRank bool
	// Dynamic marks a tensor that gets new values on each replay, and Prepared one
	// that only prepare sees. [Definition.Case] sets both from the slot.
	Dynamic, Prepared bool
	// Lead is a number of items on the first axis that come before those of the
	// layout. The kernel sees them as part of the tensor, and other inputs count them
	// in their indices, but it has no reason to read them, so they take no memory.
	Lead int
	// Fill sets every element of t. It must take all its randomness from src, since
	// the judge draws an input again to learn whether a kernel changed it.
	Fill func(t *tensor.Tensor, src Source)

	// hasRecipe marks an input that the reference can read from its seed and rank alone.
	hasRecipe bool
}

// Recipe returns a few bytes that [Case.Expect] takes in place of the values of a seed
// and a rank, so that the caller need not hold a copy of a model's weights. It is nil
// for an input that has to be drawn.
func (in Input) Recipe(seed int64, rank int) *tensor.Tensor {
	if !in.hasRecipe {
		return nil
	}
	if !in.PerRank {
		rank = 0
	}
	t := tensor.New(catalog.Int64, 2)
	t.SetInt(0, seed)
	t.SetInt(1, int64(rank))
	return t
}

// sourceOf returns the source that t stands for, if t is a recipe for weights.
func sourceOf(t *tensor.Tensor) (Source, bool) {
	if t == nil || t.DType != catalog.Int64 || t.Len() != 2 || len(t.Data) < t.Bytes() {
		return Source{}, false
	}
	return Source{seed: t.Int(0), rank: int(t.Int(1))}, true
}

// Draw fills t, which has the input's dtype and shape, with the values of a seed
// and a rank. Inputs are drawn one by one, in any order or at once. For a
// replay, draw all the dynamic ones again with another seed: they agree with
// each other and with the inputs that stay.
func (in Input) Draw(t *tensor.Tensor, seed int64, rank int) {
	if !in.PerRank {
		rank = 0
	}
	in.Fill(t, Source{seed: seed, rank: rank, name: in.Name})
}

// An Output is a tensor that the kernel fills.
type Output struct {
	Name string
	tensor.Layout
}

// A Field is an argument of prepare, or an attribute of an object passed to it.
// Its value is a [Ref], a string, an int, a float64, a bool, or the []Field of
// an object.
type Field struct {
	Name  string
	Value any
}

// A Ref stands for the input of that name.
type Ref string

// Values holds one rank's inputs by name.
type Values map[string]*tensor.Tensor

// An Expected is the trusted result for one output, the same on every rank.
type Expected struct {
	Name string
	// Value is dense. It is float32 where the validator's reference does not round
	// to the output's dtype.
	Value *tensor.Tensor
	// Bound is how far an honest kernel may stray. If it is nil, only the slot's
	// comparator grades the output.
	Bound *Bound
}

// A Bound limits the error of an honest kernel, given the precision of the dtype
// and the size of the terms behind each row. A row is the last axis.
//
// For a float output, with got and want widened and s = Scale[row], all must hold:
//
//	|got - want| ≤ Rel·|want| + Worst·s                  for each element
//	rms(got - want) ≤ Typical·s                          for each row
//	|Σ want·(got - want)/s²| ≤ Gain·Σ (want/s)² + 4·Typical·√Σ (want/s)²   over the tensor
//
// The last catches a small bias that hides in each element's allowance; rows with
// s = 0 stay out of it. Where want is -Inf, so must got be, and the element stays
// out of all three. Anywhere else got must be finite.
//
// If Ranked is set, only the order within a row counts instead: got has no NaN or
// +Inf, and got[i] > got[j] wherever want[i] > want[j] + Worst·s.
//
// An integer output holds indices. A row must have -1 exactly where want does and,
// before that, distinct columns of Scores whose score is not -Inf. No column that
// it leaves out may outscore one that it holds by more than Worst·s.
type Bound struct {
	// Scale has an entry for each row, at least the row's root mean square.
	Scale                     []float32
	Rel, Worst, Typical, Gain float64
	Ranked                    bool
	// Scores has, for each row of an integer output, a float32 score for each
	// index: -Inf where it may not be chosen and +Inf where it must be.
	Scores *tensor.Tensor
	// Padding, if set, marks the rows of padding tokens, which may hold anything.
	Padding []bool
}

// Draw returns new inputs for each rank. Ranks share the tensors that are not per rank.
func (c *Case) Draw(seed int64) []Values {
	ranks := make([]Values, c.Config.Ranks)
	for r := range ranks {
		ranks[r] = Values{}
		for _, in := range c.Inputs {
			t := ranks[0][in.Name]
			if r == 0 || in.PerRank {
				t = in.New()
				in.Draw(t, seed, r)
			}
			ranks[r][in.Name] = t
		}
	}
	return ranks
}

// Expect computes the trusted result of each output, in order, on every core.
// It only reads the inputs, and refuses an index that is out of range.
func (c *Case) Expect(ctx context.Context, ranks []Values) ([]Expected, error) {
	if c.Compute == nil {
		return nil, errors.New("the case has no Compute function")
	}
	if len(ranks) != c.Config.Ranks {
		return nil, fmt.Errorf("got the inputs of %d ranks, want %d", len(ranks), c.Config.Ranks)
	}
	for r, values := range ranks {
		for _, in := range c.Inputs {
			if _, ok := sourceOf(values[in.Name]); ok && in.hasRecipe {
				continue
			}
			if t := values[in.Name]; t == nil || t.DType != in.DType || !slices.Equal(t.Shape, in.Shape) || len(t.Data) < t.Bytes() {
				return nil, fmt.Errorf("input %q of rank %d must be %v", in.Name, r, in.Layout)
			}
		}
	}
	want, err := c.Compute(ctx, ranks)
	if err != nil {
		return nil, err
	}
	if len(want) != len(c.Outputs) {
		return nil, fmt.Errorf("the reference of %s gave %d outputs, want %d", c.Slot.ID, len(want), len(c.Outputs))
	}
	for i, out := range c.Outputs {
		if want[i].Value == nil || !slices.Equal(want[i].Value.Shape, out.Shape) {
			return nil, fmt.Errorf("the reference of %s must give %q the shape %v", c.Slot.ID, out.Name, out.Shape)
		}
		want[i].Name = out.Name
	}
	return want, nil
}

// Bytes returns the storage of one rank's inputs and outputs.
func (c *Case) Bytes() int {
	n := 0
	for _, in := range c.Inputs {
		n += in.Bytes()
	}
	for _, out := range c.Outputs {
		n += out.Bytes()
	}
	return n
}

// Traffic returns the bytes that one rank must read or write, each counted once.
// Unlike [Case.Bytes] it leaves out the pages of a cache that the call does not select.
func (c *Case) Traffic() int { return c.Bytes() - c.unread }

// emptyTensor names a tensor that has no elements, if there is one.
func (c *Case) emptyTensor() string {
	for _, out := range c.Outputs {
		if slices.Contains(out.Shape, 0) {
			return out.Name
		}
	}
	for _, in := range c.Inputs {
		if slices.Contains(in.Shape, 0) {
			return in.Name
		}
	}
	return ""
}

// finish derives what follows from the slot, and checks what Build supplied.
func (c *Case) finish() error {
	if c.Compute == nil {
		return errors.New("the case has no Compute")
	}
	if len(c.Outputs) == 0 {
		return errors.New("the case has no output, so any kernel would pass")
	}
	if c.Prepare == nil {
		for _, a := range c.Slot.PrepareArgs {
			c.Prepare = append(c.Prepare, Field{a.Name, Ref(a.Name)})
		}
	}
	supplied := map[string]catalog.ArgKind{}
	for i := range c.Inputs {
		in := &c.Inputs[i]
		if err := in.Validate(); err != nil {
			return fmt.Errorf("input %q: %w", in.Name, err)
		}
		if in.Fill == nil {
			return fmt.Errorf("input %q has no Fill", in.Name)
		}
		in.Dynamic = in.Dynamic || slices.Contains(c.Slot.Contract.DynamicInputs, in.Name)
		in.Prepared = !slices.ContainsFunc(c.Slot.Args, func(a catalog.Arg) bool { return a.Name == in.Name })
		supplied[in.Name] = catalog.Input
	}
	for _, out := range c.Outputs {
		if err := out.Validate(); err != nil {
			return fmt.Errorf("output %q: %w", out.Name, err)
		}
		supplied[out.Name] = catalog.Output
	}
	for name := range c.Scalars {
		supplied[name] = catalog.Scalar
	}
	for _, a := range c.Slot.Args {
		if a.Kind != catalog.Prepared && a.Kind != catalog.Group && supplied[a.Name] != a.Kind {
			return fmt.Errorf("the case has no %s %q", a.Kind, a.Name)
		}
	}
	return nil
}

// unselected estimates the bytes, of n equal parts, that so many random picks leave out.
func unselected(bytes, n, picks int) int {
	return int(float64(bytes) * math.Pow(1-1/float64(n), float64(picks)))
}
