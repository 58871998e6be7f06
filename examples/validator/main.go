// Command validator takes a folder of bundles to their dispositions.
//
//	go run ./examples/validator submissions intake.db
//
// Bundles arrive in name order, and a name such as alice@v2.tar.gz starts with
// its author. One that passes its screens is left promoted: qualification needs
// the serving engine. Several copies of the program may share a folder and a
// ledger, and running it again judges only what is new or undecided.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/runner"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: validator FOLDER LEDGER")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := validate(ctx, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func validate(ctx context.Context, folder, ledgerFile string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	l, err := ledger.Open(ctx, ledgerFile)
	if err != nil {
		return err
	}
	defer l.Close()

	var errs []error
	for _, e := range entries {
		author, _, _ := strings.Cut(e.Name(), "@")
		req := intake.Request{Path: filepath.Join(folder, e.Name()), Author: author, Key: e.Name()}
		s, err := l.Submit(ctx, intake.Rules{}, req)
		if req.Hash = s.Hash; err == nil && s.Status == intake.Published { // the bytes screened must be those submitted
			s, err = work(ctx, l, s, req)
		}
		if errs = append(errs, err); err == nil {
			fmt.Println(problem.Escape(fmt.Sprintf("%-24s %-9s %s %s", e.Name(), s.Status, s.Reason, s.Detail)))
		}
	}
	return errors.Join(errs...)
}

// work screens a submission, unless another worker has it.
func work(ctx context.Context, l *ledger.Ledger, s intake.Submission, req intake.Request) (intake.Submission, error) {
	var rules intake.Rules
	filter := ledger.Filter{ID: s.ID, Statuses: []intake.Status{intake.Published}}
	lease, err := l.Lease(ctx, rules, ledger.LeaseOptions{Worker: "example", For: time.Hour, Filter: filter})
	if errors.Is(err, ledger.ErrNoWork) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	result, err := screen(ctx, req)
	if err != nil {
		return s, errors.Join(err, l.Return(context.WithoutCancel(ctx), lease.Token))
	}
	return l.Finish(ctx, rules, lease.Token, result)
}

func screen(ctx context.Context, req intake.Request) (intake.Result, error) {
	opts := intake.Options{
		Runner: runner.New(runner.Options{}),           // contained by default
		Verify: verify.Options{Seed: rand.Int64N(1e9)}, // one that the author cannot know
	}
	defer opts.Runner.Close()
	report, err := intake.Check(ctx, req, opts)
	if err != nil {
		return intake.Result{}, err
	}
	return report.ScreenResult(), nil
}
