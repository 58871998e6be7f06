// Command validator takes a folder of bundles to their dispositions.
//
//	go run ./examples/validator submissions intake.db
//
// Bundles arrive in name order, and a name such as alice@v2.tar.gz starts with
// its author. One that passes its screens is left promoted: qualification needs
// the serving engine. Running it again judges only what is new or undecided.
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
			s, err = screen(ctx, l, s, req)
		}
		if errs = append(errs, err); err == nil {
			fmt.Println(problem.Escape(fmt.Sprintf("%-24s %-9s %s %s", e.Name(), s.Status, s.Reason, s.Detail)))
		}
	}
	return errors.Join(errs...)
}

func screen(ctx context.Context, l *ledger.Ledger, s intake.Submission, req intake.Request) (intake.Submission, error) {
	opts := intake.Options{
		Runner: runner.New(runner.Options{}),           // contained by default
		Verify: verify.Options{Seed: rand.Int64N(1e9)}, // one that the author cannot know
	}
	defer opts.Runner.Close()
	report, err := intake.Check(ctx, req, opts)
	if err != nil {
		return s, err
	}
	return l.Record(ctx, opts.Rules, s.ID, "", report.ScreenResult())
}
