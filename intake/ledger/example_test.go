package ledger_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/manifest"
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

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, file := context.Background(), filepath.Join(dir, "intake.db")

	l, err := ledger.Open(ctx, file) // OpenReadOnly serves a study
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	for _, path := range []string{"../../starter/attention", "../../examples/bundles/rmsnorm_torch"} {
		if _, err := l.Submit(ctx, intake.Rules{}, intake.Request{Path: path, Author: "alice"}); err != nil {
			log.Fatal(err)
		}
	}

	for q := (ledger.Query{Filter: ledger.Filter{Author: "alice"}, Limit: 100}); ; {
		page, err := l.Select(ctx, q)
		if err != nil {
			log.Fatal(err)
		}
		for _, s := range page.Submissions {
			fmt.Println(s.Rules, s.Target, s.Status)
		}
		if q.After = page.Next; q.After == "" {
			break
		}
	}
	// Output:
	// 2026-11 forward_pass published
	// 2026-08 norm.rmsnorm expired
}

// A service takes uploads, and tells its client's faults from its own.
func ExampleLedger_Submit() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	l, err := ledger.Open(context.Background(), filepath.Join(dir, "intake.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	submit := func(w http.ResponseWriter, r *http.Request) {
		s, err := l.Submit(r.Context(), intake.Rules{}, intake.Request{Body: r.Body, Author: r.Header.Get("X-Miner")})
		if bad, ok := errors.AsType[*intake.RequestError](err); ok {
			http.Error(w, bad.Error(), http.StatusBadRequest)
		} else if err != nil {
			http.Error(w, "try again later", http.StatusInternalServerError)
		} else {
			fmt.Fprintln(w, s.Status) // a refused bundle is a disposition, not an error
		}
	}

	tree, err := manifest.OpenTree("../../starter/attention")
	if err != nil {
		log.Fatal(err)
	}
	for _, miner := range []string{"alice", ""} {
		var upload bytes.Buffer
		if err := tree.Pack(&upload); err != nil {
			log.Fatal(err)
		}
		w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/", &upload)
		r.Header.Set("X-Miner", miner)
		submit(w, r)
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 published
	// 400 a submission needs an author
}
