package cuda

import (
	"sync"
	"sync/atomic"
)

// A lifetime keeps a driver handle valid while calls use it. A nil lifetime,
// which a zero Buffer or Stream has, counts as closed.
type lifetime struct {
	ctx     *Context
	kind    string
	destroy func() error

	// Calls hold users for reading. Closing takes it for writing and never
	// gives it back, so a call fails, without blocking, once closing has begun.
	users sync.RWMutex
	once  sync.Once

	// Taking that lock for each argument would slow a launch. It reads closing under
	// its stream's lock instead, and closing waits for that lock.
	closing atomic.Bool
}

func (l *lifetime) hold() bool { return l != nil && l.users.TryRLock() }

func (l *lifetime) release() { l.users.RUnlock() }

// holdIn holds l for a call in the context c.
func (l *lifetime) holdIn(c *Context, op, kind string) error {
	if !l.hold() {
		return closed(kind)
	}
	if l.ctx != c {
		l.release()
		return foreign(op, kind)
	}
	return nil
}

func (l *lifetime) open() bool { return l != nil && !l.closing.Load() }

func foreign(op, kind string) error { return invalid(op, "the %s belongs to another context", kind) }

// end returns once the handle is destroyed, and reports whether this call did it.
func (l *lifetime) end() (first bool, err error) {
	l.once.Do(func() {
		l.closing.Store(true)
		l.users.Lock()
		l.ctx.awaitLaunches()
		first, err = true, l.destroy()
	})
	return first, err
}

func (l *lifetime) close(kind string) error {
	if l != nil {
		if first, err := l.end(); first {
			return err
		}
	}
	return closed(kind)
}
