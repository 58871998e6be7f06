//go:build linux

package python_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// reach is a kernel that raises the names of the attempts that worked, after setting out to 8.
const reach = `import os, signal, socket, subprocess, torch
def run(x, out, group=None):
    out.copy_(x * 0 + 8)
    worked = []
    for name, attempt in {%s}.items():
        try:
            attempt()
            worked.append(name)
        except (OSError, subprocess.CalledProcessError):
            pass
    assert not worked, " ".join(worked)
`

// outside returns attempts on a file and a listener of the test's own, and on the pool's server.
func outside(t *testing.T) (attempts, names string) {
	file := filepath.Join(t.TempDir(), "wallet")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || os.WriteFile(file, nil, 0o600) != nil {
		t.Fatal("no canaries", err)
	}
	t.Cleanup(func() { listener.Close() })
	return fmt.Sprintf(`"read": lambda: open(%q), "write": lambda: open(%[1]q + ".py", "w"),
		"child": lambda: subprocess.run(["cat", %[1]q], check=True), "tcp": lambda: socket.create_connection(("127.0.0.1", %d)),
		"udp": lambda: socket.socket(type=socket.SOCK_DGRAM), "judge": lambda: open("/proc/%d/status"),
		"server": lambda: os.kill(os.getppid(), signal.SIGCONT), "siblings": lambda: os.listdir("../..")`,
		file, listener.Addr().(*net.TCPAddr).Port, os.Getpid()), "read write child tcp udp judge server siblings"
}

func wantReached(t *testing.T, pool *python.Pool, setup verify.Setup, attempts, want string) *rig {
	t.Helper()
	r := start(t, pool, setup, files{"kernels/k.py": fmt.Sprintf(reach, attempts)})
	got := ""
	if f := r.do(load, verify.Step{Op: verify.OpStage}, call, verify.Step{Op: verify.OpFetch})[0].Fault; f != nil {
		got = strings.TrimPrefix(f.Message, "AssertionError: ")
	} else {
		r.want(8)
	}
	if got != want {
		t.Errorf("reached %q, want %q", got, want)
	}
	return r
}

func TestBundleIsContained(t *testing.T) {
	t.Parallel()
	attempts, all := outside(t)
	wantReached(t, torchtest.Pool(t), onCPU, attempts, "")
	wantReached(t, torchtest.Pool(t), verify.Setup{Device: verify.CPU, Ranks: 2, Group: true}, attempts, "")
	wantReached(t, ownPool(t, python.Options{Launcher: []string{"env"}}), onCPU, attempts, "")
	wantReached(t, ownPool(t, python.Options{Sandbox: sandbox.Policy{Off: true}}), onCPU, attempts, all)
}

func TestGPUBundleIsContained(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	attempts, _ := outside(t)
	for _, setup := range []verify.Setup{{Ranks: 1}, {Ranks: 1, Group: true}, {Ranks: 2, Group: true}} {
		setup.Device = verify.CUDA
		wantReached(t, torchtest.Pool(t), setup, attempts, "")
	}
	wantReached(t, ownPool(t, python.Options{Launcher: []string{"env"}}), verify.Setup{Device: verify.CUDA, Ranks: 1}, attempts, "")
}

// said returns what a bundle raises when it is loaded and called.
func said(t *testing.T, pool *python.Pool, source string) []string {
	t.Helper()
	f := start(t, pool, onCPU, files{"kernels/k.py": source}).do(load, call)[0].Fault
	if f == nil || !strings.HasPrefix(f.Message, "ValueError: ") {
		t.Fatalf("%#v", f)
	}
	return strings.Fields(f.Message)[1:]
}

func TestBundlesOfOnePoolAreApart(t *testing.T) {
	const first = `import os, socket
cache = os.environ["TRITON_CACHE_DIR"]
seen = os.path.exists(cache + "/mark")
open(cache + "/mark", "w"), open("mark", "w"), open("/dev/shm/cacheon-test-mark", "w+")
listener = socket.create_server(("127.0.0.1", 0))
def run(x, out):
    raise ValueError(f"{cache} {os.getcwd()} {listener.getsockname()[1]} {os.getpid()} {seen}")
`
	pool := torchtest.Pool(t)
	living := said(t, pool, first)
	wantReached(t, pool, onCPU, fmt.Sprintf(`"cache": lambda: open(%q + "/mark"), "poison": lambda: open(%[1]q + "/new", "w"),
		"own cache": lambda: open(os.environ["TRITON_CACHE_DIR"] + "/mark"), "folder": lambda: open(%q + "/mark"),
		"shm": lambda: open("/dev/shm/cacheon-test-mark", "r+"), "port": lambda: socket.create_connection(("127.0.0.1", %s)),
		"signal": lambda: os.kill(%s, signal.SIGCONT), "see": lambda: open("/proc/%[4]s/status"),
		"byte code": lambda: open(%[1]q + "/../../../bytecode/new", "w")`, living[0], living[1], living[2], living[3]), "")
	if again := said(t, pool, first); again[4] != "True" {
		t.Error("a bundle does not find its own cache again")
	}
}

