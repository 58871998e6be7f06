package cuda

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// A Stream is a queue of work that runs in order. Streams do not wait for one
// another, nor for the driver's default stream, except through [Stream.Wait].
type Stream struct {
	life    *lifetime
	handle  uintptr
	capture atomic.Pointer[capture] // the latest that s began or joined

	// state is held for reading while another object's Close waits for this stream,
	// so that no capture starts and the stream is not destroyed during that wait.
	state     sync.RWMutex
	destroyed bool

	mu     sync.Mutex // guards launch
	launch launchFrame
}

// NewStream returns a stream. Priority 0 is the default and lower numbers run
// first; the driver clamps it to the device's range.
func (c *Context) NewStream(priority int) (*Stream, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	s := new(Stream)
	s.launch.init(c)
	if err := c.call(cuStreamCreateWithPriority, uintptr(unsafe.Pointer(&s.handle)), streamNonBlocking, uintptr(priority)); err != nil {
		return nil, err
	}
	s.life = c.own("stream", func() error {
		s.drain()
		c.mu.Lock()
		delete(c.streams, s)
		c.mu.Unlock()
		s.state.Lock()
		defer s.state.Unlock()
		s.destroyed = true
		return c.call(cuStreamDestroy, s.handle)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams[s] = struct{}{}
	return s, nil
}

// Synchronize waits for the work queued on s.
func (s *Stream) Synchronize() error { return wait(s.life, "stream", cuStreamSynchronize, s.handle) }

// Done reports, without waiting, whether the work queued on s has finished.
func (s *Stream) Done() (bool, error) { return done(wait(s.life, "stream", cuStreamQuery, s.handle)) }

// Close waits for the work queued on s and destroys it.
func (s *Stream) Close() error { return s.life.close("stream") }

func (s *Stream) drain() {
	s.state.RLock()
	defer s.state.RUnlock()
	if !s.destroyed && !s.Capturing() {
		_ = s.life.ctx.call(cuStreamSynchronize, s.handle)
	}
}

// use holds l for work about to be queued on s, and tells any capture of it.
func (s *Stream) use(op, kind string, l *lifetime) error {
	if err := l.holdIn(s.life.ctx, op, kind); err != nil {
		return err
	}
	if c := s.capturing(); c != nil {
		c.add(l)
	}
	return nil
}

// An Event marks a point in a stream, to wait for or to time.
type Event struct {
	life    *lifetime
	handle  uintptr
	capture atomic.Pointer[capture] // in which it was last recorded
}

// NewEvent returns an event that has not been recorded.
func (c *Context) NewEvent() (*Event, error) {
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	e := new(Event)
	if err := c.call(cuEventCreate, uintptr(unsafe.Pointer(&e.handle)), 0); err != nil {
		return nil, err
	}
	e.life = c.own("event", func() error { return c.call(cuEventDestroy, e.handle) })
	return e, nil
}

// Record makes e stand for the work queued on s so far. During a capture it only
// orders the captured work, for [Stream.Wait].
func (s *Stream) Record(e *Event) error {
	return s.withEvent("Record", e, func(c *Context) error {
		e.capture.Store(s.capturing())
		return c.issue(cuEventRecord, e.handle, s.handle)
	})
}

// Wait makes later work on s wait for e. If e was recorded during a capture that
// is still going on, s joins that capture.
func (s *Stream) Wait(e *Event) error {
	return s.withEvent("Wait", e, func(c *Context) error {
		joined := e.capture.Load()
		if joined == nil || joined.ended.Load() || s.Capturing() {
			return c.issue(cuStreamWaitEvent, s.handle, e.handle, 0)
		}
		s.state.Lock()
		defer s.state.Unlock()
		err := c.issue(cuStreamWaitEvent, s.handle, e.handle, 0)
		if err == nil {
			s.capture.Store(joined)
		}
		return err
	})
}

func (s *Stream) withEvent(op string, e *Event, f func(*Context) error) error {
	if !s.life.hold() {
		return closed("stream")
	}
	defer s.life.release()
	if e == nil {
		return invalid(op, "the event is nil")
	}
	if err := e.life.holdIn(s.life.ctx, op, "event"); err != nil {
		return err
	}
	defer e.life.release()
	return f(s.life.ctx)
}

// Synchronize waits for the work that e stands for.
func (e *Event) Synchronize() error { return wait(e.life, "event", cuEventSynchronize, e.handle) }

// Done reports, without waiting, whether the work that e stands for has finished.
func (e *Event) Done() (bool, error) { return done(wait(e.life, "event", cuEventQuery, e.handle)) }

// Since waits for e and returns the device time from start to e. Its resolution
// is about half a microsecond.
func (e *Event) Since(start *Event) (time.Duration, error) {
	if !e.life.hold() {
		return 0, closed("event")
	}
	defer e.life.release()
	if start == nil {
		return 0, invalid("Since", "the event is nil")
	}
	c := e.life.ctx
	if err := start.life.holdIn(c, "Since", "event"); err != nil {
		return 0, err
	}
	defer start.life.release()
	if err := c.call(cuEventSynchronize, e.handle); err != nil {
		return 0, err
	}
	var ms float32
	err := c.call(cuEventElapsedTime, uintptr(unsafe.Pointer(&ms)), start.handle, e.handle)
	return time.Duration(float64(ms) * float64(time.Millisecond)), err
}

// Close destroys the event.
func (e *Event) Close() error { return e.life.close("event") }

func wait(l *lifetime, kind string, s *symbol, handle uintptr) error {
	if !l.hold() {
		return closed(kind)
	}
	defer l.release()
	return l.ctx.issue(s, handle)
}

func done(err error) (bool, error) {
	if errors.Is(err, errNotReady) {
		return false, nil
	}
	return err == nil, err
}
