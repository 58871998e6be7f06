package worker

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

// A group is a process group, with a janitor that ends it if this process dies.
type group struct {
	pid      int
	exited   chan struct{}
	state    *os.ProcessState // set before exited is closed
	err      error            // likewise
	janitor  *exec.Cmd
	lifeline *os.File
}

// janitorScript waits on a pipe that only this process can write. If the pipe
// ends with no second line, this process was killed. SIGTERM comes first so
// that a child can end the groups that it started.
const janitorScript = `trap '' HUP INT TERM
if read -r group; then
	read -r released && exit
	kill -s TERM -- "-$group"
	for i in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" || break; sleep 0.1; done
	kill -s KILL -- "-$group"
fi
[ -z "$1" ] || rm -rf -- "$1" || { chmod -R u+rwx "$1"; rm -rf -- "$1"; }`

func startGroup(cmd *exec.Cmd, dir string, start func(*exec.Cmd) (release func(), err error)) (*group, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	g := &group{exited: make(chan struct{}), lifeline: w, janitor: exec.Command("/bin/sh", "-c", janitorScript, "cacheon-janitor", dir)}
	g.janitor.Stdin, g.janitor.Dir, g.janitor.Env = r, "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	g.janitor.SysProcAttr, cmd.SysProcAttr = ownGroup(), ownGroup()
	if err := g.janitor.Start(); err != nil {
		w.Close()
		return nil, err
	}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, not the
		// process, so that thread is kept until the child has exited.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		release, err := start(cmd)
		started <- err
		if err != nil {
			return
		}
		g.err = cmd.Wait()
		killGroup(cmd.Process.Pid)
		release()
		g.state = cmd.ProcessState
		close(g.exited)
	}()
	if err := <-started; err != nil {
		w.Close()
		g.janitor.Wait()
		return nil, err
	}
	g.pid = cmd.Process.Pid
	fmt.Fprintln(w, g.pid)
	return g, nil
}

func (g *group) kill() {
	select {
	case <-g.exited:
	default:
		killGroup(g.pid)
		<-g.exited
	}
}

func (g *group) release() {
	fmt.Fprintln(g.lifeline)
	g.lifeline.Close()
	g.janitor.Wait()
}
