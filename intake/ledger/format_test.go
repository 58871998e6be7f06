package ledger_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/google/go-cmp/cmp"
)

// testdata/v1.db was written by the first release, and must open whole in every
// later one. Never regenerate it: add a file for each new format version.
func TestVersion1StillOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "v1.db")
	if err := os.WriteFile(path, must(os.ReadFile("testdata/v1.db"))(t), 0o644); err != nil {
		t.Fatal(err)
	}
	f := openFixture(t, path)
	all := f.list()

	var want []intake.Submission
	if err := json.Unmarshal(must(os.ReadFile("testdata/v1.json"))(t), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, all); diff != "" {
		t.Fatal(diff)
	}
	if got := f.history(all[0].ID); got != "submit:published record:reproduction_pending record:qualified" {
		t.Error(got)
	}

	// What it holds still bears on new calls: priority, replay, keys and a first PASS.
	keyed := sample.Of(1).Request("alice", 0)
	keyed.Key, keyed.Payment = "first", "tx-1"
	got := []string{
		f.submit(rules, sample.Of(1, 9).Request("newcomer", 0)).Reason,
		f.submit(rules, sample.Of(2).Request("carol", 0)).Reason,
		f.submit(rules, keyed).ID,
		f.record(rules, all[4].ID, sample.Pass(2, "1.05")).Speedup,
	}
	if diff := cmp.Diff([]string{"copy_of:" + all[0].ID, fmt.Sprintf("duplicate_of:%.16s:candidate_slower", all[2].ID), all[0].ID, "1.03"}, got); diff != "" {
		t.Error(diff)
	}
}
