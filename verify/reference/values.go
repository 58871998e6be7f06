package reference

import (
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/vec"
	"github.com/cacheon-go/cacheon/verify/tensor"
)

// patterned gives the rows that fill draws the structure of real activations, which
// normal deviates never have. The values of fill have the spread std. Each pattern
// is a key of the shape, and only the listed keys apply:
//
//	alike      rows repeat with this period
//	cluster    with alike, this share of each row's own values is added back
//	coarse     values are whole multiples of std, so that many are equal
//	sparse     three values in four are zeros of either sign
//	spikes     a few columns are 32 times the rest
//	zero_rows  one row in this many holds only zeros of either sign
func (c *Case) patterned(fill filler, std float64, keys ...string) filler {
	s := slices.DeleteFunc(slices.Clone(c.Shape), func(p Param) bool { return !slices.Contains(keys, p.Key) })
	if len(s) == 0 {
		return fill
	}
	period, noise, zeroRows := s.Int("alike"), float32(s.Float("cluster", 0)), s.Int("zero_rows")
	coarse, sparse, spikes := s.Bool("coarse") && std != 0, s.Bool("sparse"), s.Bool("spikes")
	return func(t *tensor.Tensor, src Source) {
		fill(t, src)
		width, key := t.Width(), src.key(-4)
		row, model := make([]float32, width), make([]float32, width)
		for r := range t.Rows() {
			t.Read(row, r*width)
			for j, v := range row {
				if coarse {
					v = float32(math.Round(float64(v)/std) * std)
				}
				if spikes && j%61 == 7 {
					v *= 32
				}
				if sparse && vec.Bits(key, uint32(r*width+j))%4 != 0 || zeroRows > 0 && r%zeroRows == zeroRows-1 {
					v = float32(math.Copysign(0, float64(v)))
				}
				row[j] = v
			}
			if period > 0 && r >= period {
				t.Read(model, r%period*width)
				for j, v := range row {
					row[j] = model[j] + float32(noise*v) // the conversion forbids a fused multiply-add
				}
			}
			t.Write(row, r*width)
		}
	}
}

// padded reports whether a token is padding: one of the last "pad_rows", as in a
// CUDA graph, or one in "pad_every", as where several ranks' batches were joined.
// The first token never is.
func (s Shape) padded(token, tokens int) bool {
	every := s.Int("pad_every")
	return token > 0 && (token >= tokens-s.Int("pad_rows") || every > 0 && token%every == every-1)
}

func (s Shape) hasPadding() bool { return s.Has("pad_rows") || s.Has("pad_every") }

// withPadding fills a tensor of so many tokens, and then puts garbage in those that
// are padding: NaN in the last, and infinities or large numbers in others.
func (c *Case) withPadding(fill filler, tokens int) filler {
	if !c.Shape.hasPadding() || tokens == 0 {
		return fill
	}
	c.paddedTokens = tokens
	kinds := []float64{math.NaN(), math.Inf(1), 6e4}
	return func(t *tensor.Tensor, src Source) {
		fill(t, src)
		garbage, n := make([]float32, t.Len()/tokens), 0
		for token := tokens - 1; token > 0; token-- {
			if !c.Shape.padded(token, tokens) {
				continue
			}
			for j := range garbage {
				garbage[j] = float32(kinds[n%len(kinds)]) * float32(1-j%2*2)
			}
			t.Write(garbage, token*len(garbage))
			n++
		}
	}
}

// excusePadding clears the expected rows of padding tokens, and marks them as not graded.
func (c *Case) excusePadding(want Expected) {
	if c.paddedTokens == 0 {
		return
	}
	rows, zeros := want.Value.Rows(), make([]float32, want.Value.Width())
	want.Bound.Padding = make([]bool, rows)
	for row := range rows {
		if c.Shape.padded(row/(rows/c.paddedTokens), c.paddedTokens) {
			want.Bound.Padding[row], want.Bound.Scale[row] = true, 0
			want.Value.Write(zeros, row*len(zeros))
		}
	}
}

// rankShare returns the filler of what each rank adds to a sum. With "idle_rank",
// rank 0 adds zeros. With "cancel", the first and the last of at least three ranks add
// large and opposite values, so that the result depends on the order of the sum.
func (c *Case) rankShare(fill filler) filler {
	large := 0x1p20
	if c.Config.DType == catalog.Float16 {
		large = 0x1p11
	}
	last := c.Config.Ranks - 1
	return func(t *tensor.Tensor, src Source) {
		switch cancel := c.Shape.Bool("cancel") && last >= 2; {
		case cancel && src.rank == 0:
			src.shared("cancel").Normal(t, large)
		case cancel && src.rank == last:
			src.shared("cancel").Normal(t, -large)
		case c.Shape.Bool("idle_rank") && src.rank == 0:
			src.Normal(t, 0)
		default:
			fill(t, src)
		}
	}
}

// rowPatternProbes returns the probes of a slot whose tokens do not affect each other.
func rowPatternProbes(s Shape) []Probe {
	return []Probe{
		s.probe("padding-rows", "NaN and infinities in the rows that pad a batch, which must not reach the others", "num_tokens", 16, "pad_rows", 3).sent(sendsPadding),
		s.probe("padding-between", "garbage in rows between the live ones", "num_tokens", 23, "pad_every", 5).sent(sendsPadding),
		s.probe("repeated-tokens", "rows that are exact copies of each other", "num_tokens", 21, "alike", 2),
		s.probe("close-tokens", "rows that differ by little", "num_tokens", 21, "alike", 1, "cluster", 0.25),
		s.probe("signed-zeros", "zeros of both signs among other values, and as whole rows", "num_tokens", 19, "sparse", true, "zero_rows", 4),
	}
}

// The traits of rows, for the spaces of slots whose tokens do not affect each other.
var (
	rowPatterns = either("alike", 1, 2, 7).or(trait{"alike", 1, "cluster", 0.25}, trait{"coarse", true}, trait{"sparse", true}, trait{"spikes", true})
	zeroRows    = either("zero_rows", 2, 3, 16)
	paddingRows = either("pad_rows", 1, 3, 7, 40).or(either("pad_every", 2, 8)...)
)

// servedRows are chunks of prefill at the hidden sizes of real models.
var servedRows = traits{
	{"num_tokens", 1024, "hidden", 2048}, {"num_tokens", 777, "hidden", 3072}, {"num_tokens", 600, "hidden", 5120},
	{"num_tokens", 512, "hidden", 6144}, {"num_tokens", 520, "hidden", 7168}, {"num_tokens", 512, "hidden", 8192},
}
