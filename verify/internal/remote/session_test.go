//go:build linux

package remote

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/google/go-cmp/cmp"
)

func TestMain(m *testing.M) {
	switch os.Getenv("WORKER_TEST_ROLE") {
	case "child":
		Serve(func(_ verify.Setup, payload json.RawMessage) (Runner, error) {
			if string(payload) == `"refuse"` {
				return nil, errors.New("no device here")
			}
			return puppet{}, nil
		})
	case "parent": // starts a child that hangs, names it, and waits to be killed
		s, _ := Launch(context.Background(), childCommand(), verify.Setup{Ranks: 1}, nil)
		machine, _ := s.Machine(context.Background())
		fmt.Println(machine.Name)
		s.Do(context.Background(), [][]verify.Step{{{Name: "hang"}}})
	default:
		os.Exit(m.Run())
	}
}

func childCommand() worker.Command {
	self, _ := os.Executable()
	return worker.Command{Args: []string{self}, Env: []string{"WORKER_TEST_ROLE=child"}}
}

// A puppet does what a step's name says.
type puppet map[string][]byte

func (p puppet) Machine() verify.Machine {
	return verify.Machine{Device: verify.CPU, Name: fmt.Sprint(os.Getpid())}
}
func (p puppet) Attach(name string, host []byte) error { p[name] = host; return nil }
func (p puppet) Detach(name string) error              { delete(p, name); return nil }

func (p puppet) Step(step verify.Step) verify.Reply {
	switch step.Name {
	case "increment":
		p[step.Regions[0].Buffer][0] += byte(len(p))
	case "environment":
		copy(p[step.Regions[0].Buffer], strings.Join(os.Environ(), "\n"))
	case "raise":
		fmt.Print("last words")
		return verify.Reply{Fault: &verify.Fault{Kind: verify.FaultRaised, Message: "no", Trace: []verify.Frame{{Path: "../x"}, {Path: "k.py", Line: 2}}}}
	case "exit":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	case "flood":
		for {
			os.Stdout.Write(make([]byte, 1<<16))
		}
	case "garbage":
		syscall.Write(3, []byte("\xff\xff\xff\xff"))
	case "stall":
		for {
			syscall.Write(3, []byte("\x0b\x00\x00\x00"+`{"begin":1}`))
		}
	case "samples":
		return verify.Reply{Times: [][]float64{{1}}}
	}
	return verify.Reply{}
}

func launch(t *testing.T, payload any) verify.Session {
	t.Helper()
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	s, err := Launch(t.Context(), childCommand(), verify.Setup{Ranks: 1}, payload)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	return s
}

func onBuffer(t *testing.T, s verify.Session, name, action string, size int) []byte {
	t.Helper()
	data, err := s.Alloc(name, size)
	if err != nil {
		t.Fatal(err)
	}
	replies, err := s.Do(t.Context(), [][]verify.Step{{{Name: action, Regions: []verify.Region{{Buffer: name}}}}})
	if err != nil || replies[0].Fault != nil {
		t.Fatal(replies, err)
	}
	return data
}

func TestBuffersAreSharedUntilFreed(t *testing.T) {
	s := launch(t, nil)
	got := []byte{onBuffer(t, s, "a", "increment", 1)[0], onBuffer(t, s, "b", "increment", 1)[0]}
	if err := s.Free("a"); err != nil {
		t.Fatal(err)
	}
	got = append(got, onBuffer(t, s, "c", "increment", 1)[0])
	if diff := cmp.Diff([]byte{1, 2, 2}, got); diff != "" {
		t.Errorf("buffers that the child held (-want +got):\n%s", diff)
	}
	if err := s.(*session).byName["c"].File.Truncate(0); err == nil {
		t.Error("a buffer can be truncated")
	}
}

func TestEnvironmentIsScrubbed(t *testing.T) {
	t.Setenv("WALLET_KEY", "secret")
	env := string(onBuffer(t, launch(t, nil), "env", "environment", 1<<16))
	if strings.Contains(env, "WALLET_KEY") || !strings.Contains(env, "HOME="+os.TempDir()+"/cacheon-") {
		t.Errorf("environment:\n%s", strings.TrimRight(env, "\x00"))
	}
}

