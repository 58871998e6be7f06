package cuda

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Graph is recorded work, ready to run again with one call. It uses the
// addresses that it recorded and whatever they hold when it runs.
type Graph struct {
	life   *lifetime
	handle uintptr
	nodes  int
	uses   []*lifetime
	mu     sync.Mutex
}

// A capture collects what a graph's work refers to.
type capture struct {
	ended atomic.Bool
	mu    sync.Mutex
	uses  map[*lifetime]struct{}
}

func (c *capture) add(l *lifetime) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.uses[l] = struct{}{}
}

func (s *Stream) capturing() *capture {
	if c := s.capture.Load(); c != nil && !c.ended.Load() {
		return c
	}
	return nil
}

// Capturing reports whether work queued on s is being recorded rather than run.
func (s *Stream) Capturing() bool { return s.capturing() != nil }

// Capture calls record and returns, as a graph, the work that it queued on s,
// none of which has run. Waiting for s or for the context in the meantime fails
// the capture. The stream is usable again whatever happens, a panic included.
// Like any call that uses s, record must not close it or its context.
func (s *Stream) Capture(record func() error) (g *Graph, err error) {
	if !s.life.hold() {
		return nil, closed("stream")
	}
	defer s.life.release()
	// The graph needs an owner that is not already closing.
	c := s.life.ctx
	if !c.life.hold() {
		return nil, closed("context")
	}
	defer c.life.release()
	rec, err := s.beginCapture()
	if err != nil {
		return nil, err
	}
	defer func() {
		var recorded uintptr
		endErr := c.call(cuStreamEndCapture, s.handle, uintptr(unsafe.Pointer(&recorded)))
		rec.ended.Store(true)
		if endErr == nil {
			defer c.call(cuGraphDestroy, recorded)
		}
		if err = cmp.Or(err, endErr); err == nil {
			g, err = c.instantiate(recorded, rec)
		}
	}()
	err = ErrCaptureInvalidated // this is the error if record panics
	return nil, record()
}

func (s *Stream) beginCapture() (*capture, error) {
	s.state.Lock()
	defer s.state.Unlock()
	// Only the relaxed mode lets a capture end on another thread than it began on.
	if err := s.life.ctx.call(cuStreamBeginCapture, s.handle, captureModeRelaxed); err != nil {
		return nil, err
	}
	rec := &capture{uses: map[*lifetime]struct{}{}}
	s.capture.Store(rec)
	return rec, nil
}

func (c *Context) instantiate(recorded uintptr, rec *capture) (*Graph, error) {
	g := new(Graph)
	if err := c.call(cuGraphGetNodes, recorded, 0, uintptr(unsafe.Pointer(&g.nodes))); err != nil {
		return nil, err
	}
	if err := c.call(cuGraphInstantiateWithFlags, uintptr(unsafe.Pointer(&g.handle)), recorded, 0); err != nil {
		return nil, err
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for l := range rec.uses {
		g.uses = append(g.uses, l)
	}
	g.life = c.own("graph", func() error { return c.call(cuGraphExecDestroy, g.handle) })
	return g, nil
}

// Nodes returns the number of launches, copies and fills in g.
func (g *Graph) Nodes() int { return g.nodes }

// Close destroys the graph, once any replay in flight has finished.
func (g *Graph) Close() error { return g.life.close("graph") }

// Replay queues g on s. It fails if a buffer or module that g uses has been closed.
func (s *Stream) Replay(g *Graph) error {
	if !s.life.hold() {
		return closed("stream")
	}
	defer s.life.release()
	if g == nil {
		return invalid("Replay", "the graph is nil")
	}
	if err := s.use("Replay", "graph", g.life); err != nil {
		return err
	}
	defer g.life.release()
	for i, l := range g.uses {
		if !l.hold() {
			releaseAll(g.uses[:i])
			return fmt.Errorf("cuda: a %s that the graph uses: %w", l.kind, ErrClosed)
		}
	}
	defer releaseAll(g.uses)
	// The driver's graph objects are not safe for concurrent use.
	g.mu.Lock()
	defer g.mu.Unlock()
	return s.life.ctx.issue(cuGraphLaunch, g.handle, s.handle)
}

func releaseAll(held []*lifetime) {
	for _, l := range held {
		l.release()
	}
}
