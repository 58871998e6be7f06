package verify

import (
	"context"
	"fmt"
)

// A feed stays at most this many bytes and buffers ahead of the kernel.
const (
	aheadBytes   = 384 << 20
	aheadBuffers = 256
)

// A feed binds trials ahead of their use, so that drawing inputs and computing
// references overlap the worker's start-up and the kernel's own time. Which
// buffers a trial gets does not depend on timing.
type feed struct {
	batches chan []*trial
	ready   chan *binding
	used    chan struct{}
	stop    func()
}

// startFeed binds the trials of each batch in order. Nothing else may use the
// binder until stop has returned.
func startFeed(ctx context.Context, b *binder, budget int) *feed {
	ctx, cancel := context.WithCancel(ctx)
	f := &feed{batches: make(chan []*trial, 2), ready: make(chan *binding, aheadBuffers), used: make(chan struct{}, aheadBuffers)}
	left := make(chan []loan, 1)
	// A binding may still be in use when ctx ends, so only stop takes the last ones back.
	f.stop = func() {
		cancel()
		for _, l := range <-left {
			b.release(l.binding)
		}
	}
	go func() {
		defer close(left)
		left <- f.run(ctx, b, budget)
	}()
	return f
}

// A loan is a binding that the feed has handed out, with its share of the budget.
type loan struct {
	*binding
	bytes, buffers int
}

// run binds until ctx ends, and returns the loans that are still out.
func (f *feed) run(ctx context.Context, b *binder, budget int) (loans []loan) {
	var bytes, buffers int
	for {
		var batch []*trial
		select {
		case batch = <-f.batches:
		case <-ctx.Done():
			return loans
		}
		for _, t := range batch {
			need := t.bytes()
			for len(loans) > 0 && (bytes+need > budget || buffers >= aheadBuffers) {
				select {
				case <-f.used:
				case <-ctx.Done():
					return loans
				}
				bytes, buffers = bytes-loans[0].bytes, buffers-loans[0].buffers
				b.release(loans[0].binding)
				loans = loans[1:]
			}
			bd := bindSafely(ctx, b, t)
			l := loan{bd, need, max(len(bd.shared), 1)}
			loans, bytes, buffers = append(loans, l), bytes+l.bytes, buffers+l.buffers
			f.ready <- bd
		}
	}
}

// bindSafely turns a panic in a caller's own reference into an error.
func bindSafely(ctx context.Context, b *binder, t *trial) (bd *binding) {
	defer func() {
		if p := recover(); p != nil {
			bd = &binding{err: fmt.Errorf("the reference panicked: %v", p)}
		}
	}()
	return b.bind(ctx, t)
}

// next lends the binding of the next trial to use.
func (f *feed) next(ctx context.Context, use func(*binding) error) error {
	select {
	case bd := <-f.ready:
		defer func() {
			bd.calls = nil
			f.used <- struct{}{}
		}()
		return use(bd)
	case <-ctx.Done():
		return ctx.Err()
	}
}
