package python

import (
	"context"
	"io/fs"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
)

// A Program is Python that a pool imports once and then forks.
type Program struct {
	// Files holds its packages, each a folder of modules.
	Files fs.FS
	// Module names the one to import. The pool calls its warm(name) before a
	// fork, and its serve(wire, folder) in the fork.
	Module string
}

// Fork starts a contained worker of the pool's [Program], in a folder of its own.
// It may use the cache of b, which is nil for a worker that loads no bundle.
func (p *Pool) Fork(ctx context.Context, b *manifest.Bundle, warm string) (*worker.Child, error) {
	server, err := p.running()
	if err != nil {
		return nil, err
	}
	o, tree := order{Warm: warm, Group: true}, new(manifest.Tree)
	if b != nil {
		o.Cache, tree = p.bundleCache(b.Tree.Hash()), b.Tree
	}
	children, err := server.spawn(ctx, 1, o, tree)
	if err != nil {
		return nil, err
	}
	return children[0], nil
}
