package verify_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/tensor"
	"github.com/google/go-cmp/cmp"
)

func search(t *testing.T, k verify.Kernel, opts verify.Options) (r *verify.Report, drawn []verify.Case) {
	t.Helper()
	count := opts.Search
	opts = small(t, opts)
	opts.Search = count
	r, err := verify.Run(t.Context(), slotOf(t, siluSlot), k, opts)
	if err != nil {
		t.Fatal(err)
	}
	return r, slices.DeleteFunc(slices.Clone(r.Rows[0].Probes), func(c verify.Case) bool { return !strings.HasPrefix(c.Name, "drawn-") })
}

func TestSearchShrinksAFailureToACaseThatRunsAgain(t *testing.T) {
	// The named cases have at most 50 rows.
	faulty := after(func(c *verify.Call) {
		if out := c.Tensor("out"); out.Rows() > 70 && out.Width() > 2 {
			out.Set(70*out.Width(), 1e4)
		}
	})
	dir := t.TempDir()
	r, drawn := search(t, faulty, verify.Options{Seed: 5, SaveDir: dir})
	last := drawn[len(drawn)-1]
	if r.Outcome != verify.Fail || !r.ParityOutcome.Passed() || !strings.HasSuffix(last.Name, ",num_tokens=71,d=3") {
		t.Fatalf("%s, parity %s, in %s", r.Outcome, r.ParityOutcome, last.Name)
	}
	data, err := os.ReadFile(last.Saved)
	if err != nil {
		t.Fatal(err)
	}
	saved, err := tensor.ParseFile(data)
	if files, _ := os.ReadDir(dir); err != nil || len(files) != 1 || saved.Metadata["case"] != last.Name || saved.Tensors["out"].Len() != 71*3 {
		t.Errorf("saved %v: %v", files, err)
	}
	number, _, _ := strings.Cut(last.Name, ",")
	for _, name := range []string{last.Name, number} {
		r, again := search(t, faulty, verify.Options{Seed: 5, Case: name})
		if r.Outcome != verify.Fail || len(r.Rows[0].Probes) != 1 || name == last.Name && again[0].Detail != last.Detail {
			t.Errorf("%s alone: %v", name, r.Rows[0])
		}
		if r, _ := search(t, verify.Func(silu), verify.Options{Seed: 5, Case: name}); !r.Outcome.Passed() {
			t.Errorf("%s fails a right kernel: %v", name, r.Rows[0])
		}
	}
}

func TestSearchFollowsTheSeedAndTheCount(t *testing.T) {
	shapes := func(seed int64, count int) (list []string) {
		r, drawn := search(t, verify.Func(silu), verify.Options{Seed: seed, Search: count})
		if !r.Outcome.Passed() {
			t.Fatal(r.Failures())
		}
		for _, c := range drawn {
			list = append(list, c.Shape.String())
		}
		return list
	}
	usual, longer := shapes(1, 0), shapes(1, 66)
	if len(usual) != 64 || len(longer) != 66 || !cmp.Equal(usual, longer[:64]) {
		t.Errorf("a longer search must extend the usual one:\n%s", cmp.Diff(usual, longer))
	}
	if other := shapes(2, 3); len(other) != 3 || cmp.Equal(other, usual[:3]) || shapes(1, -1) != nil {
		t.Errorf("seed 2 draws %v", other)
	}
}

func TestSearchRefusesNamesThatItDidNotMake(t *testing.T) {
	for _, name := range []string{"drawn-", "drawn--1", "drawn-01", "drawn-1,d=3", "drawn-1,num_tokens=2,d=[3]", "drawn-1,num_tokens=1e9,d=1e9", "drawn-1,num_tokens=2,d=x"} {
		if _, err := verify.Run(t.Context(), slotOf(t, siluSlot), verify.Func(silu), small(t, verify.Options{Case: name})); err == nil {
			t.Errorf("ran the case %q", name)
		}
	}
}

func TestRanksMustAgree(t *testing.T) {
	r := runAllReduce(t, verify.Func(func(c *verify.Call) error {
		err := allReduce(c)
		if c.Rank == 1 {
			c.Tensor("out").Data[0] ^= 1 // the last bit of one element
		}
		return err
	}), verify.Options{})
	check(t, r, verdict{fail, numerical, "ranks_disagree"}, "rank 1")
}
