// Package parallel spreads a loop over every core.
//
//	err := parallel.For(ctx, len(files), 1, func(i, _ int) { parse(files[i]) })
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// For calls fn on the ranges [0, grain), [grain, 2·grain), … that cover [0, n).
// The ranges do not depend on the number of cores. It stops early, and returns
// ctx's error, once ctx is done. A panic in fn is raised again in the caller.
func For(ctx context.Context, n, grain int, fn func(lo, hi int)) error {
	return With(ctx, n, grain, func() func(lo, hi int) { return fn })
}

// With is [For] with a function for each goroutine, which may hold scratch space.
func With(ctx context.Context, n, grain int, start func() func(lo, hi int)) error {
	if n <= 0 {
		return ctx.Err()
	}
	grain = max(grain, 1)
	var (
		next     atomic.Int64
		panicked atomic.Pointer[any]
		wg       sync.WaitGroup
	)
	work := func() {
		defer func() {
			if p := recover(); p != nil {
				panicked.Store(&p)
			}
		}()
		fn := start()
		for ctx.Err() == nil && panicked.Load() == nil {
			lo := int(next.Add(int64(grain))) - grain
			if lo >= n {
				return
			}
			fn(lo, min(lo+grain, n))
		}
	}
	for range min(runtime.GOMAXPROCS(0), (n+grain-1)/grain) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
	if p := panicked.Load(); p != nil {
		panic(*p)
	}
	return ctx.Err()
}
