package intake_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/cacheon-go/cacheon/intake"
)

// A store stands for any database: it keeps each submission as JSON under its ID.
type store map[string][]byte

func (db store) put(all ...intake.Submission) (err error) {
	for _, s := range all {
		if db[s.ID], err = json.Marshal(s); err != nil {
			return err
		}
	}
	return nil
}

func (db store) load() (all []intake.Submission, err error) {
	for _, data := range db {
		var s intake.Submission
		if err := json.Unmarshal(data, &s); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

// apply stores a new or changed submission, and whatever follows from it for the others.
func (db store) apply(rules intake.Rules, s intake.Submission) error {
	if err := db.put(s); err != nil {
		return err
	}
	all, err := db.load()
	if err != nil {
		return err
	}
	if all, err = rules.Decide(all); err != nil {
		return err
	}
	return db.put(all...)
}

// Alice's bundle fails its run, so the same bytes are not run again for Bob.
func Example_ownStorage() {
	ctx, db := context.Background(), store{}
	var rules intake.Rules

	first, _, err := rules.Admit(ctx, intake.Request{
		Path: "../examples/bundles/silu_torch", Author: "alice", Arrival: intake.Arrival{Block: 100},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := db.apply(rules, first); err != nil {
		log.Fatal(err)
	}
	second, _, err := rules.Admit(ctx, intake.Request{
		Path: "../examples/bundles/silu_torch", Author: "bob", Arrival: intake.Arrival{Block: 101},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := db.apply(rules, second); err != nil {
		log.Fatal(err)
	}

	// Take the submission from the store, since others may have changed its disposition.
	var s intake.Submission
	if err := json.Unmarshal(db[first.ID], &s); err != nil {
		log.Fatal(err)
	}
	if s, err = rules.Record(s, intake.Result{Decision: intake.Fail, Reason: "candidate_slower"}); err != nil {
		log.Fatal(err)
	}
	if err := db.apply(rules, s); err != nil {
		log.Fatal(err)
	}

	if err := json.Unmarshal(db[second.ID], &s); err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Author, s.Status, s.DuplicateOf == first.ID)
	// Output: bob failed true
}
