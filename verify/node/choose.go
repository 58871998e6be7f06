package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// verifyNodes judges a bundle on the model that the options name or, without one, on its arena's.
// If SGLang cannot run that here, the built-in miniatures stand in for it.
func (e *Engine) verifyNodes(ctx context.Context, b *source, opts verify.Options) ([]verify.Row, error) {
	name := opts.Model
	if name == "" && shippedFor(opts.Arena) == nil {
		return e.verifyOnBuiltIn(ctx, b, opts)
	} else if name == "" {
		name = opts.Arena.Name
	}
	rows, _, err := e.verifyOn(ctx, b, name, opts)
	unserved, ok := errors.AsType[unservedError](err)
	if !ok || opts.Model != "" || opts.RealWidths {
		return rows, err
	}
	if rows, err = e.verifyOnBuiltIn(ctx, b, opts); err == nil {
		why := unserved.List[0]
		rows[0].Problems = append(rows[0].Problems, extra(problem.Warnf("arena_model_not_run", "%s", why.Message).WithFix("%s", why.Fix), true))
	}
	return rows, err
}

// verifyOnBuiltIn judges a bundle on each built-in miniature that it has code for and fits.
func (e *Engine) verifyOnBuiltIn(ctx context.Context, b *source, opts verify.Options) ([]verify.Row, error) {
	wanted, spare := miniaturesFor(b)
	var fitting, unfit []verify.Row
	for i, name := range slices.Concat(wanted, spare) {
		if i == len(wanted) && fitting != nil {
			break
		}
		rows, fits, err := e.verifyOn(ctx, b, name, opts)
		switch {
		case err != nil:
			return nil, err
		case fits:
			fitting = append(fitting, rows...)
		case unfit == nil:
			unfit = rows
		}
	}
	if fitting == nil {
		return unfit, nil
	}
	return fitting, nil
}

// verifyOn judges a bundle on one model, and reports whether the bundle fits that model.
// Where stock cannot run, it still checks the addresses.
func (e *Engine) verifyOn(ctx context.Context, b *source, name string, opts verify.Options) (rows []verify.Row, fits bool, err error) {
	m, err := e.findModel(ctx, name, b.Rows(), opts)
	if err != nil {
		return nil, false, err
	}
	t, err := e.newTrial(ctx, b, m, opts)
	if err != nil {
		return nil, false, err
	}
	if m.sparse && slices.ContainsFunc(t.rows, func(row manifest.Row) bool { return strings.Contains(row.Slot, ".indexer") }) {
		if rows, err = t.checkAddresses(ctx); rows == nil && err == nil {
			err = problem.List{ungraded("the indexer of " + m.name + " runs only on SGLang's GPU kernels; the addresses exist")}
		}
		return rows, false, err
	}
	t.standby = &e.standby
	rows, fits, err = t.run(ctx)
	unserved, ok := errors.AsType[unservedError](err)
	if !ok {
		return t.withoutUngraded(rows), fits, err
	}
	why := &unserved.List[0]
	switch rows, err = t.checkAddresses(ctx); {
	case ctx.Err() != nil:
		return nil, false, context.Cause(ctx)
	case rows != nil:
		return rows, false, nil
	case err == nil:
		why.Message += "; built without weights, it has a module at each address"
	case m.isOf(t.arena) && t.arena.SGLang != "":
		why.Fix = fmt.Sprintf("Its addresses were not checked. The arena runs SGLang %s; name a Python that has it with --python.", t.arena.SGLang)
	}
	return nil, false, unserved
}

// checkAddresses builds the whole model without weights. If an address matches nothing there, it returns the verdict.
func (t *trial) checkAddresses(ctx context.Context) ([]verify.Row, error) {
	t.model, t.machine, t.standby = t.model.unshrunk(), verify.Machine{Device: verify.CPU}, nil
	built, err := t.survey(ctx, nil)
	if err != nil {
		return nil, t.unserved(ctx, err)
	}
	t.served, t.tallies = built, make([]rowTally, len(t.rows))
	_, err = t.bind()
	failed, err := outcomeOf(err)
	if failed == nil {
		return nil, err
	}
	t.excuse(failed)
	return t.report(failed, failed, unrun.Record{}), nil
}
