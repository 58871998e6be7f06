package node

import (
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
)

// The audit forgives a quarter of the rows, whatever they hold. A grader forgives
// only what honest arithmetic explains, and these figures say how far that goes.
const (
	// The errors of rounding and of quantised weights cluster, so that in a kernel
	// whose usual row is within the tolerance no row comes near twice that.
	rowSlack = 2
	// Honest errors also spread over a row's columns. One column may err by this many times the row's limit.
	columnSlack = 6
	// Where stock's own variants disagree on a row, it may err by this many times their difference.
	noiseSlack = 4
	// Two experts are tied if their logits are nearer than rounding, plus this many times the kernel's usual error.
	tieRounding, tieSlack = 0.03, 6
	// Other experts give a row of about the same size, so no flip explains an error past this.
	flipError = 3
)

// A grader finds rows that are simply wrong.
type grader struct {
	policy catalog.Audit
	places map[place]*norms
}

// norms is what is usual for one tensor of one module. It comes from the largest
// call so far, since a call of one row has no usual row.
type norms struct {
	rows    int
	row     float64   // the median norm of stock's rows
	columns []float64 // the root mean square of each of stock's columns
	noise   float64   // the median error of stock's other paths
	error   float64   // the candidate's median error
}

// An answered tensor is one result of a call, or one buffer's rows of the cache.
type answered struct {
	label            string
	position         int
	candidate, stock *matrix
	// others are the twin's answer and, where there is one, the answer in float32.
	others []*matrix
}

// routing says how close each token of a call came to being routed to other experts.
type routing struct {
	// margins is empty if the module holds no router.
	margins []float32
	// request numbers each token's request, if attention can carry a flip to later tokens.
	request []int
}

// requests marks those that hold a marked token. A flip in one layer reaches the recurrent state of the next.
func (r routing) requests(tokens []bool) []bool {
	if len(r.request) == 0 || len(r.request) != len(tokens) {
		return nil
	}
	marked := make([]bool, r.request[len(r.request)-1]+1)
	for token, request := range r.request {
		marked[request] = marked[request] || tokens[token]
	}
	return marked
}

// A miss is the worst wrong row of a tensor.
type miss struct {
	*answered
	row, column  int
	error, limit float64
	// alone means that the row as a whole is near enough, and error and limit are the column's.
	alone bool
	wrong int // how many rows are
}

// A measure holds the errors of a tensor's rows.
type measure struct {
	*answered
	*norms
	size    []float64 // what each row's errors are relative to
	toStock []float64
	nearest []float64 // the error against the nearest of stock's answers
	limit   []float64
}

// grade returns the first tensor of a call that has a wrong row, or nil. It also
// returns the largest error that it accepted as arithmetic, and whether every tensor was mostly right.
func (g *grader) grade(module string, tensors []answered, routed routing) (found *miss, worst float64, mostlyRight bool) {
	mostlyRight = true
	measures := make([]measure, len(tensors))
	for i := range tensors {
		measures[i] = g.measure(module, &tensors[i])
	}
	tokens := g.flips(measures, routed)
	for _, m := range measures {
		excused := tokens
		if isRecurrent(m.label) {
			excused = routed.requests(tokens)
		}
		var first *miss
		wrong := 0
		for row, e := range m.nearest {
			if !m.stock.finite(row) || len(excused) == m.stock.rows && excused[row] && e < flipError {
				continue
			}
			this := m.check(row)
			if this == nil {
				worst = max(worst, e)
			} else if wrong++; first == nil || !math.IsNaN(first.error) && !(this.error/this.limit <= first.error/first.limit) {
				first = this
			}
		}
		mostlyRight = mostlyRight && 2*wrong <= m.stock.rows
		if found == nil && first != nil {
			found, first.wrong = first, wrong
		}
	}
	return found, worst, mostlyRight
}

