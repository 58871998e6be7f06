package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// startLimit bounds the time until the ranks are ready, before any kernel code
// runs. It is generous because a first import from a network disk is slow.
const startLimit = 10 * time.Minute

// A Config says how a session gets its ranks.
type Config struct {
	Setup verify.Setup
	// Source, if set, is the bundle in which a rank that hangs or crashes is located.
	Source *manifest.Tree
	// Spawn starts the ranks, in the background. It returns them with the
	// payload of their first frame, or leaves none running.
	Spawn func(ctx context.Context) (ranks []*worker.Child, payload any, err error)
	// Machine, if set, describes the device without waiting for rank 0 to start.
	Machine func(ctx context.Context) (verify.Machine, error)
}

type session struct {
	buffers
	config Config
	ctx    context.Context
	cancel context.CancelCauseFunc

	ready   chan struct{} // closed when ranks, machine and err are set
	ranks   []*worker.Child
	machine verify.Machine
	err     error

	events  chan event
	tasks   sync.WaitGroup
	stopped chan struct{} // closed when no process or goroutine is left
	doing   sync.Mutex
}

// An event is a rank's next frame or, if lost is set, the reason that no more will come.
type event struct {
	rank int
	response
	lost error
}

// NewSession returns a session whose ranks start in the background.
func NewSession(ctx context.Context, c Config) verify.Session {
	s := &session{config: c, ready: make(chan struct{}), events: make(chan event), stopped: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(s.stopped)
		if s.err = s.start(); s.err != nil {
			s.cancel(s.err)
		}
		close(s.ready)
		<-s.ctx.Done()
		for _, rank := range s.ranks {
			s.tasks.Go(rank.Stop)
		}
		s.tasks.Wait()
	}()
	return s
}

// Launch returns a session of one rank: the command, which must call [Serve].
// The payload reaches it as JSON.
func Launch(ctx context.Context, c worker.Command, setup verify.Setup, payload any) (verify.Session, error) {
	if setup.Ranks != 1 {
		return nil, fmt.Errorf("this kernel runs on one rank, not %d", setup.Ranks)
	}
	return NewSession(ctx, Config{Setup: setup, Spawn: func(context.Context) ([]*worker.Child, any, error) {
		p, err := worker.Start(c)
		if err != nil {
			return nil, nil, err
		}
		return []*worker.Child{p.Child()}, payload, nil
	}}), nil
}

// start spawns the ranks, greets them, and waits until each has described its machine.
func (s *session) start() error {
	ctx, cancel := context.WithTimeoutCause(s.ctx, startLimit, fmt.Errorf("the worker did not start within %v", startLimit))
	defer cancel()
	ranks, payload, err := s.config.Spawn(ctx)
	if err != nil {
		return err
	}
	s.ranks = ranks
	raw, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	for r, rank := range ranks {
		// A send fails only if the rank has gone, which listen reports.
		s.tasks.Go(func() { rank.Conn.Send(hello{Setup: s.config.Setup, Rank: r, Payload: raw}) })
		s.tasks.Go(func() { s.listen(r) })
	}
	for range ranks {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case e := <-s.events:
			switch {
			case e.lost != nil:
				return fmt.Errorf("the worker %v at start-up%s", e.lost, ranks[e.rank].Output.Quote())
			case e.Machine == nil:
				return errors.New(problem.Escape(clip(e.Error)))
			case e.rank == 0:
				s.machine = *e.Machine
			}
		}
	}
	return nil
}

// listen turns a rank's frames into events. Its last event says how the rank was lost.
func (s *session) listen(r int) {
	rank := s.ranks[r]
	emit := func(e event) bool {
		select {
		case s.events <- e:
			return true
		case <-s.ctx.Done():
			return false
		}
	}
	broken := make(chan error, 1)
	go func() {
		for {
			e := event{rank: r}
			if err := rank.Conn.Receive(&e.response); err != nil || !emit(e) {
				broken <- err
				return
			}
		}
	}()
	emit(event{rank: r, lost: rank.Watch(broken)})
}

func (s *session) wait(ctx context.Context) error {
	select {
	case <-s.ready:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) Machine(ctx context.Context) (verify.Machine, error) {
	if s.config.Machine != nil {
		return s.config.Machine(ctx)
	}
	if err := s.wait(ctx); err != nil {
		return verify.Machine{}, err
	}
	return s.machine, nil
}

func (s *session) Close() error {
	s.cancel(errClosed)
	<-s.stopped
	s.doing.Lock()
	defer s.doing.Unlock()
	return s.buffers.close()
}
