package main

import (
	"bytes"
	"cmp"
	"context"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/scan"
)

// admitPackage returns an error if the validator would refuse the tree before
// it runs any of it, and otherwise the warnings that a miner should see before paying.
func (a *app) admitPackage(ctx context.Context, tree *manifest.Tree) (problem.List, error) {
	a.apply(cmp.Or(a.catalog, tree.Rules()), "")
	// What the validator receives is judged, since packing leaves out files such as *.pyc.
	var packed bytes.Buffer
	if err := tree.Pack(&packed); err != nil {
		return nil, err
	}
	received, err := manifest.ReadPackage(&packed)
	if err != nil {
		return nil, err
	}
	b, err := a.readBundle(received, true)
	if err != nil {
		return nil, err
	}
	report, err := scan.Bundle(ctx, b, scan.Options{})
	if err != nil {
		return nil, err
	}
	var list problem.List
	for _, f := range report.Findings {
		f.Severity = problem.Warning
		if a.strict || f.ValidatorRefuses || f.Kind == scan.Violation && !f.Extra {
			f.Severity = problem.Error
		}
		list = append(list, f.Problem)
	}
	return list, list.Err()
}
