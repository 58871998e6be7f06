package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/cacheon-go/cacheon/verify"
)

// An inProcess is a session whose runner is a goroutine. Its buffers are Go
// memory, so that a step which had to be abandoned can still use them.
type inProcess struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	ready   chan struct{} // closed when machine and err are set
	machine verify.Machine
	err     error

	work     chan func(*runner)
	finished chan struct{} // closed when closeErr is set
	closeErr error

	mu        sync.Mutex
	buffers   map[string][]byte
	changes   []func(*runner) error // to the buffers, not yet made on the device
	abandoned bool                  // a step is still running and nobody waits for it
}

func startInProcess(ctx context.Context, open func() (*runner, error)) *inProcess {
	s := &inProcess{ready: make(chan struct{}), work: make(chan func(*runner)), finished: make(chan struct{}), buffers: map[string][]byte{}}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(s.finished)
		r, err := open()
		if s.err = err; err != nil {
			close(s.ready)
			return
		}
		s.machine = r.Machine()
		close(s.ready)
		for {
			select {
			case f := <-s.work:
				f(r)
			case <-s.ctx.Done():
				s.closeErr = r.close()
				return
			}
		}
	}()
	return s
}

func (s *inProcess) Machine(ctx context.Context) (verify.Machine, error) {
	select {
	case <-s.ready:
		return s.machine, s.err
	case <-ctx.Done():
		return verify.Machine{}, ctx.Err()
	}
}

func (s *inProcess) Alloc(name string, size int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.buffers[name]; taken || size < 0 {
		return nil, fmt.Errorf("cannot make a buffer %q of %d bytes", name, size)
	}
	// The buffer gets whole pages, since two page-locked ranges may not share a page.
	page := os.Getpagesize()
	room := make([]byte, size+2*page)
	data := room[-uintptr(unsafe.Pointer(&room[0]))%uintptr(page):][:size:size]
	s.buffers[name] = data
	s.changes = append(s.changes, func(r *runner) error { return r.Attach(name, data) })
	return data, nil
}

func (s *inProcess) Free(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.buffers[name]; !ok {
		return fmt.Errorf("no buffer %q", name)
	}
	delete(s.buffers, name)
	s.changes = append(s.changes, func(r *runner) error { return r.Detach(name) })
	return nil
}

func (s *inProcess) Do(ctx context.Context, steps [][]verify.Step) ([]verify.Reply, error) {
	if len(steps) != 1 {
		return nil, fmt.Errorf("steps for %d ranks in a session of 1", len(steps))
	}
	if _, err := s.Machine(ctx); err != nil {
		return nil, err
	}
	var all verify.Reply
	for i, step := range steps[0] {
		reply, err := s.step(ctx, step)
		if err != nil {
			return nil, err
		}
		all.Times, all.Warnings = append(all.Times, reply.Times...), append(all.Warnings, reply.Warnings...)
		if all.Fault = reply.Fault; all.Fault != nil {
			if all.Fault.Step = i; all.Fault.Fatal {
				s.cancel(errFatal)
			}
			break
		}
	}
	return []verify.Reply{all}, nil
}

var errFatal = errors.New("the session ended with a fatal fault")

func (s *inProcess) step(ctx context.Context, step verify.Step) (verify.Reply, error) {
	if s.ctx.Err() != nil {
		return verify.Reply{}, context.Cause(s.ctx)
	}
	done := make(chan verify.Reply, 1)
	select {
	case s.work <- func(r *runner) { done <- s.take(r, step) }:
	case <-s.ctx.Done():
		return verify.Reply{}, context.Cause(s.ctx)
	}
	var overdue <-chan time.Time
	if step.Timeout > 0 {
		overdue = time.After(step.Timeout)
	}
	var reply verify.Reply
	var err error
	select {
	case reply = <-done:
		return reply, nil
	case <-overdue:
		reply.Fault = &verify.Fault{Kind: verify.FaultTimeout, Blame: verify.BlameCandidate, Message: fmt.Sprintf("did not finish within %v", step.Timeout), Fatal: true}
	case <-ctx.Done():
		err = ctx.Err()
		s.cancel(err)
	case <-s.ctx.Done():
		err = context.Cause(s.ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = true
	return reply, err
}

func (s *inProcess) take(r *runner, step verify.Step) verify.Reply {
	s.mu.Lock()
	changes := s.changes
	s.changes = nil
	s.mu.Unlock()
	for _, change := range changes {
		if err := change(r); err != nil {
			fault := faultOf(ours(err))
			fault.Fatal = true
			return verify.Reply{Fault: fault}
		}
	}
	return r.Step(step)
}

// Close does not wait for an abandoned step. The goroutine cleans up when it ends.
func (s *inProcess) Close() error {
	s.cancel(errors.New("the session is closed"))
	s.mu.Lock()
	abandoned := s.abandoned
	s.mu.Unlock()
	if abandoned {
		return nil
	}
	<-s.finished
	if context.Cause(s.ctx) == errFatal { // nothing can be freed, and the fault has been reported
		return nil
	}
	return s.closeErr
}
