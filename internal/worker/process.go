package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// KeepOutput is how many bytes of a child's output a fault shows.
const KeepOutput = 2 << 10

// A Command says how to start a child.
type Command struct {
	// Args is the program and its arguments.
	Args []string
	// Env holds NAME=value pairs that join the scrubbed environment.
	Env []string
	// Pass names further variables to take over from this process, if set. A name
	// that ends in * stands for all that begin so.
	Pass []string
	// Launcher is put before Args, with {dir} replaced by the private folder.
	// It must leave descriptor 3 open.
	Launcher []string
	// Sandbox contains the child, which must narrow itself before it runs a
	// stranger's code. The toolchain that its environment names is added.
	Sandbox sandbox.Policy
}

// A Process is a running child. It ends, and its folder goes, on Close or when
// this process dies.
type Process struct {
	Conn   *Conn
	Output *Output

	dir     string
	group   *group
	closing sync.Once
	// overLimit counts the sandbox's kills for memory.
	overLimit atomic.Int64
	status    func() error
}

// Start starts a child in a new private folder, which is also its HOME and TMPDIR.
func Start(c Command) (_ *Process, err error) {
	if len(c.Args) == 0 {
		return nil, errors.New("worker: no program")
	}
	conn, far, err := Socket()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	output, sink, err := NewOutput(KeepOutput)
	if err != nil {
		conn.Close()
		return nil, err
	}
	defer sink.Close()
	p := &Process{Conn: conn, Output: output}
	defer func() {
		if err != nil {
			conn.Close()
			output.Close()
			removeAll(p.dir)
		}
	}()
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp(temp, "cacheon-"); err != nil {
		return nil, err
	}
	var args []string
	for _, arg := range c.Launcher {
		args = append(args, strings.ReplaceAll(arg, "{dir}", p.dir))
	}
	args = append(args, c.Args...)
	cmd := exec.Command(args[0], args[1:]...)
	if cmd.Err == nil {
		if cmd.Path, err = filepath.Abs(cmd.Path); err != nil {
			return nil, err
		}
	}
	cmd.Dir, cmd.Env = p.dir, environment(c, p.dir)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = sink, sink, []*os.File{far}
	c.Sandbox.Software = slices.Concat(c.Sandbox.Software, toolchain(cmd.Env))
	notify := c.Sandbox.OverLimit
	c.Sandbox.OverLimit = func() {
		if p.overLimit.Add(1); notify != nil {
			notify()
		}
	}
	ending := p.Ending()
	p.status = sync.OnceValue(func() error {
		if <-p.group.exited; p.group.state == nil {
			return errors.New("was lost")
		}
		return ending(exitCode(p.group.state))
	})
	start := c.Sandbox.Start
	if len(c.Launcher) > 0 {
		start = c.Sandbox.Launch
	}
	if p.group, err = startGroup(cmd, p.dir, start); err != nil {
		return nil, fmt.Errorf("starting a worker: %w", err)
	}
	return p, nil
}

// environment holds what finds programs, libraries and GPUs, and nothing that could be a secret.
func environment(c Command, dir string) []string {
	env := []string{"HOME=" + dir, "TMPDIR=" + dir, "LANG=C.UTF-8", "TZ=UTC"}
	needed := []string{"PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH"}
	for _, pair := range os.Environ() {
		if slices.ContainsFunc(slices.Concat(needed, c.Pass), func(name string) bool {
			return strings.HasPrefix(pair, strings.TrimSuffix(name+"=", "*="))
		}) {
			env = append(env, pair)
		}
	}
	return append(env, c.Env...)
}

// Exited is closed once the child has exited.
func (p *Process) Exited() <-chan struct{} { return p.group.exited }

// Status waits for the child to exit, and says how it did.
func (p *Process) Status() error { return p.status() }

// Close kills the child's process group, waits for it, and removes its folder.
func (p *Process) Close() {
	p.closing.Do(func() {
		p.Conn.Close()
		p.group.kill()
		// A launcher may have moved its children out of the group. The pipe closes once they have gone too.
		select {
		case <-p.Output.done:
		case <-time.After(2 * time.Second):
		}
		p.Output.Close()
		removeAll(p.dir)
		p.group.release()
	})
}

// removeAll also removes folders whose permissions were taken away.
func removeAll(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.IsDir() {
			os.Chmod(path, 0o700)
		}
		return nil
	})
	os.RemoveAll(dir)
}
