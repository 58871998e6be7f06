package intake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/intake"
)

func ExampleCheck() {
	report, err := intake.Check(context.Background(), intake.Request{Path: "../examples/bundles/silu_torch"}, intake.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, gate := range report.Gates {
		fmt.Println(gate.Name, gate.Status, gate.Note)
	}
}

// The rules need no ledger: here the submissions live in a slice.
func ExampleRules() {
	ctx := context.Background()
	var rules intake.Rules
	var all []intake.Submission
	for block, example := range []string{"rmsnorm_torch", "silu_torch", "silu_torch"} {
		s, _, err := rules.Admit(ctx, intake.Request{
			Path: "../examples/bundles/" + example, Author: "alice", Arrival: intake.Arrival{Block: int64(100 + block)},
		})
		if err != nil {
			log.Fatal(err)
		}
		all = append(all, s)
	}
	all, err := rules.Decide(all)
	if err != nil {
		log.Fatal(err)
	}
	all[1], err = rules.Record(all[1], intake.Result{Decision: intake.Fail, Reason: "candidate_slower"})
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range rules.Replay(all) {
		e, _ := intake.Explain(s.Reason)
		fmt.Println(s.Status, s.Decision, e.Code, s.Charged)
	}
	// Output:
	// expired NO_DECISION target_unavailable false
	// failed FAIL candidate_slower true
	// failed FAIL duplicate_of true
}
