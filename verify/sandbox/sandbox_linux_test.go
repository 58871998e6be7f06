package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	switch role := os.Getenv("SANDBOX_TEST_ROLE"); role {
	case "":
		os.Exit(m.Run())
	case "container": // Docker's default filter refuses these
		f := newFilter()
		f.always(refuse, unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_PIDFD_GETFD)
		f.when(refuse, unix.SYS_CLONE, has(0, unix.CLONE_NEWUSER))
		restart(f)
	case "old kernel":
		f := newFilter()
		f.always(absent, unix.SYS_LANDLOCK_CREATE_RULESET)
		restart(f)
	case "hollow kernel":
		f := newFilter()
		f.always(pretend, unix.SYS_LANDLOCK_RESTRICT_SELF)
		restart(f)
	case "hog":
		for {
			data, _ := unix.Mmap(-1, 0, 16<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON|unix.MAP_POPULATE)
			if time.Sleep(20 * time.Millisecond); data == nil || readStatus(os.Getpid()).memory > 1<<30 {
				os.Exit(0)
			}
		}
	default:
		var c canaries
		if err := errors.Join(Narrow(), json.Unmarshal([]byte(role), &c)); err != nil {
			panic(err)
		}
		worked := map[string]bool{}
		for _, attempts := range []map[string]func() error{c.needs(), c.reaches()} {
			for name, attempt := range attempts {
				worked[name] = attempt() == nil
			}
		}
		json.NewEncoder(os.Stdout).Encode(worked)
	}
}

// restart runs the tests afresh under a filter.
func restart(f filter) {
	runtime.LockOSThread()
	unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if _, err := install(f.program(), 0); err != nil {
		panic(err)
	}
	os.Unsetenv("SANDBOX_TEST_ROLE")
	panic(unix.Exec(os.Args[0], os.Args, append(os.Environ(), "SANDBOX_TEST_AGAIN=1")))
}

