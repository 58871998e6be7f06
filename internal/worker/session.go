package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// startLimit bounds the time until the ranks are ready, before any kernel code
// runs. It is long because a first import from a network disk can be.
const startLimit = 10 * time.Minute

// A Child is one rank's process.
type Child struct {
	Conn   *Conn
	Output *Output
	// Exited is closed once the process has gone; Status then says how.
	Exited <-chan struct{}
	Status func() string
	// Where, if set, says where the process is or, if it has crashed, was.
	Where func() Place
	// Stop ends the process, waits for it and closes the rest. It may be called twice.
	Stop func()
}

// A Place is where a rank stands in the kernel's code.
type Place struct {
	Trace []verify.Frame
	// Collective names the group operation in which the rank waits, if any.
	Collective string
}

// A Config says how a session gets its ranks.
type Config struct {
	Setup verify.Setup
	// Spawn starts the ranks, in the background. It returns them with the
	// payload of their first frame, or leaves none running.
	Spawn func(ctx context.Context) (ranks []*Child, payload any, err error)
	// Machine, if set, answers in place of rank 0, and so need not wait for it.
	Machine func(ctx context.Context) (verify.Machine, error)
}

type session struct {
	buffers
	config Config
	ctx    context.Context
	cancel context.CancelCauseFunc

	ready   chan struct{} // closed when ranks, machine and err are set
	ranks   []*Child
	machine verify.Machine
	err     error

	events  chan event
	tasks   sync.WaitGroup
	stopped chan struct{} // closed when no process or goroutine is left
	doing   sync.Mutex
}

// An event is a rank's next frame, or why none will come.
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
func Launch(ctx context.Context, c Command, setup verify.Setup, payload any) (verify.Session, error) {
	if setup.Ranks != 1 {
		return nil, fmt.Errorf("this kernel runs on one rank, not %d", setup.Ranks)
	}
	return NewSession(ctx, Config{Setup: setup, Spawn: func(context.Context) ([]*Child, any, error) {
		p, err := Start(c)
		if err != nil {
			return nil, nil, err
		}
		return []*Child{{Conn: p.Conn, Output: p.Output, Exited: p.Exited(), Status: p.Status, Stop: p.Close}}, payload, nil
	}}), nil
}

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
		// A failed send needs no report: listen sees the rank go.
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
				return fmt.Errorf("the worker %v at start-up%s", e.lost, Printed(ranks[e.rank].Output))
			case e.Machine == nil:
				return errors.New(problem.Escape(clip(e.Error)))
			case e.rank == 0:
				s.machine = *e.Machine
			}
		}
	}
	return nil
}

// Printed returns a child's last output as the indented end of an error message.
func Printed(o *Output) string {
	var b strings.Builder
	for line := range strings.Lines(strings.TrimSpace(o.Take())) {
		b.WriteString("\n    " + problem.Escape(strings.TrimRight(line, "\r\n")))
	}
	return b.String()
}

// listen turns what a rank does into events, of which a loss is the last.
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
	// The socket and the process end in either order, and a kernel can delay either.
	const patience = 5 * time.Second
	var lost error
	select {
	case lost = <-broken:
		if !errors.Is(lost, errProtocol) {
			select {
			case <-rank.Exited:
				lost = errors.New(rank.Status())
			case <-time.After(patience):
				lost = errors.New("closed its connection")
			}
		}
	case <-rank.Exited:
		rank.Conn.file.SetReadDeadline(time.Now().Add(patience / 5))
		<-broken
		lost = errors.New(rank.Status())
	case <-rank.Output.flooded:
		rank.Conn.Close()
		<-broken
		lost = fmt.Errorf("flooded its output with more than %d MiB", MaxOutput>>20)
	}
	emit(event{rank: r, lost: lost})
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
