// Command cacheon judges GPU-kernel bundles for the Cacheon competition.
//
// Usage:
//
//	cacheon check BUNDLE     run every gate before paying for a submission
//	cacheon help             list all commands
//
// It exits with 0 when its subject is accepted, 2 when it is refused or failed,
// and 1 when no decision could be reached. It is a thin client of the packages
// of github.com/cacheon-go/cacheon: whatever it can do, a Go program can.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/cacheon-go/cacheon/verify/native"
)

func main() {
	native.ServeIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
