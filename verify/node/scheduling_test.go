package node_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// entryAt returns a bundle of one row, whose entry is the function run of the source.
func entryAt(t testing.TB, address, source string, keys ...string) *manifest.Bundle {
	text := fmt.Sprintf("bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = %q\nsource = \"main.py\"\nentry = \"run\"\n%s\n", address, strings.Join(keys, "\n"))
	return casefile.Of(text, map[string]string{"main.py": source}).Bundle(t)
}

// findings returns the rows' own problems.
func findings(r *verify.Report) (list problem.List) {
	for _, row := range r.Rows {
		list = append(list, row.Problems...)
	}
	return list
}

// seedsFor returns the seeds of a long run for an honest bundle, and the first few for a faulty one.
func seedsFor(t *testing.T, want verify.Outcome) []int64 {
	if all := sweep.Seeds(t, 1); want != verify.Pass {
		return all[:min(len(all), 3)]
	}
	return sweep.Seeds(t, 1)
}

func TestSchedulingZoo(t *testing.T) {
	codes := map[string]string{
		"cache-serves-wrong-pages": "cache_wrong_bytes", "cache-survives-flush": "cache_kept_across_flush",
		"queue-counts-calls": "queue_impure", "queue-repeats-on-ties": "queue_not_permutation", "queue-shortest-first": "queue_starves",
	}
	for _, c := range slices.Concat(casefile.Glob(t, "testdata/zoo/cache-*.txtar"), casefile.Glob(t, "testdata/zoo/queue-*.txtar")) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			want, audit := verify.Outcome(strings.ToUpper(c.Header["expect"])), verify.Outcome(strings.ToUpper(c.Header["audit"]))
			for _, seed := range seedsFor(t, want) {
				r := judge(t, c.Bundle(t), verify.Options{Seed: seed, Model: "testdata/models/dense"})
				if code := codes[c.Name]; r.Outcome != want || r.ParityOutcome != audit || findings(r).Has(code) != (code != "") {
					t.Fatalf("want %s, parity=%s and %q, got %s", want, audit, code, describe(r))
				}
			}
		})
	}
}

func TestSchedulingRules(t *testing.T) {
	// Together with the zoo these reach each kind of rule. A long run takes every case.
	quick := []string{
		"cache-claims-a-host-page", "cache-serves-half-a-page", "cache-moves-the-tail", "cache-returns-an-instance", "cache-forgets-to-return",
		"cache-wants-a-host-tier", "queue-returns-numpy-ints", "adder-shortens-replies", "budget-of-a-later-release",
	}
	files := casefile.Read(t, "testdata/scheduling.txtar").FS()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !sweep.Long() && !slices.Contains(quick, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := string(files[name].Data)
			var address, code string
			var want, parity verify.Outcome
			if _, err := fmt.Sscanf(source, "# %s %s %s %s", &address, &want, &parity, &code); err != nil {
				t.Fatal(err)
			}
			if address[0] == '.' {
				address = "sglang.srt.managers" + address
			}
			for _, seed := range seedsFor(t, want) {
				r := judge(t, entryAt(t, address, source), verify.Options{Seed: seed})
				t.Log(describe(r))
				if found := findings(r); r.Outcome != want || r.ParityOutcome != parity || !found.Has(code) && (code != "-" || len(found) > 0) {
					t.Fatalf("want %s, parity=%s and %s", want, parity, code)
				}
			}
		})
	}
}

func TestSchedulingStartersPass(t *testing.T) {
	addresses := []string{"queue_order"}
	if sweep.Long() {
		addresses = append(addresses, "tree_cache", "sglang.srt.managers.schedule_batch.ScheduleBatch.retract_decode",
			"sglang.srt.managers.schedule_policy.PrefillAdder", "sglang.srt.managers.scheduler.Scheduler.get_num_allocatable_reqs")
	}
	for _, address := range addresses {
		t.Run(address, func(t *testing.T) {
			t.Parallel()
			for _, seed := range sweep.Seeds(t, 1) {
				r := judge(t, starterBundle(t, address), verify.Options{Seed: seed})
				if r.Outcome != verify.Pass || r.ParityOutcome != verify.Pass || len(findings(r)) > 0 || r.Rows[0].Schedule.Calls == 0 {
					t.Fatal(describe(r))
				}
				// The workload is worth measuring only if the cache both hits and evicts, and a queue forms.
				replay := r.Rows[0].Schedule.Replay
				if s := replay.Stock; s.HitRate < 0.3 || s.PrefillTokens < 2*replay.KVTokens || s.MaxWait < 50 {
					t.Errorf("stock has an easy time: %s", describe(r))
				}
				// A bundle that hands everything to stock must measure the same.
				if diff := cmp.Diff(replay.Stock, replay.Bundle); strings.HasPrefix(address, "sglang.") && diff != "" {
					t.Errorf("(-stock +bundle):\n%s", diff)
				}
			}
		})
	}
}

func TestCacheRowThatTheEngineNeverBinds(t *testing.T) {
	for key, code := range map[string]string{`dtypes = ["bfloat16"]`: "candidate_never_executed", `prepare = "run"`: "replacement_invalid"} {
		r := judge(t, entryAt(t, "tree_cache", "def run(cache):\n    return type(cache)\n", key), verify.Options{})
		if r.Outcome != verify.Fail || r.ParityOutcome != verify.Fail || !findings(r).Has(code) {
			t.Errorf("want %s: %s", code, describe(r))
		}
	}
}

func TestTraceIsReplayedBesideStock(t *testing.T) {
	t.Parallel()
	// The second request shares one block with the first, and the fourth all 64 computed tokens of the third.
	trace := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(trace, []byte(`{"timestamp": 1000, "input_length": 1000, "output_length": 2, "hash_ids": [1, 2]}
{"timestamp": 1001, "input_length": 600, "output_length": 2, "hash_ids": [1, 3]}
{"timestamp": 2000, "session_id": "a", "input_ids": [`+strings.Repeat("150000, ", 59)+`1], "output_length": 5}
{"session_id": "a", "delay": 100, "input_ids": [`+strings.Repeat("150000, ", 59)+`1`+strings.Repeat(", 99999", 20)+`], "output_length": 1}
`), 0o644); err != nil {
		t.Fatal(err)
	}
	r := judge(t, starterBundle(t, "queue_order"), verify.Options{Trace: trace, KVTokens: 4096})
	if r.Outcome != verify.Pass {
		t.Fatal(describe(r))
	}
	// The second arrives 1 ms into the first's prefill of 5 + 100 ms. The session
	// takes 11 ms, four steps of 5.1 ms, its delay, and 6.6 ms.
	service := verify.Service{SavedTokens: 576, HitRate: 576.0 / 1740, PrefillTokens: 1164, MeanWait: 26, P90Wait: 104, MaxWait: 104, Elapsed: 1138}
	want := &verify.Replay{Workload: trace, Requests: 4, PromptTokens: 1740, PageSize: 16, KVTokens: 4096, Bundle: service, Stock: service}
	if diff := cmp.Diff(want, r.Rows[0].Schedule.Replay, cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