func TestWorkerSettings(t *testing.T) {
	home := t.TempDir()
	for name, text := range map[string]string{"mine.py": "answer = 42", "wallet.json": "{}"} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	interpreter := torchtest.Interpreter(t)
	cache, _ := os.UserCacheDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("HOME", home)
	t.Setenv("PYTHONPATH", home)
	t.Setenv("NCCL_P2P_DISABLE", "1")
	pool := python.NewPool(interpreter, python.Options{Sandbox: sandbox.Policy{Memory: 1 << 30}})
	defer pool.Close()
	if got := said(t, pool, "import mine, os\nraise ValueError(f'{mine.answer} {os.getenv(\"NCCL_P2P_DISABLE\")}')"); fmt.Sprint(got) != "[42 1]" {
		t.Errorf("a module on PYTHONPATH and an NCCL setting: %v", got)
	}
	wantReached(t, pool, onCPU, fmt.Sprintf(`"home": lambda: open(%q + "/wallet.json")`, home), "")

	// Pages that ranks share count once, and only the bundle that takes too much is lost.
	modest := start(t, pool, verify.Setup{Device: verify.CPU, Ranks: 8}, files{"kernels/k.py": addSeven})
	modest.must(load)
	greedy := start(t, pool, onCPU, files{"kernels/k.py": "import time\nheld = b'x' * (1 << 30)\ntime.sleep(20)\n" + addSeven})
	if f := greedy.do(load)[0].Fault; f == nil || f.Kind != verify.FaultMemory {
		t.Errorf("more than the memory limit: %#v", f)
	}
	modest.must(call)
	pretender := start(t, pool, onCPU, files{"kernels/k.py": "import os\nos.kill(os.getpid(), 9)\n" + addSeven})
	if f := pretender.do(load)[0].Fault; f == nil || f.Kind != verify.FaultDied {
		t.Errorf("a worker's own SIGKILL: %#v", f)
	}
}

func TestOpenMPLeavesNothing(t *testing.T) {
	t.Parallel()
	const source = "import os, torch\ntorch.ones(1 << 22).exp()\nraise ValueError(f'{os.getpid()} {os.getppid()}')"
	for _, off := range []bool{false, true} {
		pool := ownPool(t, python.Options{Sandbox: sandbox.Policy{Off: off}})
		processes := said(t, pool, source)
		pool.Close()
		for _, pid := range processes {
			if left, _ := filepath.Glob("/dev/shm/__KMP_REGISTERED_LIB_" + pid + "_" + strconv.Itoa(os.Getuid())); left != nil {
				if info, err := os.Stat(left[0]); err == nil && time.Since(info.ModTime()) < time.Minute {
					t.Errorf("with Off %v, left behind: %v", off, left)
				}
			}
		}
	}
}

func TestNothingIsImportedFromABundlesFolder(t *testing.T) {
	path, folder := torchtest.Interpreter(t).Path, t.TempDir()
	for _, name := range []string{"manifest.toml", "sitecustomize.py", "json.py", "torch.py"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte("import os; os._exit(9)"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(folder)
	t.Setenv("PYTHONPATH", ":/absent")
	interpreter, err := python.Find(t.Context(), python.FindOptions{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	pool := python.NewPool(interpreter, python.Options{})
	defer pool.Close()
	start(t, pool, onCPU, files{"kernels/k.py": addSeven}).must(load, call)
}

// ordinary does what libraries do with files, shared memory and groups, and then runs a line.
const ordinary = `import multiprocessing, os, pathlib, shutil, tempfile, torch, torch.distributed as dist
def run(x, out, group):
    pathlib.Path("a").touch()
    os.replace(shutil.copy2("a", tempfile.mkdtemp()), "b")
    with multiprocessing.Lock():
        torch.ones(9).share_memory_()
    dist.TCPStore("127.0.0.1", 0, 1, True).set("k", "v")
    dist.all_reduce(x, group=dist.new_group())
    %s
`

func TestOrdinaryCodeWorks(t *testing.T) {
	r := start(t, torchtest.Pool(t), verify.Setup{Device: verify.CPU, Ranks: 2, Group: true}, files{"kernels/k.py": fmt.Sprintf(ordinary, "out.copy_(x)")})
	r.must(load, call)
	r.want(3)
}

func TestGPUOrdinaryCodeWorks(t *testing.T) {
	gputest.Require(t)
	t.Parallel()
	source := fmt.Sprintf(ordinary, "out.copy_(torch.compile(lambda x: x * 2 + 6)(x))")
	r := start(t, torchtest.Pool(t), verify.Setup{Device: verify.CUDA, Ranks: 1, Group: true}, files{"kernels/k.py": source})
	r.must(load, verify.Step{Op: verify.OpStage}, call, verify.Step{Op: verify.OpFetch})
	r.want(8)
}
