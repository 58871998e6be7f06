package ledger_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/internal/ordered"
)

// nth describes a bundle with work of its own beside a function that all share.
func nth(n int) sample.Bundle { return sample.Of(2*n+1, 2*n+2, 0) }

// peerLookUp fills the peer's own store with 10,000 submissions, and times its
// search for those that one more has copied. Python's start-up is left out.
const peerLookUp = `
import json, sys, time
from cacheon.chain import intake
from cacheon.copy_fingerprint import fingerprint_submitted_delta
stored, new = (json.dumps(fingerprint_submitted_delta(folder).to_dict()) for folder in sys.argv[1:3])
block = "0x" + "1" * 64
store = intake.FinalizedIntakeStore(sys.argv[3], scope=intake.IntakeScope(block, 1))
arrivals = [intake.FinalizedArrival(f"miner{i}", f"{i + 1:064x}", "https://example.org/bundle", 1, block, i) for i in range(10_001)]
last = store.reserve_finalized(arrivals, finalized_block=1, finalized_block_hash=block)[-1].reservation_id
target = json.loads(new)["target_id"]
store._db.execute("UPDATE reservations SET target_id = ?, target_members_json = json_array(?), delta_fingerprint_json = iif(reservation_id = ?, ?, ?)",
    (target, target, last, new, stored))
start = time.perf_counter()
store.copy_predecessors(last)
print(time.perf_counter() - start)
`

// BenchmarkSubmit compares a submission to a ledger of 10,000 with one to a
// ledger of 1,000, and a cold `cacheon intake submit` with the peer's look-up.
func BenchmarkSubmit(b *testing.B) {
	const rounds = 51
	next := 0
	submit := func(f *fixture) (seconds float64) {
		next++
		req, start := nth(next).Request(fmt.Sprint("miner", next), 0), time.Now()
		f.submit(intake.Rules{}, req)
		return time.Since(start).Seconds()
	}
	small, large := newFixture(b), newFixture(b)
	for i := range 10_000 {
		if submit(large); i < 1000 {
			submit(small)
		}
	}
	folder := func() string {
		next++
		dir := b.TempDir()
		if err := os.CopyFS(dir, nth(next).FS()); err != nil {
			b.Fatal(err)
		}
		return dir
	}
	command := filepath.Join(b.TempDir(), "cacheon")
	must(exec.Command("go", "build", "-o", command, "../../cmd/cacheon").Output())(b)

	for b.Loop() {
		var inSmall, inLarge, cold []float64
		for range rounds {
			inSmall, inLarge = append(inSmall, submit(small)), append(inLarge, submit(large))
		}
		large.Close()
		for range rounds {
			cmd, start := exec.Command(command, "intake", "submit", folder(), "--ledger", large.path, "--author", "newcomer"), time.Now()
			if cmd.Run(); cmd.ProcessState.ExitCode() == 1 {
				b.Fatal("the command reached no decision")
			}
			cold = append(cold, time.Since(start).Seconds())
		}
		large.reopen()
		b.ReportMetric(1e3*ordered.Median(inLarge), "ms-open")
		b.ReportMetric(ordered.Median(inLarge)/ordered.Median(inSmall), "10000/1000")
		b.ReportMetric(1e3*ordered.Median(cold), "ms-cold")

		if checkout := os.Getenv("CACHEON_PEER"); checkout != "" {
			cmd := exec.Command(cmp.Or(os.Getenv("CACHEON_PYTHON"), "python3"), "-c", peerLookUp, folder(), folder(), filepath.Join(b.TempDir(), "peer", "intake.db"))
			cmd.Dir, cmd.Stderr = checkout, os.Stderr
			peer := must(strconv.ParseFloat(strings.TrimSpace(string(must(cmd.Output())(b))), 64))(b)
			b.ReportMetric(1e3*peer, "ms-peer")
			b.ReportMetric(peer/ordered.Median(cold), "x-peer")
		}
	}
}