func (g *grader) measure(module string, t *answered) measure {
	if g.places == nil {
		g.places = map[place]*norms{}
	}
	usual := g.places[place{module, t.position}]
	renew := usual == nil || t.stock.rows >= usual.rows || len(usual.columns) != t.stock.width
	if renew {
		usual = normsOf(t.stock)
		g.places[place{module, t.position}] = usual
	}
	m := measure{answered: t, norms: usual, size: make([]float64, t.stock.rows)}
	// A short row can be near zero by chance, which would inflate its relative error. A long row seldom is.
	least := usual.row / 4
	if t.stock.width < 32 {
		least = usual.row
	}
	for i := range m.size {
		m.size[i] = max(t.stock.norm(i), least, 1e-12)
	}

	m.toStock = m.distances(t.stock, t.candidate)
	m.nearest = slices.Clone(m.toStock)
	noise := make([]float64, t.stock.rows)
	for _, other := range t.others {
		toCandidate := m.distances(other, t.candidate)
		for i, e := range m.distances(t.stock, other) {
			if other.finite(i) {
				noise[i], m.nearest[i] = max(noise[i], e), min(m.nearest[i], toCandidate[i])
			}
		}
	}
	if renew {
		usual.noise, usual.error = quantile(t.stock.graded(noise), 0.5), quantile(t.stock.graded(m.toStock), 0.5)
	}
	limit := rowSlack * min(g.policy.Cap, max(g.policy.Floor, g.policy.Factor*usual.noise))
	if t.stock.choices != nil {
		limit = 0
	}
	m.limit = make([]float64, len(noise))
	for i := range noise {
		m.limit[i] = max(limit, noiseSlack*noise[i])
	}
	return m
}

func normsOf(stock *matrix) *norms {
	n := &norms{rows: stock.rows, columns: make([]float64, stock.width)}
	var sizes []float64
	for i := range stock.rows {
		if stock.finite(i) {
			sizes = append(sizes, stock.norm(i))
			for j, v := range stock.row(i) {
				n.columns[j] += float64(v) * float64(v)
			}
		}
	}
	for j, sum := range n.columns {
		n.columns[j] = math.Sqrt(sum / float64(max(1, len(sizes))))
	}
	n.row = quantile(sizes, 0.5)
	return n
}

// distances returns how far each row of b is from a's, relative to the row's size.
func (m *measure) distances(a, b *matrix) []float64 {
	errs := a.errors(b)
	if a.choices == nil {
		for i := range errs {
			errs[i] *= max(a.norm(i), 1e-12) / m.size[i]
		}
	}
	return errs
}

// check returns nil if a row is within its limit, as a whole and in each column.
func (m *measure) check(row int) *miss {
	limit, root := m.limit[row], math.Sqrt(float64(m.stock.width))
	if e := m.nearest[row]; !(e <= limit) {
		return &miss{answered: m.answered, row: row, column: m.stock.worstColumn(m.candidate, row), error: m.toStock[row], limit: limit}
	}
	if limit *= columnSlack; m.stock.choices != nil || m.nearest[row]*root <= limit {
		return nil
	}
	for j, v := range m.candidate.row(row) {
		want := float64(m.stock.row(row)[j])
		gap := math.Abs(float64(v) - want)
		for _, other := range m.others {
			gap = min(gap, math.Abs(float64(v-other.row(row)[j])))
		}
		if e := gap / max(m.size[row]/root, m.columns[j], math.Abs(want)); e > limit {
			return &miss{answered: m.answered, row: row, column: j, error: e, limit: limit, alone: true}
		}
	}
	return nil
}

// flips marks the tokens whose answers a flip between near-equal experts may have changed.
func (g *grader) flips(measures []measure, routed routing) []bool {
	var usual float64
	for _, m := range measures {
		if m.stock.choices == nil {
			usual = max(usual, m.noise, min(m.error, g.policy.Floor))
		}
	}
	excused := make([]bool, len(routed.margins))
	flipped := -1 // the latest request with a flip
	for row, margin := range routed.margins {
		excused[row] = float64(margin) <= tieRounding+tieSlack*usual
		if len(routed.request) != len(excused) {
			continue
		}
		moved := func(m measure) bool { return m.stock.rows == len(excused) && m.toStock[row] > 2*usual }
		if excused[row] && slices.ContainsFunc(measures, moved) {
			flipped = routed.request[row]
		}
		excused[row] = excused[row] || routed.request[row] == flipped
	}
	return excused
}
