// Package forkserver imports Torch once, and forks a contained Python worker for each use.
//
//	pool := forkserver.New(interpreter, forkserver.Options{})
//	defer pool.Close()
//	server, err := pool.Server()
//	ranks, err := server.Fork(ctx, forkserver.Request{Ranks: 2, Group: true})
//
// The server never sees a bundle, so nothing in memory carries over from one
// worker to the next. Its Python is the embedded package cacheon_worker, which is
// sent over the socket. A fork runs that package's module rank, or [Options.Module].
package forkserver
