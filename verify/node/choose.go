package node

import (
	"context"
	"slices"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

// verifyNodes chooses the models for a bundle, and judges it on them.
func (e *Engine) verifyNodes(ctx context.Context, b *manifest.Bundle, opts verify.Options) ([]verify.Row, error) {
	wanted, spare := []string{opts.Model}, []string(nil)
	if opts.Model == "" {
		wanted, spare = miniaturesFor(b)
	}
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
func (e *Engine) verifyOn(ctx context.Context, b *manifest.Bundle, name string, opts verify.Options) (rows []verify.Row, fits bool, err error) {
	interpreter := func() (*pyenv.Interpreter, error) { return e.find(ctx) }
	m, err := findModel(ctx, name, e.opts.Sandbox.MemoryLimit(), interpreter, opts.Progress)
	if err != nil {
		return nil, false, err
	}
	t, err := e.newTrial(ctx, b, m, opts)
	if err != nil {
		return nil, false, err
	}
	return t.run(ctx)
}
