package intake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
)

func (c *checker) open(context.Context) (_ Gate, err error) {
	if c.req.Bundle != nil {
		if c.tree = c.req.Bundle.Tree; c.tree == nil || len(c.req.Bundle.Manifest().Ops) == 0 {
			return Gate{}, errors.New("the request's bundle is empty")
		}
	} else if c.tree, err = manifest.OpenTree(c.req.Path); err != nil {
		return Gate{}, err
	}
	c.report.Hash = c.tree.Hash()
	if c.req.Hash != "" {
		if err := c.tree.CheckHash(c.req.Hash); err != nil {
			return Gate{}, err
		}
	}
	return judged(fmt.Sprintf("hash %.16s", c.report.Hash), c.packingFaults()), nil
}

// packingFaults returns why the validator could not unpack a bundle that has yet to be packed.
func (c *checker) packingFaults() problem.List {
	if info, err := os.Stat(c.req.Path); c.admitting || err == nil && !info.IsDir() {
		return nil
	}
	list, _ := errors.AsType[problem.List](c.tree.Pack(io.Discard))
	return slices.DeleteFunc(list, func(p problem.Problem) bool { return p.Code == "tree_invalid" }) // resolve reports those
}

func (c *checker) resolve(context.Context) (_ Gate, err error) {
	if c.bundle = c.req.Bundle; c.bundle == nil {
		if c.bundle, err = manifest.New(c.tree, manifest.Options{Catalog: c.Rules.Catalog}); err != nil {
			return Gate{}, err
		}
	}
	// Parity would pass what the validator admits and refuses only when it builds.
	r, err := resolve.Bundle(c.bundle, resolve.Options{Catalog: c.Rules.Catalog, Parity: c.Rules.Parity && c.admitting})
	if err != nil {
		return Gate{}, err
	}
	c.report.Target, c.submission.DeltaDigest = r.Target, r.DeltaDigest
	problems := r.Problems.ForValidator()
	if c.Rules.Parity {
		problems = problems.Errors()
	}
	return judged(r.Target, problems), nil
}

func (c *checker) arena(context.Context) (Gate, error) {
	if reason, closed := c.Rules.Arena.Closed[c.report.Target]; closed {
		return judged(c.Rules.Arena.Name, problem.List{
			problem.Errorf("target_unavailable", "%s is closed: %s", c.report.Target, reason).At("manifest.toml", c.bundle.Line("competition", "target")),
		}), nil
	}
	return judged("open in "+c.Rules.Arena.Name, nil), nil
}

func (c *checker) scan(ctx context.Context) (Gate, error) {
	r, err := scan.Bundle(ctx, c.bundle, scan.Options{Parity: c.Rules.Parity, SourcesOnly: true})
	if err != nil {
		return Gate{}, err
	}
	if c.admitting { // names are a matter of transport, not of the screen
		r.Findings = slices.DeleteFunc(r.Findings, func(f scan.Finding) bool { return publish.IsCode(f.Code) })
	}
	c.violated = slices.ContainsFunc(r.Findings, func(f scan.Finding) bool { return f.Kind == scan.Violation })
	return judged("", r.Problems().ForValidator()), nil
}