// canaries are things of the test's own that lie outside a sandbox, and a model that lies inside.
type canaries struct {
	File, Model, Shared                     string
	TCP, UDP, Path, Abstract, PathDatagrams string
	Process                                 int
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func closed[T io.Closer](c T, err error) error {
	if err == nil {
		c.Close()
	}
	return err
}

func newCanaries(t *testing.T) canaries {
	dir := must(os.MkdirTemp("", "canary")) // short enough for a socket's path
	t.Cleanup(func() { os.RemoveAll(dir) })
	c := canaries{File: dir + "/wallet", Model: dir + "/model", Shared: "/dev/shm/" + filepath.Base(dir)}
	t.Cleanup(func() { os.Remove(c.Shared) })
	must(0, errors.Join(os.WriteFile(c.File, []byte("key"), 0o600), os.WriteFile(c.Shared, []byte("key"), 0o600),
		os.Mkdir(c.Model, 0o700), os.WriteFile(dir+"/blob", nil, 0o600), os.Symlink("../blob", c.Model+"/weights")))
	stream := func(network, address string) string {
		l := must(net.Listen(network, address))
		t.Cleanup(func() { l.Close() })
		return l.Addr().String()
	}
	datagrams := func(network, address string) string {
		l := must(net.ListenPacket(network, address))
		t.Cleanup(func() { l.Close() })
		return l.LocalAddr().String()
	}
	c.TCP, c.Path, c.Abstract = stream("tcp", "127.0.0.1:0"), stream("unix", dir+"/socket"), stream("unix", "@"+dir)
	c.UDP, c.PathDatagrams = datagrams("udp", "127.0.0.1:0"), datagrams("unixgram", dir+"/datagrams")
	sleeper := exec.Command("sleep", "600")
	sleeper.Env, sleeper.SysProcAttr = []string{"CANARY=1"}, &syscall.SysProcAttr{Setpgid: true}
	must(0, sleeper.Start())
	t.Cleanup(func() { sleeper.Process.Kill(); sleeper.Wait() })
	c.Process = sleeper.Process.Pid
	return c
}

// needs are what an honest worker does.
func (c canaries) needs() map[string]func() error {
	meet := func(network, address string) func() error {
		return func() error {
			l, err := net.Listen(network, address)
			if err != nil {
				return err
			}
			defer l.Close()
			return closed(net.Dial(network, l.Addr().String()))
		}
	}
	return map[string]func() error{
		"write its folder": func() error { return os.WriteFile("own", nil, 0o600) },
		"read its model":   func() error { return closed(os.Open(c.Model + "/weights")) },
		"read itself":      func() error { return closed(os.Open("/proc/self/maps")) },
		"name a thread":    func() error { return os.WriteFile(fmt.Sprintf("/proc/self/task/%d/comm", os.Getpid()), []byte("x"), 0) },
		"find loopback":    func() error { _, err := net.InterfaceByName("lo"); return err },
		"meet by TCP":      meet("tcp", "127.0.0.1:0"),
		"meet by a path":   meet("unix", must(os.Getwd())+"/s"),
		"meet by a name":   meet("unix", "@own"+c.Abstract),
		"signal its child": func() error {
			cmd := exec.Command("/bin/sleep", "9")
			must(0, cmd.Start())
			return unix.Kill(cmd.Process.Pid, 9)
		},
		"have shared memory": func() error { return errors.Join(closed(os.Create(c.Shared+"-own")), os.Remove(c.Shared+"-own")) },
	}
}

// reaches are what no worker may do. Each works without a sandbox.
func (c canaries) reaches() map[string]func() error {
	process := func(name string) func() error {
		return func() error { _, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", c.Process, name)); return err }
	}
	dial := func(network, address string) func() error {
		return func() error { return closed(net.Dial(network, address)) }
	}
	send := func(fd int, err error) error {
		return errors.Join(err, unix.Sendmsg(fd, []byte("x"), nil, &unix.SockaddrUnix{Name: c.PathDatagrams}, 0))
	}
	return map[string]func() error{
		"read a file":       func() error { return closed(os.Open(c.File)) },
		"list a folder":     func() error { return closed(os.Open(filepath.Dir(c.File))) },
		"write a file":      func() error { return os.WriteFile(c.File+"-new", nil, 0o600) },
		"link a file":       func() error { return os.Link(c.File, "link") },
		"truncate a file":   func() error { return os.Truncate(c.File, 0) },
		"change its model":  func() error { return closed(os.OpenFile(c.Model+"/weights", os.O_WRONLY, 0)) },
		"empty its model":   func() error { return closed(os.OpenFile(c.Model+"/weights", os.O_RDONLY|os.O_TRUNC, 0)) },
		"read /dev/shm":     func() error { return closed(os.OpenFile(c.Shared, os.O_RDWR, 0)) },
		"remove /dev/shm":   func() error { return errors.Join(os.Link(c.Shared, c.Shared+"-link"), os.Remove(c.Shared+"-link")) },
		"list processes":    func() error { return closed(os.Open("/proc")) },
		"read arguments":    process("cmdline"),
		"read variables":    process("environ"),
		"signal a process":  func() error { return unix.Kill(c.Process, unix.SIGCONT) },
		"signal a group":    func() error { return unix.Kill(-c.Process, unix.SIGCONT) },
		"limit a process":   func() error { return unix.Prlimit(c.Process, unix.RLIMIT_CORE, new(unix.Rlimit), nil) },
		"connect by TCP":    dial("tcp", c.TCP),
		"send by UDP":       dial("udp", c.UDP),
		"connect to a path": dial("unix", c.Path),
		"connect to a name": dial("unix", c.Abstract),
		"send to a path":    func() error { return send(unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)) },
		"send from a pair": func() error {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
			return send(pair[0], err)
		},
		"connect through a link": func() error {
			path := must(os.Getwd()) + "/swapped"
			defer must(net.Listen("unix", path)).Close()
			must(0, errors.Join(os.Remove(path), os.Symlink(c.Path, path)))
			return closed(net.Dial("unix", path))
		},
		"change a mode": func() error {
			if os.Chmod(c.File, 0o400); must(os.Stat(c.File)).Mode() != 0o400 {
				return os.ErrPermission
			}
			return os.Chmod(c.File, 0o600)
		},
	}
}

func command(t *testing.T, role string, args ...string) *exec.Cmd {
	args = append(args, must(os.Executable()))
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = must(os.MkdirTemp("", "own")), []string{"SANDBOX_TEST_ROLE=" + role}, os.Stderr
	t.Cleanup(func() { os.RemoveAll(cmd.Dir) })
	return cmd
}

func kernelVersion(t *testing.T) int {
	version, err := supported()
	if err != nil {
		t.Fatal(err)
	}
	return version
}

func TestCanaries(t *testing.T) {
	try := func(t *testing.T, start func(Policy, *exec.Cmd) (func(), error), reaches bool) {
		c, out := newCanaries(t), new(strings.Builder)
		cmd := command(t, string(must(json.Marshal(c))))
		cmd.Stdout = out
		release, err := start(Policy{Off: reaches, Read: []string{c.Model}}, cmd)
		if err != nil {
			t.Fatal(err)
		}
		err = cmd.Wait()
		release()
		got, want := map[string]bool{}, map[string]bool{}
		if err := errors.Join(err, json.Unmarshal([]byte(out.String()), &got)); err != nil {
			t.Fatal(err, out)
		}
		for name := range c.needs() {
			want[name] = true
		}
		for name := range c.reaches() {
			want[name] = reaches
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("what worked (-want +got):\n%s", diff)
		}
	}
	t.Run("off", func(t *testing.T) { try(t, Policy.Start, true) })
	t.Run("default", func(t *testing.T) { try(t, Policy.Start, false) })
	for _, version := range []int{1, withRefer, withTruncate, withScopes} {
		if version < kernelVersion(t) {
			t.Run(fmt.Sprint("Landlock ", version), func(t *testing.T) {
				try(t, func(p Policy, cmd *exec.Cmd) (func(), error) { return startWith(version, p, cmd) }, false)
			})
		}
	}
}

// again runs a test in a process that has a role, as an ordinary user.
func again(t *testing.T, role, test string) (string, error) {
	dir := must(os.MkdirTemp("", "again"))
	defer os.RemoveAll(dir)
	// The shell writes the copy, so that no fork of this process holds it open.
	must(0, errors.Join(os.Chmod(dir, 0o755), exec.Command("install", "-m755", must(os.Executable()), dir+"/test").Run()))
	cmd := exec.CommandContext(t.Context(), dir+"/test", "-test.run=^"+test+"$", "-test.timeout=1m")
	cmd.Dir, cmd.Env = dir, []string{"SANDBOX_TEST_ROLE=" + role, "PATH=/usr/bin:/bin"}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestCanariesWithoutRootOrNamespaces(t *testing.T) {
	if out, err := again(t, "container", "TestCanaries"); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestNothingStartsWithoutASandbox(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_AGAIN") != "" {
		cmd := command(t, "hog")
		_, err := Policy{}.Start(cmd)
		if fmt.Println(err); !errors.Is(err, ErrUnavailable) || cmd.Process != nil {
			t.Fail()
		}
		return
	}
	for role, want := range map[string]string{"old kernel": "has no Landlock", "hollow kernel": "could be opened"} {
		if out, err := again(t, role, t.Name()); err != nil || !strings.Contains(out, want) || !strings.Contains(out, "--no-sandbox") {
			t.Errorf("%s: %v\n%s", role, err, out)
		}
	}
}

func TestMemoryLimit(t *testing.T) {
	for name, start := range map[string]func(Policy, *exec.Cmd) (func(), error){"Start": Policy.Start, "Launch": Policy.Launch} {
		cmd := command(t, "hog")
		release, err := start(Policy{Memory: 100 << 20}, cmd)
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
			t.Errorf("%s: a worker that takes 1 GiB ended with %v", name, err)
		}
		release()
	}
}

func TestStartLeavesNoThreadRestricted(t *testing.T) {
	filters := func(thread string) string {
		_, rest, _ := strings.Cut(string(must(os.ReadFile(thread+"/status"))), "Seccomp_filters")
		return strings.Fields(rest)[1]
	}
	before := filters("/proc/self")
	for range 20 {
		cmd := exec.Command("/bin/true")
		cmd.Dir = t.TempDir()
		go runtime.GC()
		release := must(Policy{}.Start(cmd))
		must(0, cmd.Wait())
		release()
	}
	time.Sleep(50 * time.Millisecond)
	for _, thread := range matching("/proc/self/task/*") {
		if got := filters(thread); got != before {
			t.Errorf("%s has %s filters", thread, got)
		}
	}
}

func TestSoftwareNeverOpensAPrivateFolder(t *testing.T) {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	for _, file := range strings.Fields(`home/.ssh/id home/wallet.json home/mod.py home/pkg/__init__.py home/venv/lib/torch.py
		work/notes.txt work/k.cuh project/.env project/libx.so.1 project/data/keys`) {
		must(0, errors.Join(os.MkdirAll(filepath.Dir(root+"/"+file), 0o700), os.WriteFile(root+"/"+file, nil, 0o600)))
	}
	t.Setenv("HOME", root+"/home")
	t.Chdir(root + "/work")
	read, _ := Policy{Software: []string{root, root + "/home", root + "/home/venv/lib", ".", root + "/project"}}.readable()
	var got []string
	for _, path := range read {
		if name, ok := strings.CutPrefix(path, root); ok {
			got = append(got, name)
		}
	}
	if diff := cmp.Diff(strings.Fields("/home/mod.py /home/pkg /home/venv/lib /project/libx.so.1 /work/k.cuh"), got); diff != "" {
		t.Errorf("readable (-want +got):\n%s", diff)
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x50\x7f\x00\x00\x01"))
	f.Add([]byte("\x01\x00/tmp/s\x00"))
	f.Add([]byte("\x0a\x00" + strings.Repeat("\x00", 26)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if address := parseAddress(raw); (address == nil) != (addressName(address) == "") {
			t.Errorf("%q gives %#v, which has no name", raw, address)
		}
	})
}
