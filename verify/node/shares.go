package node

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
)

// A Share is the part of a step that would be saved if the modules at an address cost nothing.
// It is measured that way: they are made to hand back an earlier answer, and the step is timed again.
type Share struct {
	Address string  `json:"address"`
	Share   float64 `json:"share"`
}

var layerNumber = regexp.MustCompile(`\.\d+\b`)

// profile has a worker that loads no bundle measure each address's share of each step,
// and how far honest rounding moves the logits.
func (t *timing) profile(ctx context.Context) error {
	t.opts.Progress("starting SGLang with " + t.model.String())
	s, err := t.lane(ctx, nil)
	if err != nil {
		return err
	}
	defer s.stop()
	if err := s.load(ctx); err != nil {
		return err
	}
	s.candidate.send(map[string]any{"describe": true}, nil, s.limit)
	m, err := s.candidate.trusted(ctx, s.limit)
	if err != nil {
		return s.unserved(ctx, err)
	}
	t.served, t.SGLang = m.Model, m.Model.SGLang
	addresses, groups := t.addressGroups()
	if t.Subject != nil {
		subject := trial{rows: t.Subject.Rows(), served: t.served, model: t.model}
		subject.tallies = make([]rowTally, len(subject.rows))
		bound, err := subject.bind()
		if err != nil {
			return err
		}
		groups = append(groups, slices.Sorted(maps.Keys(bound)))
	}

	var noise []float64
	columns := make([]int, min(checkedColumns, t.model.Vocabulary))
	for i := range columns {
		columns[i] = i
	}
	for i := range t.Steps {
		step := &t.Steps[i]
		t.opts.Progress("measuring where " + step.Name() + " spends its time")
		if err = t.setUp(ctx, s, 0, i, false); err == nil {
			m, err = s.ask(ctx, map[string]any{"groups": groups, "columns": columns, "graph": step.Graph})
		}
		if err != nil && step.Graph && step.Phase == string(prefill) {
			return errors.Join(errPrefillGraph, ctx.Err())
		} else if err != nil {
			return err
		}
		whole := m.End.Nanoseconds[0]
		step.Seconds = whole / 1e9
		for j, without := range m.End.Nanoseconds[1:] {
			switch share := max(0, 1-without/whole); {
			case without < 0:
			case j < len(addresses):
				step.Shares = append(step.Shares, Share{addresses[j], share})
			default:
				step.Bundle = share
			}
		}
		stock := rowsOf(m.tensors["logits"])
		noise = append(noise, stock.graded(stock.errors(rowsOf(m.tensors["twin"])))...)
	}
	t.tolerance = min(t.policy.Cap, t.Rounding+max(t.policy.Floor, t.policy.Factor*quantile(noise, t.policy.Quantile)))
	return nil
}

// addressGroups returns the model's addresses, with a star for each layer's number, and the modules that each matches.
func (t *timing) addressGroups() (addresses []string, groups [][]string) {
	for _, m := range t.served.Modules {
		if m.Container {
			continue
		}
		address := layerNumber.ReplaceAllString(m.Name, ".*")
		i := slices.Index(addresses, address)
		if i < 0 {
			i, addresses, groups = len(addresses), append(addresses, address), append(groups, nil)
		}
		if !slices.Contains(groups[i], m.First) {
			groups[i] = append(groups[i], m.First)
		}
	}
	return addresses, groups
}
