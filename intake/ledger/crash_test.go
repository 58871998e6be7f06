//go:build linux

package ledger_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/google/go-cmp/cmp"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "writer" {
		n, _ := strconv.Atoi(os.Args[3])
		fmt.Fprintln(os.Stderr, write(os.Args[2], n, os.Args[4]))
		os.Exit(3)
	}
	if len(os.Args) > 1 && os.Args[1] == "reader" {
		fmt.Println(count(os.Args[2]))
		return
	}
	os.Exit(m.Run())
}

// write records dispositions until it fails, and prints "ID ATTEMPTS" for each that is acknowledged.
func write(path string, writer int, disk string) error {
	switch disk {
	case "limit":
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 600 << 10, Max: 600 << 10}); err != nil {
			return err
		}
	case "tmpfs": // in a mount namespace of its own; the files are copied out at the end
		small, err := os.MkdirTemp(filepath.Dir(path), "")
		if err == nil {
			err = syscall.Mount("tmpfs", small, "tmpfs", 0, "size=800k")
		}
		if err != nil {
			return fmt.Errorf("no tmpfs: %w", err)
		}
		defer os.CopyFS(filepath.Dir(path), os.DirFS(small))
		path = filepath.Join(small, filepath.Base(path))
	}
	ctx := context.Background()
	fmt.Println("ready 0")
	l, err := ledger.Open(ctx, path)
	if err != nil {
		return err
	}
	for i := range 1000 {
		n := writer*1000 + i
		b, author := sample.Of(n), fmt.Sprint("miner", writer)
		if i%3 == 1 { // a copy, or a late original: several submissions change at once
			b = sample.Of(i)
		}
		s, err := l.Submit(ctx, intake.Rules{}, b.Request(author, int64(1+n-i%3/2*1500)+2000))
		for run := 0; err == nil; run++ {
			fmt.Println(s.ID, s.Attempts)
			if s.Status.Final() {
				break
			}
			if run == 0 {
				s, err = l.Record(ctx, intake.Rules{}, s.ID, "", sample.Pass(run, "1.1"))
				continue
			}
			var lease ledger.Lease
			if lease, err = l.Lease(ctx, intake.Rules{}, ledger.LeaseOptions{Worker: author, Filter: ledger.Filter{ID: s.ID}}); err == nil {
				fmt.Println(lease.Token, leased)
				s, err = l.Finish(ctx, intake.Rules{}, lease.Token, sample.Pass(run, "1.1"))
			}
		}
		// Another writer may have made it a copy.
		if err != nil && !strings.Contains(err.Error(), "result_unexpected") && !errors.Is(err, ledger.ErrNoWork) && !errors.Is(err, ledger.ErrLeaseLost) {
			return err
		}
	}
	return errors.New("the writer was never stopped")
}

// acknowledged maps a submission to the number of results that were acknowledged.
type acknowledged map[string]int

// leased stands in place of that number for the token of a lease that was acknowledged.
const leased = -1

func (a acknowledged) read(output []byte) {
	for line := range bytes.Lines(output) {
		var id string
		var attempts int
		if _, err := fmt.Sscanln(string(line), &id, &attempts); err == nil && id != "ready" {
			a[id] = attempts
		}
	}
}

func TestKilledWriters(t *testing.T) {
	const kills, writers = 200, 4
	path := filepath.Join(t.TempDir(), "intake.db")
	outputs := make([][]byte, kills)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(uint64(w), 2))
			for n := w; n < kills; n += writers {
				// Some are killed on the clock, opening included; the others soon after an acknowledgement.
				outputs[n] = killAfter(t, path, n, []int{1, 1, 2, 3, 4}[rng.IntN(5)], time.Duration(rng.IntN(12000))*time.Microsecond)
			}
		})
	}
	wg.Wait()
	acked := acknowledged{}
	acked.read(bytes.Join(outputs, nil))
	if len(acked) < kills/4 {
		t.Errorf("only %d submissions were acknowledged, too few to prove much", len(acked))
	}
	checkWhole(t, path, acked)

	// Once the dead workers' leases have run out, each waiting submission is taken exactly once.
	f := openFixture(t, path)
	orphans := must(must(rawSQL(t, path).Exec("UPDATE leases SET until = 0 WHERE ended = ''"))(t).RowsAffected())(t)
	if orphans == 0 {
		t.Error("no writer was killed while it held a lease")
	}
	var want, got []string
	for _, s := range f.list() {
		if s.Status.Waiting() {
			want = append(want, s.ID)
		}
	}
	for {
		lease, err := f.Lease(t.Context(), intake.Rules{}, ledger.LeaseOptions{For: time.Hour})
		if errors.Is(err, ledger.ErrNoWork) {
			break
		}
		got = append(got, must(lease, err)(t).Submission.ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%d submissions were taken again, and %d were waiting", len(got), len(want))
	}
	t.Logf("%d kills, %d acknowledgements, %d leases left by the dead", kills, len(acked), orphans)
}

