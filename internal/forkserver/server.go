package forkserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
)

// exitLimit bounds the wait for killed processes, which a GPU driver can hold up.
const exitLimit = 10 * time.Second

// A Server is the host's end of the process that forks workers.
type Server struct {
	pool    context.Context // ends when the pool is closed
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
	ending func(code int) error
	status error
}

// A Request asks for the ranks of one session.
type Request struct {
	Ranks int `json:"-"`
	// Triton has the server import Triton before it forks.
	Triton bool `json:"triton,omitempty"`
	// Warm names what [Options.Module] is to prepare before the fork.
	Warm string `json:"warm,omitempty"`
	// Cache is the one folder of the cache that the sandbox leaves to the ranks; see [Pool.Cache].
	Cache string `json:"cache"`
	// Shared is another folder of the cache, which they may only read.
	Shared string `json:"shared,omitempty"`
	// Group lets the ranks connect to one another.
	Group bool `json:"group"`
	// GPUs is how many GPUs the ranks use.
	GPUs int `json:"gpus"`
}

// An order tells the server to fork, kill or trace the worker with an id.
type order struct {
	Op      string `json:"op"`
	ID      int    `json:"id"`
	Session int    `json:"session"`
	Request
}

func newServer(pool context.Context, process *worker.Process, path string) *Server {
	s := &Server{pool: pool, process: process, ready: make(chan struct{}), dead: make(chan struct{}), forks: map[int]*fork{}}
	go func() {
		s.err = s.listen(path)
		close(s.dead)
		s.mu.Lock()
		defer s.mu.Unlock()
		for id := range s.forks {
			s.exit(id, errors.New("was lost with its pool"))
		}
	}()
	return s
}

// listen follows the server's reports of readiness and of forks that exit, and returns why they ended.
func (s *Server) listen(path string) error {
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
				status = s.process.Status().Error()
			case <-time.After(time.Second):
			}
			return fmt.Errorf("the Python worker %s%s", status, s.process.Output.Quote())
		case news.Error != "":
			return fmt.Errorf("%w: %s cannot start the worker: %s", pyenv.ErrNoTorch, path, problem.Escape(news.Error))
		case news.Ready && !ready:
			ready = true
			close(s.ready)
		default:
			s.mu.Lock()
			if f := s.forks[news.Exited]; f != nil {
				s.exit(news.Exited, f.ending(news.Status))
			}
			s.mu.Unlock()
		}
	}
}

// exit records the end of a fork. The caller holds mu.
func (s *Server) exit(id int, status error) {
	f := s.forks[id]
	delete(s.forks, id)
	f.status = status
	close(f.exited)
}

// failure returns why the server died, or nil if it lives.
func (s *Server) failure() error {
	select {
	case <-s.dead:
		return s.err
	default:
		return nil
	}
}

// Err returns why the server's forks have been lost through no fault of their own:
// the pool was closed, or the server died. It is nil while the server runs.
func (s *Server) Err() error {
	if cause := context.Cause(s.pool); cause != nil {
		return cause
	}
	return s.failure()
}

func (s *Server) close() {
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

// Fork waits until Torch is imported, and forks the ranks. After an error none is left running.
func (s *Server) Fork(ctx context.Context, req Request) ([]*worker.Child, error) {
	select {
	case <-s.ready:
	case <-s.dead:
		return nil, s.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	s.mu.Lock()
	session := s.last + 1
	s.last += req.Ranks
	s.mu.Unlock()
	var children []*worker.Child
	for r := range req.Ranks {
		child, err := s.fork(order{Op: "fork", ID: session + r, Session: session, Request: req})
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

func (s *Server) fork(o order) (_ *worker.Child, err error) {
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

	f := &fork{exited: make(chan struct{}), ending: s.process.Ending()}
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
		Status: func() error { return f.status },
		Stack: func() string {
			s.process.Conn.Send(order{Op: "trace", ID: o.ID})
			return awaitStack(pipes[1], f.exited)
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

// keepStack is enough for Python's longest stack dump of one thread.
const keepStack = 64 << 10

// awaitStack collects the dump that a worker's signal handler writes.
func awaitStack(pipe *worker.Output, exited <-chan struct{}) string {
	var dump string
	for range 100 {
		select {
		case <-exited:
			return dump + pipe.Take()
		case <-time.After(20 * time.Millisecond):
		}
		// The main thread comes last, and ends in the boot script.
		if dump += pipe.Take(); strings.Contains(dump, `File "<string>"`) {
			break
		}
	}
	return dump
}
