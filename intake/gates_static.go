package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cacheon-go/cacheon/internal/gate"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/cacheon-go/cacheon/verify"
)

// open reads the bundle into a snapshot, which is all that later gates see.
func (c *checker) open(context.Context) (_ Gate, err error) {
	if c.req.Bundle != nil {
		if c.tree = c.req.Bundle.Tree; c.tree == nil || len(c.req.Bundle.Manifest().Ops) == 0 {
			return Gate{}, badRequest("bundle", "the request's bundle is empty")
		}
	} else if c.tree, err = c.req.read(); err != nil {
		return Gate{}, err
	}
	faults := c.packingFaults()
	c.report.Hash = c.tree.Hash()
	if c.req.Hash != "" {
		if err := c.tree.CheckHash(c.req.Hash); err != nil {
			c.tree = nil // these are not the files that were to be judged
			return Gate{}, err
		}
	}
	return judged(fmt.Sprintf("hash %.16s", c.report.Hash), faults), nil
}

// packingFaults returns why the validator could not unpack a bundle that has yet to be packed.
func (c *checker) packingFaults() problem.List {
	if info, err := os.Stat(c.req.Path); c.admitting || c.req.Body != nil || err == nil && !info.IsDir() {
		return nil
	}
	return gate.Packing(c.tree)
}

// resolve loads the manifest and admits the bundle.
func (c *checker) resolve(ctx context.Context) (_ Gate, err error) {
	if c.req.Bundle != nil {
		c.bundle, err = c.req.Bundle.Under(c.pinned.Catalog, c.pinned.Arena)
	} else {
		c.bundle, err = manifest.New(c.tree, c.pinned)
	}
	if err != nil {
		c.adopt(cmp.Or(c.pinned.Catalog, c.tree.Rules()))
		c.unloadable, _ = errors.AsType[problem.List](err)
		return Gate{}, err
	}
	c.adopt(c.bundle.Rules())
	c.Rules.Arena, _ = c.bundle.Arena()
	if c.admission, err = verify.Admit(ctx, c.bundle, verify.Options{}); err != nil {
		return Gate{}, err
	}
	r, problems := c.admission.Resolution, c.view(c.admission.Resolved)
	// The validator's intake records no target for a bundle that it refuses.
	if r == nil || c.admitting && c.Rules.Parity && problems.Err() != nil {
		return judged("", problems), nil
	}
	c.report.Target, c.report.Notice, c.submission.DeltaDigest = r.Target, r.Notice, r.DeltaDigest
	if c.Rules.Parity {
		problems = problems.Errors()
	}
	c.inArena = resolve.InArena(c.bundle)
	return judged(r.Target, slices.DeleteFunc(problems, func(p problem.Problem) bool { return slices.Contains(c.inArena, p) })), nil
}

// refusedTarget says why the arena will not measure the bundle's target, or is empty.
func (c *checker) refusedTarget() string {
	target, _ := c.Rules.Catalog.Target(c.report.Target)
	return c.Rules.Arena.Refuses(target)
}

func (c *checker) arena(context.Context) (Gate, error) {
	name := c.Rules.Arena.Name
	if closed := gate.Closed(c.bundle, c.report.Target); closed != nil {
		return judged(name, closed), nil
	}
	problems := c.inArena
	if !c.admitting {
		problems = gate.Hopeless(problems)
	}
	if problems.Err() != nil || problems.Has("arena_unknown") {
		return judged(name, problems), nil
	}
	return judged("open in "+name, problems), nil
}

// scanUnloadable scans the Python of a bundle that did not load. That can fail the gate, but not pass it.
func (c *checker) scanUnloadable(ctx context.Context) (Gate, error) {
	if c.unloadable != nil && !c.admitting && !c.Rules.Parity {
		r, err := scan.Refusal(ctx, c.tree, c.unloadable)
		if err != nil {
			return Gate{}, err
		}
		found := slices.DeleteFunc(r.Problems(), func(p problem.Problem) bool { return c.unloadable.Has(p.Code) })
		g := judged("", c.view(found))
		if g.Status == GatePassed {
			g.Status, g.Note = GateNotRun, earlierFailed
		}
		return g, nil
	}
	return notRun(earlierFailed, ""), nil
}

func (c *checker) scan(ctx context.Context) (Gate, error) {
	if c.admission == nil {
		return c.scanUnloadable(ctx)
	}
	r := scan.Report{Findings: slices.Clone(c.admission.Scan.Findings)}
	if c.admitting { // Admit judges file names by itself, since they are a matter of transport.
		r.Findings = slices.DeleteFunc(r.Findings, func(f scan.Finding) bool { return f.Stage() == problem.StagePublish })
	}
	c.violated = slices.ContainsFunc(r.Findings, func(f scan.Finding) bool {
		return f.Kind != scan.BrokenKernel && c.view(problem.List{f.Problem}).Err() != nil
	})
	return judged("", c.view(r.Problems())), nil
}
