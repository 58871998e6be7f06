package verify

import (
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify/compare"
)

// checkBounds reports a load or store outside a tensor in the last request. The validator cannot see one.
func (a *attempt) checkBounds() error {
	for rank, reply := range a.replies {
		if reply.Stray != nil && a.thorough && len(a.calls) > 0 {
			if a.failCall(a.calls[0], rank, false, reply.Stray.Problem("")); a.trial.kind == KindProbe {
				return errStop
			}
		}
	}
	return nil
}

// inspect checks that inputs are unchanged and guards intact.
func (a *attempt) inspect(tensors func(c *boundCall, rank int) []*placed) error {
	for _, c := range a.calls {
		for rank := range c.ranks {
			for _, p := range tensors(c, rank) {
				if p.input != nil {
					if miss := p.mutation(rank); miss != nil {
						a.failCall(c, rank, true, problem.Errorf("input_mutated", "input '%s' was mutated: %v", p.name, miss).
							WithFix("Inputs are read-only. Keep scratch values in a tensor of your own."))
						return errStop
					}
				}
				if !a.thorough {
					continue
				}
				if err := p.Check(); err != nil {
					a.failCall(c, rank, false, problem.Errorf("out_of_bounds_store", "'%s': the kernel %v", p.name, err).
						WithFix("Mask every store, above all in the last tile of a row and of the grid."))
					if a.trial.kind == KindProbe {
						return errStop
					}
				}
			}
		}
	}
	return nil
}

// grade compares every output of every rank. The validator's cases meet its
// comparator and then the bound. A probe meets the bound alone, where there is one.
func (a *attempt) grade() error {
	var stop error
	for _, c := range a.calls {
		for rank := range c.ranks {
			for i, got := range c.ranks[rank].outputs {
				want, probe := c.want[i], a.trial.kind == KindProbe
				if !probe || want.Bound == nil {
					r := a.comparator.Compare(got.Tensor, want.Value)
					if !a.record(&a.result.Comparison, r, got.name) {
						if stop == nil {
							a.failCall(c, rank, true, wrongOutput("output_wrong", got.name, r))
						}
						stop = errStop
						continue
					}
				}
				if want.Bound != nil && a.thorough {
					if r := CompareBound(got.Tensor, want.Value, want.Bound); !a.record(&a.result.Bound, r, got.name) {
						code := "output_imprecise"
						if probe && !a.comparator.Compare(withRowsOf(got.Tensor, want.Value, want.Bound.Padding), want.Value).Pass {
							code = "output_wrong"
						}
						a.failCall(c, rank, false, wrongOutput(code, got.name, r))
						if probe {
							return errStop
						}
					}
				}
			}
		}
		if stop == nil && a.thorough && !a.agree(c) && a.trial.kind == KindProbe {
			return errStop
		}
	}
	return stop
}

// record adds a comparison to those of the case, and reports whether it passed.
func (a *attempt) record(into **compare.Result, r compare.Result, output string) bool {
	if r.Miss != nil {
		r.Miss.Tensor = output
	}
	if *into == nil {
		*into = &r
	} else {
		merge(*into, r)
	}
	return r.Pass
}

// merge leaves in r the first failure, the worse score and the larger errors of the two.
func merge(r *compare.Result, next compare.Result) {
	score := min(r.Score, next.Score)
	if r.Metric == "allowance" {
		score = max(r.Score, next.Score)
	}
	maxAbs, maxRel := max(r.MaxAbs, next.MaxAbs), max(r.MaxRel, next.MaxRel)
	if r.Pass && !next.Pass {
		*r = next
	}
	r.Score, r.MaxAbs, r.MaxRel = score, maxAbs, maxRel
}

func wrongOutput(code, output string, r compare.Result) problem.Problem {
	var parts []string
	if r.Miss != nil {
		parts = append(parts, r.Miss.String())
	} else {
		r.Detail = output + ": " + r.Detail
	}
	if r.Detail != "" {
		parts = append(parts, r.Detail)
	}
	p := problem.Errorf(code, "%s", strings.Join(parts, "; "))
	if r.Miss != nil && r.Miss.Unwritten {
		p.Fix = "Write every element of '" + output + "' in place, without reading it first. The entry's return value is ignored."
	}
	return p
}
