package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/verify"
)

// A Share is the part of a step that would be saved if the modules at an address cost nothing.
// It is measured that way: they are made to hand back an earlier answer, and the step is timed again.
type Share struct {
	Address string  `json:"address"`
	Share   float64 `json:"share"`
}

// gpuPasses is how often each share is measured on a GPU, each time with graphs of its own. The median counts.
const gpuPasses = 3

// profile has a worker that loads no bundle measure each address's share of each step,
// and how far honest rounding moves the logits. A second one times the step as a lane does,
// and only after the first has had the device. On an H100 and an H200, a process that had captured
// a few graphs with no other running in between took 100 µs longer over each.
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

	plain, err := t.lane(ctx, nil)
	if err != nil {
		return err
	}
	defer plain.stop()
	if err := t.warmUp(ctx, plain); err != nil {
		return err
	}

	var noise []float64
	columns := make([]int, min(checkedColumns, t.model.Vocabulary))
	for i := range columns {
		columns[i] = i
	}
	for i := range t.Steps {
		step := &t.Steps[i]
		t.opts.Progress("measuring where " + step.Name() + " spends its time")
		var shares []float64
		if err = t.setUp(ctx, plain, 0, i, step.Graph); err == nil {
			err = t.setUp(ctx, s, 0, i, false)
		}
		if err == nil {
			shares, m, err = t.shares(ctx, s, step, groups, columns)
		}
		if err == nil {
			step.Seconds, err = t.stepSeconds(ctx, plain)
		}
		if err != nil && step.Graph && step.Phase == string(prefill) {
			return errors.Join(errPrefillGraph, ctx.Err())
		} else if err != nil {
			return err
		}
		for j, share := range shares {
			switch {
			case math.IsNaN(share):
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

// stepSeconds returns the median time of the step that a lane has set up, over a few reads.
func (t *timing) stepSeconds(ctx context.Context, s *serving) (float64, error) {
	var samples []float64
	for range 2 {
		m, err := s.ask(ctx, t.readRequest(s))
		if err != nil {
			return 0, err
		}
		samples = append(samples, m.End.Nanoseconds...)
	}
	return quantile(samples, 0.5) / 1e9, nil
}

// shares returns each group's share of the step, or NaN for one that it does not call.
// The message is the worker's last answer.
func (t *timing) shares(ctx context.Context, s *serving, step *Step, groups [][]string, columns []int) (shares []float64, m *message, err error) {
	passes := 1
	if t.machine.Device == verify.CUDA {
		passes = gpuPasses
	}
	saved := make([][]float64, len(groups))
	for range passes {
		if m, err = s.ask(ctx, map[string]any{"groups": groups, "columns": columns, "graph": step.Graph}); err != nil {
			return nil, nil, err
		}
		for i := range groups {
			whole, without := m.End.Nanoseconds[2*i], m.End.Nanoseconds[2*i+1]
			if whole == 0 {
				continue
			}
			saved[i] = append(saved[i], 1-without/whole)
			if t.Subject != nil && i == len(groups)-1 {
				t.opts.Progress(fmt.Sprintf("%s takes %.1f µs, and %.1f without the bundle's nodes", step.Name(), whole/1e3, without/1e3))
			}
		}
	}
	for _, values := range saved {
		share := math.NaN()
		if len(values) > 0 {
			share = max(0, quantile(values, 0.5))
		}
		shares = append(shares, share)
	}
	return shares, m, nil
}

// addressGroups returns the model's addresses, with a star for each layer's number, and the modules that each matches.
func (t *timing) addressGroups() (addresses []string, groups [][]string) {
	for _, m := range t.served.Modules {
		if m.Container {
			continue
		}
		address, _ := starred(m.Name)
		i := slices.Index(addresses, string(address))
		if i < 0 {
			i, addresses, groups = len(addresses), append(addresses, string(address)), append(groups, nil)
		}
		if !slices.Contains(groups[i], m.First) {
			groups[i] = append(groups[i], m.First)
		}
	}
	return addresses, groups
}
