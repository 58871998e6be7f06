package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// A plan tells a worker how to narrow itself. It adds its own folders to the rules.
type plan struct {
	ruleset
	Filter []byte `json:"filter"`
	// GroupFilter is set under a launcher, and replaces Filter for a rank of a group.
	GroupFilter []byte `json:"group_filter,omitempty"`
	Memory      int64  `json:"memory"`
}

// newPlan also returns the folders that the worker may list until it narrows itself.
func (p Policy) newPlan(version int) (_ plan, list []string) {
	narrowed := plan{ruleset: newRuleset(version), Filter: narrowedFilter(), Memory: p.MemoryLimit()}
	read, list := p.readable()
	narrowed.grant(mayRead, read...)
	narrowed.grant(mayRead, matching(machineFacts)...)
	narrowed.grant(mayUse, devices()...)
	return narrowed, list
}

func (p plan) giveTo(cmd *exec.Cmd) {
	text, _ := json.Marshal(p)
	cmd.Env = append(cmd.Environ(), planVariable+"="+string(text))
}

func supported() (version int, err error) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return 0, fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
	return landlockVersion()
}

func start(p Policy, cmd *exec.Cmd) (func(), error) {
	version, err := supported()
	if err != nil {
		return nil, unavailable(err)
	}
	return startWith(version, p, cmd)
}

// startWith restricts a thread, starts cmd from it and lets the thread end. So
// the program needs no second copy of itself to do the restricting.
func startWith(version int, p Policy, cmd *exec.Cmd) (func(), error) {
	narrowed, list := p.newPlan(version)
	narrowed.giveTo(cmd)
	whole := narrowed.ruleset
	whole.Rules = maps.Clone(whole.Rules)
	whole.grant(mayList, list...)
	whole.grant(mayRead, cmd.Path)
	whole.grant(whole.Handled, resolved(append([]string{cmd.Dir}, p.Write...))...)
	whole.grant(mayUse, "/proc") // the worker's own entry does not exist yet, so it cannot be named
	if version >= withScopes {
		whole.Scoped |= unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	canary, err := newCanary()
	if err != nil {
		return nil, err
	}
	defer os.Remove(canary)

	var s *supervisor
	onDoomedThread(func() {
		if s, err = restrict(version, whole); err == nil {
			err = tryCanary(canary)
		}
		if err != nil {
			err = unavailable(err)
			return
		}
		err = cmd.Start()
	})
	if err != nil {
		if s != nil {
			s.close()
		}
		return nil, err
	}
	stop := p.limitMemory(cmd.Process.Pid, s.sharedMemory)
	return func() { stop(); s.close() }, nil
}

func launch(p Policy, cmd *exec.Cmd) (func(), error) {
	if version, err := supported(); err == nil {
		narrowed, _ := p.newPlan(version)
		narrowed.Filter, narrowed.GroupFilter = launchedFilter(version, false), launchedFilter(version, true)
		narrowed.giveTo(cmd)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return p.limitMemory(cmd.Process.Pid, func() int64 { return 0 }), nil
}

// onDoomedThread runs f on a thread that runs nothing afterwards.
func onDoomedThread(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			f()
			return
		}
		// The main thread must not be restricted: it never ends, and its rights stand for the whole process.
		defer runtime.UnlockOSThread()
		onDoomedThread(f)
	}()
	<-done
}

// restrict contains the calling thread.
func restrict(version int, rules ruleset) (*supervisor, error) {
	if err := dropPrivileges(); err != nil {
		return nil, err
	}
	if err := rules.enforce(false); err != nil {
		return nil, err
	}
	// A signal would make a call that the supervisor has already carried out start again.
	// Linux shields such calls from 5.19 on, and refuses the flag before that.
	const listen, shield = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, err := install(supervisedFilter(version), listen|shield)
	if errors.Is(err, unix.EINVAL) {
		listener, err = install(supervisedFilter(version), listen)
	}
	if err != nil {
		return nil, err
	}
	return supervise(listener), nil
}

// tryCanary checks that the calling thread is refused the things that a worker must not do.
func tryCanary(file string) error {
	for _, mode := range []int{unix.O_RDONLY, unix.O_WRONLY} {
		if fd, err := unix.Open(file, mode|unix.O_CLOEXEC, 0); err == nil {
			unix.Close(fd)
			return errors.New("a file outside the sandbox could be opened")
		}
	}
	// The runtime must know that this call waits, or a collection would stop the supervisor for ever.
	if fd, _, errno := unix.Syscall(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); errno == 0 {
		unix.Close(int(fd))
		return errors.New("the network could be reached from the sandbox")
	}
	return nil
}

// Narrow leaves a worker that is written in Go only its working folder to write,
// and only itself to see. It does so by starting the program afresh, so it must
// come first. It returns at once if that has been done, or if there is no sandbox.
func Narrow() error {
	text, ok := os.LookupEnv(planVariable)
	if !ok {
		return nil
	}
	var p plan
	if err := json.Unmarshal([]byte(text), &p); err != nil || len(p.Filter) == 0 || p.Rules == nil {
		return fmt.Errorf("sandbox: %s holds no plan", planVariable)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	os.Unsetenv(planVariable)
	p.grant(p.Handled, ".")
	p.grant(mayRead, self)
	p.grant(mayUse, "/proc/self") // CUDA names its threads there
	runtime.LockOSThread()
	if err = dropPrivileges(); err == nil {
		err = p.enforce(true)
	}
	if err == nil {
		_, err = install(p.Filter, 0)
	}
	if err != nil {
		return unavailable(err)
	}
	return os.NewSyscallError("exec", unix.Exec(self, os.Args, os.Environ()))
}
