// Package sandbox contains the processes that run a stranger's code.
//
// Every worker is contained by default, so most programs meet this package only
// as a field of the options in runner, python and native:
//
//	runner.New(runner.Options{Sandbox: sandbox.Policy{Memory: 8 << 30}})
//
// A contained process reads the system's programs and libraries and what its
// [Policy] names. It writes its own folder, connects only to its own ranks, cannot
// read or signal other processes, and has a memory limit.
//
// On Linux this takes Landlock and seccomp, and neither root, namespaces nor
// another program. On macOS it takes the system's sandbox-exec.
//
// Containment has two steps. [Policy.Start] starts a worker that is contained
// with all that it will ever start. Then, before a stranger's code runs, the
// worker or each of its forks gives up the rest with [Narrow]: the sight of other
// processes, and the folders of the other forks.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrUnavailable means that this system cannot contain a process. It is never a bundle's fault.
var ErrUnavailable = errors.New("no sandbox is available")

func unavailable(cause error) error {
	return fmt.Errorf("%w: %v; to run code that you trust without one, pass --no-sandbox", ErrUnavailable, cause)
}

// A Policy says what a worker may use beside its own folder, the system's
// software and the GPUs. The zero value allows nothing more.
type Policy struct {
	// Off runs the worker with all the rights of its user.
	Off bool
	// Read names files and folders that the worker may read, such as a model. A
	// symbolic link in such a folder makes the file that it leads to readable too.
	Read []string
	// Software names installed programs and folders of libraries. Unlike Read, it
	// never opens the home, working or temporary folder as a whole, nor one that holds
	// .git or .env: of those, only libraries, modules and headers become readable.
	Software []string
	// Write names folders that the worker may change. A fork keeps only those that it asks for.
	Write []string
	// Memory is how many bytes the worker and its children may hold together.
	// Zero means three quarters of the machine's, or of its container's.
	Memory int64
	// OverLimit, if set, is called from another goroutine just before a process is killed for holding more.
	OverLimit func()
	// Forks says that a stranger's code runs only in forks of the worker, each of
	// which narrows itself. Sandboxes do not nest on macOS, so there only the forks are contained.
	Forks bool
}

// MemoryLimit returns Memory or, if that is zero, its default.
func (p Policy) MemoryLimit() int64 {
	if p.Memory > 0 {
		return p.Memory
	}
	return machineMemory() / 4 * 3
}

// planVariable holds, in a worker's environment, what it needs to narrow itself.
const planVariable = "CACHEON_SANDBOX"

// Start starts cmd contained, with cmd.Dir as its own folder. It first tries the
// sandbox on a canary, and if that fails the error matches [ErrUnavailable]. The
// caller waits for cmd, and then calls release.
func (p Policy) Start(cmd *exec.Cmd) (release func(), err error) {
	return p.begin(cmd, start)
}

// Launch is [Policy.Start] for a command that begins with a launcher, which is
// the user's own sandbox or wrapper. The launcher runs with its user's rights,
// and containment begins where the worker narrows itself. On a system that has
// no sandbox, the launcher is trusted to be one.
func (p Policy) Launch(cmd *exec.Cmd) (release func(), err error) {
	return p.begin(cmd, launch)
}

func (p Policy) begin(cmd *exec.Cmd, how func(Policy, *exec.Cmd) (func(), error)) (func(), error) {
	switch {
	case cmd == nil || !filepath.IsAbs(cmd.Dir):
		return nil, errors.New("sandbox: the command needs a folder of its own")
	case p.Memory < 0:
		return nil, fmt.Errorf("sandbox: a memory limit of %d bytes", p.Memory)
	case p.Off || cmd.Err != nil:
		return func() {}, cmd.Start()
	}
	if p.OverLimit == nil {
		p.OverLimit = func() {}
	}
	return how(p, cmd)
}

// newCanary returns a file that no policy names. The caller removes it.
func newCanary() (string, error) {
	f, err := os.CreateTemp("", "cacheon-canary-")
	if err != nil {
		return "", err
	}
	return f.Name(), f.Close()
}
