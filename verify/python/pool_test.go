//go:build linux

package python_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/google/go-cmp/cmp"
)

func TestNothingCarriesOver(t *testing.T) {
	t.Setenv("WALLET_KEY", "secret")
	const source = `import os, torch
assert "WALLET_KEY" not in os.environ and not hasattr(torch, "mark")
assert os.listdir(os.environ["HOME"]) == ["bundle"]
torch.mark = os.mkdir("mark")
` + addSeven
	for range 2 {
		r := start(t, torchtest.Pool(t), onCPU, files{"kernels/k.py": source})
		r.must(load, call)
		r.want(8)
		r.Close()
	}
}

// census counts what a leak would add to.
type census struct{ Goroutines, Descriptors, Mappings, Processes, Files int }

// takeCensus counts in this process, in the folder, and in the processes that work in it.
func takeCensus(folder string) census {
	c := census{Goroutines: runtime.NumGoroutine()}
	maps, _ := os.ReadFile("/proc/self/maps")
	c.Mappings = strings.Count(string(maps), "memfd:")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		cwd, _ := os.Readlink(process + "/cwd")
		if strings.HasPrefix(cwd, folder) || process == fmt.Sprint("/proc/", os.Getpid()) {
			open, _ := os.ReadDir(process + "/fd")
			c.Processes, c.Descriptors = c.Processes+1, c.Descriptors+len(open)
		}
	}
	filepath.WalkDir(folder, func(string, os.DirEntry, error) error { c.Files++; return nil })
	return c
}

func wantCensus(t *testing.T, folder string, want census) {
	t.Helper()
	for limit := time.Now().Add(5 * time.Second); takeCensus(folder) != want && time.Now().Before(limit); {
		time.Sleep(10 * time.Millisecond) // a goroutine that has done its work takes a moment to go
	}
	if diff := cmp.Diff(want, takeCensus(folder)); diff != "" {
		t.Errorf("left behind (-want +got):\n%s", diff)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	interpreter, folder := torchtest.Interpreter(t), t.TempDir()
	start(t, torchtest.Pool(t), onCPU, files{"kernels/k.py": addSeven}).Close()
	t.Setenv("TMPDIR", folder)
	none := takeCensus(folder)
	pool := python.NewPool(interpreter, python.Options{})
	defer pool.Close()
	const spawns = "import subprocess\nsubprocess.Popen(['sleep', '600'], start_new_session=True)\nsubprocess.Popen(['sleep', '600'])\n"
	sources := []string{addSeven, spawns + addSeven, "1 / 0", "import os\nos._exit(1)"}
	run := func(i int) {
		r := start(t, pool, verify.Setup{Device: verify.CPU, Ranks: 1 + i%3/2}, files{"kernels/k.py": sources[i%len(sources)]})
		r.do(load, call)
		r.Close()
	}
	run(0)
	time.Sleep(50 * time.Millisecond)
	idle, bundles := takeCensus(folder), 12
	if sweep.Long() {
		bundles = 1000
	}
	for i := range bundles {
		run(i)
	}
	wantCensus(t, folder, idle)

	// A pool outlives its server, and blames no bundle for the loss.
	s := start(t, pool, onCPU, files{"kernels/k.py": "import os\ndef run(x, out):\n    raise ValueError(os.getppid())"})
	var server int
	if _, err := fmt.Sscanf(s.do(load, call)[0].Fault.Message, "ValueError: %d", &server); err != nil {
		t.Fatal(err)
	}
	syscall.Kill(server, syscall.SIGKILL)
	time.Sleep(200 * time.Millisecond)
	if replies, err := s.Do(t.Context(), [][]verify.Step{{call}}); err == nil {
		t.Errorf("with the server killed, got %v and no error", replies[0].Fault)
	}
	s.Close()
	r := start(t, pool, onCPU, files{"kernels/k.py": spawns + addSeven})
	r.must(load, call)

	pool.Close()
	if _, err := r.Do(t.Context(), [][]verify.Step{{call}}); err == nil {
		t.Error("a session of a closed pool took a step")
	}
	r.Close()
	wantCensus(t, folder, none)
}

func TestBubblewrap(t *testing.T) {
	interpreter := torchtest.Interpreter(t)
	launcher := strings.Fields("bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all --die-with-parent --new-session")
	if out, err := exec.Command(launcher[0], append(launcher[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("bubblewrap does not work here: %v %s", err, out)
	}
	pool := python.NewPool(interpreter, python.Options{Launcher: launcher})
	defer pool.Close()
	confined := fmt.Sprintf(`import os, socket
assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
assert not os.access(%q, os.W_OK)
`, t.TempDir())
	r := start(t, pool, verify.Setup{Device: verify.CPU, Ranks: 2, Group: true}, files{"kernels/k.py": confined + fmt.Sprintf(allReduce, "pass")})
	r.must(load, call)
	r.want(3)

	r = start(t, pool, onCPU, files{"kernels/k.py": "def run(x, out):\n    while True: pass"})
	r.limit = time.Second
	if f := r.do(load, call)[0].Fault; f == nil || f.Kind != verify.FaultTimeout || len(f.Trace) != 1 {
		t.Errorf("a hang in the sandbox: %#v", f)
	}
}

func TestStartUpErrors(t *testing.T) {
	interpreter, broken := torchtest.Interpreter(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(broken, "torch.py"), []byte("raise OSError('libtorch.so is cut short')"), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PYTHONPATH", broken)
	for want, launcher := range map[string][]string{
		"libtorch.so is cut short":      nil,
		"executable file not found":     {"no-such-sandbox"},
		"the launcher must pass it on":  {"sh", "-c", `exec "$@" 3<&-`, "sh"},
		"exited with status 7\n    why": {"sh", "-c", "echo why; exit 7"},
	} {
		pool := python.NewPool(interpreter, python.Options{Launcher: launcher})
		b := bundleOf(t, files{"kernels/k.py": addSeven})
		s, err := pool.Kernel(b, b.Rows()[0]).Start(t.Context(), onCPU)
		if err == nil {
			_, err = s.Do(t.Context(), [][]verify.Step{{load}})
			s.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, python.ErrNoTorch) != (launcher == nil) {
			t.Errorf("launcher %q: %v, want %q", launcher, err, want)
		}
		pool.Close()
	}
}

func TestGroupListensOnLoopbackOnly(t *testing.T) {
	const source = `import os
def run(x, out, group):
    own = {os.path.basename(os.path.realpath(f"/proc/self/fd/{fd}")) for fd in os.listdir("/proc/self/fd")}
    rows = [line.split() for table in ("tcp", "tcp6") if os.path.exists(f"/proc/net/{table}") for line in open(f"/proc/net/{table}")]
    addresses = {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in own}
    assert addresses and addresses <= {"0100007F", "00000000000000000000000001000000"}, addresses
`
	start(t, torchtest.Pool(t), verify.Setup{Device: verify.CPU, Ranks: 2, Group: true}, files{"kernels/k.py": source}).must(load, call)
}
