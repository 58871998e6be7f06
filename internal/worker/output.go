package worker

import (
	"os"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/problem"
)

// maxOutput is how many bytes a child may print before it is stopped.
const maxOutput = 16 << 20

// An Output is the reading end of a child's pipe. It keeps only the end of
// what comes, and stops reading at maxOutput.
type Output struct {
	file    *os.File
	keep    int
	flooded chan struct{}
	done    chan struct{} // closed when the reader has stopped

	mu    sync.Mutex
	tail  []byte
	total int
}

// NewOutput returns an Output that keeps the last keep bytes, and the writing
// end, which the caller closes once the child has it.
func NewOutput(keep int) (*Output, *os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	raw, err := r.SyscallConn()
	if err == nil {
		err = setBlocking(w)
	}
	if err != nil {
		r.Close()
		w.Close()
		return nil, nil, err
	}
	o := &Output{file: r, keep: keep, flooded: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(o.done)
		raw.Read(o.drain)
	}()
	return o, w, nil
}

// drain reads what is waiting, and reports whether nothing more will be read.
func (o *Output) drain(fd uintptr) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	var buf [16 << 10]byte
	for o.total <= maxOutput {
		n, open := readNow(fd, buf[:])
		if n == 0 {
			return !open
		}
		o.tail = append(o.tail, buf[:n]...)
		o.tail = o.tail[:copy(o.tail, o.tail[max(0, len(o.tail)-o.keep):])]
		if o.total += n; o.total > maxOutput {
			close(o.flooded)
		}
	}
	return true
}

// Take returns the end of what was written since the last Take.
func (o *Output) Take() string {
	if raw, err := o.file.SyscallConn(); err == nil {
		raw.Control(func(fd uintptr) { o.drain(fd) })
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	text := strings.ToValidUTF8(string(o.tail), "\uFFFD")
	o.tail = o.tail[:0]
	return text
}

// Close stops reading. What was read can still be taken.
func (o *Output) Close() {
	o.file.Close()
	<-o.done
}

// Quote takes the latest output, escaped and indented to follow an error message.
func (o *Output) Quote() string {
	var b strings.Builder
	for line := range strings.Lines(strings.TrimSpace(o.Take())) {
		b.WriteString("\n    " + problem.Escape(strings.TrimRight(line, "\r\n")))
	}
	return b.String()
}