// Writers are killed as they open a ledger of format 1: the delay grows after a kill
// that came too soon and shrinks after one that came too late, so it stays near the commit.
func TestKilledMigrations(t *testing.T) {
	want := openFixture(t, version1(t)).checkHoldsVersion1()
	formats, delay := map[int]int{}, 4*time.Millisecond
	for n := 0; n < 24 || formats[2] == 0 && n < 40; n++ {
		path := version1(t)
		killAfter(t, path, n, 1, delay)
		var format, tables int
		err := rawSQL(t, path).QueryRow("SELECT user_version, (SELECT count(*) FROM sqlite_schema WHERE type = 'table') FROM pragma_user_version").Scan(&format, &tables)
		if formats[format]++; err != nil || tables != map[int]int{1: 5, 2: 9}[format] {
			t.Errorf("kill %d left format %d with %d tables: %v", n, format, tables, err)
		}
		delay = map[int]time.Duration{1: delay * 13 / 10, 2: delay * 7 / 10}[format]
		f := openFixture(t, path)
		for _, s := range want {
			if diff := cmp.Diff(s, f.get(s.ID)); diff != "" {
				t.Errorf("kill %d: %s", n, diff)
			}
		}
	}
	if t.Logf("files left in each format: %v", formats); formats[2] == 0 {
		t.Error("no migration was ever finished")
	}
}

func killAfter(t *testing.T, path string, writer, lines int, delay time.Duration) []byte {
	cmd := exec.Command(os.Args[0], "writer", path, strconv.Itoa(writer), "")
	var output, stderr bytes.Buffer
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Error(err)
		return nil
	}
	r := bufio.NewReader(io.TeeReader(pipe, &output))
	for range lines {
		r.ReadString('\n')
	}
	time.Sleep(delay)
	cmd.Process.Kill()
	io.Copy(io.Discard, r)
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		t.Errorf("writer %d ended by itself: %v: %s", writer, err, &stderr)
	}
	return output.Bytes()
}

func TestFullDisk(t *testing.T) {
	for disk, want := range map[string]string{"tmpfs": "disk is full", "limit": "disk I/O error"} {
		t.Run(disk, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "intake.db")
			cmd := exec.Command(os.Args[0], "writer", path, "1", disk)
			if disk == "tmpfs" {
				cmd.SysProcAttr = &syscall.SysProcAttr{
					Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
					UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
					GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
				}
			}
			output, err := cmd.Output()
			exit, ok := errors.AsType[*exec.ExitError](err)
			if disk == "tmpfs" && (!ok || bytes.HasPrefix(exit.Stderr, []byte("no tmpfs"))) {
				t.Skipf("this system lets no user mount a tmpfs: %v", err)
			}
			if !ok || !strings.Contains(string(exit.Stderr), want) {
				t.Fatalf("the writer ended with %v: %s; want %q", err, exit.Stderr, want)
			}
			acked := acknowledged{}
			acked.read(output)
			if n := checkWhole(t, path, acked); n != len(acked) || n == 0 {
				t.Errorf("the ledger holds %d submissions, and %d were acknowledged", n, len(acked))
			}
		})
	}
}

// checkWhole requires all that was acknowledged and no half of anything, and
// that the ledger takes more. It returns the number of submissions found.
func checkWhole(t *testing.T, path string, acked acknowledged) int {
	f := openFixture(t, path)
	db := rawSQL(t, path)
	for id, attempts := range acked {
		if attempts == leased {
			if err := db.QueryRow("SELECT n FROM leases WHERE token = ?", id).Scan(new(int)); err != nil {
				t.Errorf("the acknowledged lease %s: %v", id, err)
			}
			delete(acked, id)
		} else if s := f.get(id); s.Attempts < attempts {
			t.Errorf("%s has %d of its %d acknowledged results", id, s.Attempts, attempts)
		}
	}
	all := f.list()
	for i, want := range must(intake.Rules{}.Decide(all))(t) {
		if all[i].Disposition != want.Disposition {
			t.Errorf("%s is left %+v, want %+v", want.ID, all[i].Disposition, want.Disposition)
		}
	}
	for _, broken := range []string{
		"pragma_integrity_check WHERE integrity_check != 'ok'",
		"pragma_foreign_key_check",
		"submissions WHERE seq NOT IN (SELECT seq FROM fingerprints) OR seq NOT IN (SELECT seq FROM postings)",
		"leases WHERE (ended = 'finished') != ('lease:' || token IN (SELECT key FROM calls))",
		"leases JOIN submissions USING (seq) WHERE ended = '' AND status = 'qualified'",
		"postings WHERE seq NOT IN (SELECT seq FROM submissions)",
		"submissions s WHERE (status, reason) IS NOT (SELECT status, reason FROM history h WHERE h.seq = s.seq ORDER BY n DESC LIMIT 1)",
		"submissions s WHERE 1 != (SELECT count(*) FROM history h WHERE h.seq = s.seq AND cause = 'submit')",
		"submissions s WHERE coalesce(state ->> 'attempts', 0) != (SELECT count(*) FROM history h WHERE h.seq = s.seq AND cause = 'record')",
		"submissions s WHERE coalesce(state ->> 'attempts', 0) != (SELECT count(*) FROM calls c WHERE c.seq = s.seq)",
	} {
		var n int
		if err := db.QueryRow("SELECT count(*) FROM " + broken).Scan(&n); err != nil || n != 0 {
			t.Errorf("%d rows in %s: %v", n, broken, err)
		}
	}
	if s := f.submit(intake.Rules{}, sample.Of(1e9).Request("newcomer", 0)); s.Status != intake.Published {
		t.Errorf("a new submission is %+v", s.Disposition)
	}
	return len(all)
}
