package node

import (
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/verify"
)

// An Audit is the validator's audit of one rank. Give it each call's row errors,
// in the order of the calls, and then ask for its verdict on each address.
// Make one with [NewAudit].
type Audit struct {
	policy    catalog.Audit
	pools     map[place]*pool
	addresses map[string]*tally
}

// A place identifies one tensor in a module's answers. The audit pools rows by place.
type place struct {
	module   string
	position int
}

// A pool holds what the audit carries from one call of a place to the next.
type pool struct {
	noise        []float64 // the twin's, on the latest calls
	within, rows int
}

type tally struct {
	windows int
	worst   float64
}

// Errors holds the [RowErrors] of one tensor of a call, each against stock's answer.
type Errors struct {
	Candidate, Twin []float64
}

// A Window is a run of rows that the audit has graded together.
type Window struct {
	// Position is the tensor's index among those of the call.
	Position int
	// Share is the fraction of the window's rows that were within tolerance.
	Share float64
	// Tolerance is that of the call that closed the window.
	Tolerance float64
	Passed    bool
}

// NewAudit returns an audit that has seen no call.
func NewAudit(policy catalog.Audit) *Audit { return &Audit{policy: policy} }

// Add takes one call of a module that an address bound. The tensors are the
// call's results and then its rows of the engine's state, in the same order on
// every call. If the call closes any window, Add returns the worst of them.
func (a *Audit) Add(address, module string, tensors []Errors) (worst Window, closed bool) {
	if a.pools == nil {
		a.pools, a.addresses = map[place]*pool{}, map[string]*tally{}
	}
	for position, errs := range tensors {
		if len(errs.Twin) == 0 {
			continue
		}
		p := a.pools[place{module, position}]
		if p == nil {
			p = &pool{}
			a.pools[place{module, position}] = p
		}
		tolerance := a.tolerance(p, errs.Twin)
		for _, e := range errs.Candidate {
			if p.rows++; e <= tolerance {
				p.within++
			}
		}
		if p.rows < max(1, a.policy.WindowRows) {
			continue
		}
		share := float64(p.within) / float64(p.rows)
		if !closed || share < worst.Share {
			worst, closed = Window{position, share, tolerance, share >= a.policy.Share}, true
		}
		p.within, p.rows = 0, 0
	}
	if closed {
		if a.addresses[address] == nil {
			a.addresses[address] = &tally{worst: 1}
		}
		t := a.addresses[address]
		t.windows, t.worst = t.windows+1, min(t.worst, worst.Share)
	}
	return worst, closed
}

// tolerance adds a call's noise to the pool's history, and returns the error allowed for the call's rows.
func (a *Audit) tolerance(p *pool, twin []float64) float64 {
	now := quantile(twin, a.policy.Quantile)
	p.noise = append(p.noise[max(0, len(p.noise)+1-max(1, a.policy.History)):], now)
	recent := slices.Sorted(slices.Values(p.noise))[int(a.policy.Quantile*float64(len(p.noise)-1))]
	return min(a.policy.Cap, max(a.policy.Floor, a.policy.Factor*max(now, recent)))
}

// Windows returns how many windows an address has closed, and the least share among them.
func (a *Audit) Windows(address string) (count int, worstShare float64) {
	if t := a.addresses[address]; t != nil {
		return t.windows, t.worst
	}
	return 0, 1
}

// Verdict returns FAIL if one of an address's windows failed, NO_DECISION if it
// closed too few, and otherwise PASS.
func (a *Audit) Verdict(address string) verify.Outcome {
	switch count, worst := a.Windows(address); {
	case worst < a.policy.Share:
		return verify.Fail
	case count < max(1, a.policy.MinWindows):
		return verify.NoDecision
	}
	return verify.Pass
}

// quantile interpolates between the two nearest values, as Torch does. A NaN counts as no noise at all.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 || slices.ContainsFunc(values, math.IsNaN) {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	low := int(at)
	if part := at - float64(low); part > 0 && sorted[low] != sorted[low+1] {
		return sorted[low] + part*(sorted[low+1]-sorted[low])
	}
	return sorted[low]
}