func TestFaults(t *testing.T) {
	died := func(message string) verify.Fault {
		return verify.Fault{Kind: verify.FaultDied, Message: message, Fatal: true}
	}
	for name, want := range map[string]verify.Fault{
		"raise":   {Kind: verify.FaultRaised, Message: "no", Output: "last words", Trace: []verify.Frame{{Path: "k.py", Line: 2}}},
		"exit":    died("exited with status 3"),
		"hang":    {Kind: verify.FaultTimeout, Message: "did not finish within 50ms", Fatal: true},
		"flood":   {Kind: verify.FaultDied, Message: "flooded its output with more than 16 MiB", Output: string(make([]byte, worker.KeepOutput)), Fatal: true},
		"garbage": died("broke the worker protocol: a frame of 4294967295 bytes"),
		"stall":   died("broke the worker protocol: a frame out of turn"),
		"samples": died("broke the worker protocol: timing samples that no step asked for"),
	} {
		t.Run(name, func(t *testing.T) {
			s := launch(t, nil)
			step := verify.Step{Name: name}
			if name == "hang" {
				step.Timeout = 50 * time.Millisecond
			}
			replies, err := s.Do(t.Context(), [][]verify.Step{{{}, step}})
			if err != nil {
				t.Fatal(err)
			}
			want.Step, want.Blame = 1, verify.BlameCandidate
			if diff := cmp.Diff(&want, replies[0].Fault); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if _, err := s.Do(t.Context(), [][]verify.Step{{{}}}); (err != nil) != want.Fatal {
				t.Errorf("the next request: %v", err)
			}
		})
	}
}

func TestErrorsAreNotFaults(t *testing.T) {
	if _, err := launch(t, "refuse").Machine(t.Context()); err == nil || err.Error() != "no device here" {
		t.Errorf("a child that cannot start: %v", err)
	}
	if _, err := launch(t, nil).Do(t.Context(), [][]verify.Step{{{Args: []verify.Arg{{Float: math.NaN()}}}}}); !errors.Is(err, worker.ErrUnsendable) {
		t.Errorf("a step that cannot be sent: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := launch(t, nil).Do(ctx, [][]verify.Step{{{Name: "hang"}}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a cancelled request: %v", err)
	}
}

func TestKilledParentLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	parent := exec.Command(childCommand().Args[0])
	parent.Env = append(os.Environ(), "WORKER_TEST_ROLE=parent", "TMPDIR="+temp)
	out, _ := parent.StdoutPipe()
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	pid, err := bufio.NewReader(out).ReadString('\n')
	parent.Process.Kill()
	parent.Wait()
	if err != nil {
		t.Fatal(err)
	}
	for limit := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		left, _ := os.ReadDir(temp)
		command, _ := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/cmdline")
		if len(left) == 0 && len(command) == 0 {
			return
		}
		if time.Now().After(limit) {
			t.Fatalf("left behind: files %v, process %q", left, command)
		}
	}
}

func FuzzResponse(f *testing.F) {
	f.Add([]byte(`{"reply":{"times":[[1,2]],"warnings":[{"severity":"error","path":"a"}]}}`))
	f.Add([]byte(`{"reply":{"fault":{"step":1,"kind":"kernel_raised","trace":[{"path":"a","line":1}]}}}`))
	steps := []verify.Step{{Op: verify.OpCall}, {Op: verify.OpTime, Count: 2}}
	f.Fuzz(func(t *testing.T, body []byte) {
		var r response
		if json.Unmarshal(body, &r) != nil || r.Reply == nil || checkReply(r.Reply, steps) != nil {
			return
		}
		if r.Reply.Warnings.Err() != nil || r.Reply.Fault == nil && len(r.Reply.Times[0]) != 2 {
			t.Errorf("accepted %s", body)
		}
	})
}
