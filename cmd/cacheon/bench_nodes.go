package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify/bench"
	"github.com/cacheon-go/cacheon/verify/node"
)

// shares is bench with no bundle.
func (f *benchFlags) shares(ctx context.Context, a *app) (err error) {
	if f.baseline != "" || f.opts.Share != 0 || f.shapes != nil {
		return errors.New("missing BUNDLE: --baseline, --share and --shape need one")
	}
	if err := f.svg.check(); err != nil {
		return err
	}
	r, verifyOpts, err := f.verify.open(a)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, r.Close()) }()
	opts := f.opts
	opts.Verify = verifyOpts
	p, err := bench.Shares(ctx, r.Nodes(), opts)
	if list, ok := errors.AsType[problem.List](err); ok {
		return fmt.Errorf("%s", list[0].Message) // no bundle was refused
	} else if err != nil {
		return err
	}
	if a.json {
		a.printJSON(p)
	} else {
		a.printProfile(p)
	}
	if f.svg.Path == "" {
		return nil
	}
	return f.svg.Write(p.WriteSVG)
}

func (a *app) printProfile(p *bench.Profile) {
	head, times := []string{"ADDRESS"}, []string{"the whole step"}
	for _, step := range p.Steps {
		head, times = append(head, step.Name()), append(times, fmt.Sprintf("%.0f µs", 1e6*step.Seconds))
	}
	rows := [][]string{append(head, "TO CLEAR THE BAR"), append(times, "")}
	for _, address := range p.Addresses() {
		row, most := []string{problem.Escape(address)}, 0.0
		for _, step := range p.Steps {
			cell := "-"
			if i := slices.IndexFunc(step.Shares, func(s node.Share) bool { return s.Address == address }); i >= 0 {
				cell, most = fmt.Sprintf("%.1f%%", 100*step.Shares[i].Share), max(most, step.Shares[i].Share)
			}
			row = append(row, cell)
		}
		need := "out of reach"
		if needed, err := stats.SpeedupNeeded(most, p.Bar); err == nil && needed < 1000 {
			need = fmt.Sprintf("%.3f×", needed)
		}
		rows = append(rows, append(row, need))
	}
	a.printf("%s\n\n", problem.Escape(p.Conditions()))
	a.printTable(rows)
	a.printf("\nA step is requests×length. The last column is the speedup that a node needs to lift its best step by %.3g%%.\n", 100*(p.Bar-1))
}
