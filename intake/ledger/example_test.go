package ledger_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
)

func Example() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), "../../examples/bundles/silu_torch"

	l, err := ledger.Open(ctx, filepath.Join(dir, "intake.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	var rules intake.Rules
	s, err := l.Submit(ctx, rules, intake.Request{Path: path, Author: "alice", Arrival: intake.Arrival{Block: 4711}})
	if err != nil {
		log.Fatal(err)
	}
	s, err = l.Record(ctx, rules, s.ID, "run-1", intake.Result{Decision: intake.NoDecision, Reason: "speed_noise"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Status, s.Reason)
	// Output: published qualification_requeue
}
