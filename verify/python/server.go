package python

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// exitLimit bounds the wait for killed processes, which a GPU driver can hold up.
const exitLimit = 10 * time.Second

// A server is the host's end of the process that forks workers.
type server struct {
	process *worker.Process
	ready   chan struct{} // closed when Torch is imported
	dead    chan struct{} // closed after err is set
	err     error

	mu    sync.Mutex
	last  int // the latest id of a session or a fork
	forks map[int]*fork
}

type fork struct {
	exited chan struct{}
	status string
}

// An order tells the server to fork, kill or trace the worker of an id.
type order struct {
	Op      string `json:"op"`
	ID      int    `json:"id"`
	Session int    `json:"session"`
	Triton  bool   `json:"triton,omitempty"` // import it before the fork
	Warm    string `json:"warm,omitempty"`   // what the program is to prepare before the fork

	// A fork's sandbox leaves it its bundle's Cache, and the way to its Group's other ranks.
	Cache string `json:"cache"`
	Group bool   `json:"group"`
	GPUs  int    `json:"gpus"`
}

func newServer(process *worker.Process, path string) *server {
	s := &server{process: process, ready: make(chan struct{}), dead: make(chan struct{}), forks: map[int]*fork{}}
	go func() {
		s.err = s.listen(path)
		close(s.dead)
		s.mu.Lock()
		defer s.mu.Unlock()
		for id := range s.forks {
			s.exit(id, "was lost with its pool")
		}
	}()
	return s
}

func (s *server) listen(path string) error {
	for ready := false; ; {
		var news struct {
			Ready          bool
			Error          string
			Exited, Status int
		}
		switch err := s.process.Conn.Receive(&news); {
		case err != nil:
			status := "stopped answering"
			select {
			case <-s.process.Exited():
				status = s.process.Status()
			case <-time.After(time.Second):
			}
			return fmt.Errorf("the Python worker %s%s", status, worker.Printed(s.process.Output))
		case news.Error != "":
			return fmt.Errorf("%w: %s cannot start the worker: %s", ErrNoTorch, path, problem.Escape(news.Error))
		case news.Ready && !ready:
			ready = true
			close(s.ready)
		default:
			s.mu.Lock()
			s.exit(news.Exited, worker.DescribeExit(news.Status))
			s.mu.Unlock()
		}
	}
}

// exit records the end of a fork. The caller holds mu.
func (s *server) exit(id int, status string) {
	if f := s.forks[id]; f != nil {
		delete(s.forks, id)
		f.status = status
		close(f.exited)
	}
}

// failure returns why the server died, or nil if it lives.
func (s *server) failure() error {
	select {
	case <-s.dead:
		return s.err
	default:
		return nil
	}
}

func (s *server) close() {
	s.mu.Lock()
	busy := len(s.forks) > 0
	s.mu.Unlock()
	if busy { // only the server can end its forks' groups, which it does when we hang up
		s.process.Conn.Close()
		select {
		case <-s.process.Exited():
		case <-time.After(exitLimit):
		}
	}
	s.process.Close()
	<-s.dead
}

// spawn waits for Torch, and forks a session's ranks, each by a copy of o.
func (s *server) spawn(ctx context.Context, ranks int, o order, tree *manifest.Tree) ([]*worker.Child, error) {
	select {
	case <-s.ready:
	case <-s.dead:
		return nil, s.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	s.mu.Lock()
	session := s.last + 1
	s.last += ranks
	s.mu.Unlock()
	var children []*worker.Child
	for r := range ranks {
		o.Op, o.ID, o.Session = "fork", session+r, session
		child, err := s.fork(o, tree)
		if err != nil {
			for _, child := range children {
				child.Stop()
			}
			return nil, err
		}
		children = append(children, child)
	}
	return children, nil
}

func (s *server) fork(o order, tree *manifest.Tree) (_ *worker.Child, err error) {
	var ours []func()
	release := func() {
		for _, close := range ours {
			close()
		}
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	conn, far, err := worker.Socket()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	ours = append(ours, func() { conn.Close() })
	var pipes [2]*worker.Output // what the worker prints, and its stack dumps
	theirs := []*os.File{far}
	for i, keep := range []int{worker.KeepOutput, keepStack} {
		pipe, sink, err := worker.NewOutput(keep)
		if err != nil {
			return nil, err
		}
		defer sink.Close()
		pipes[i], ours, theirs = pipe, append(ours, pipe.Close), append(theirs, sink)
	}

	f := &fork{exited: make(chan struct{})}
	s.mu.Lock()
	if err = s.failure(); err == nil {
		s.forks[o.ID] = f
	}
	s.mu.Unlock()
	if err == nil {
		err = s.process.Conn.Send(o, theirs...)
	}
	if err != nil {
		return nil, err
	}
	return &worker.Child{
		Conn: conn, Output: pipes[0], Exited: f.exited,
		Status: func() string { return f.status },
		Where: func() worker.Place {
			s.process.Conn.Send(order{Op: "trace", ID: o.ID})
			return parseStack(awaitStack(pipes[1], f.exited), tree)
		},
		Stop: sync.OnceFunc(func() {
			s.process.Conn.Send(order{Op: "kill", ID: o.ID})
			select {
			case <-f.exited:
			case <-time.After(exitLimit):
			}
			release()
		}),
	}, nil
}
