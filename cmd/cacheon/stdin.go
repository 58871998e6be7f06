package main

import (
	"context"
	"io"
)

// input returns standard input as a reader that the context can end. A terminal
// or a pipe may block for ever, and Ctrl-C only ends the context.
func (a *app) input(ctx context.Context) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, a.stdin)
		w.CloseWithError(err)
	}()
	return r
}
