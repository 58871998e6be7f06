package worker

import (
	"errors"
	"fmt"
	"time"
)

// A Child is a running worker, whether it was started as a [Process] or forked from one.
type Child struct {
	Conn   *Conn
	Output *Output
	// Exited is closed once the process has gone; Status then says how it ended.
	Exited <-chan struct{}
	Status func() error
	// Stack, if set, returns a dump of where the process is or, if it has crashed, was.
	Stack func() string
	// Stop ends the process, waits for it and closes its pipes. It may be called twice.
	Stop func()
}

// Child returns the process as a child, which has no stack to show.
func (p *Process) Child() *Child {
	return &Child{Conn: p.Conn, Output: p.Output, Exited: p.Exited(), Status: p.Status, Stop: p.Close}
}

// Watch waits until the child exits, breaks its connection or floods its output, and says which.
// The goroutine that receives from c.Conn must send its final error on broken.
func (c *Child) Watch(broken <-chan error) error {
	// The socket and the process end in either order, and a kernel can delay either.
	const patience = 5 * time.Second
	var lost error
	select {
	case lost = <-broken:
		if !errors.Is(lost, ErrProtocol) {
			select {
			case <-c.Exited:
				lost = c.Status()
			case <-time.After(patience):
				lost = errors.New("closed its connection")
			}
		}
	case <-c.Exited:
		c.Conn.file.SetReadDeadline(time.Now().Add(patience / 5))
		<-broken
		lost = c.Status()
	case <-c.Output.flooded:
		c.Conn.Close()
		<-broken
		lost = fmt.Errorf("flooded its output with more than %d MiB", maxOutput>>20)
	}
	return lost
}
