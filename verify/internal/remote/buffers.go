package remote

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify"
)

var errClosed = errors.New("the session is closed")

// buffers holds a session's shared memory. A rank is given a buffer only when
// one of its steps names it, so it cannot read another rank's inputs.
type buffers struct {
	mu     sync.Mutex
	closed bool
	byName map[string]*buffer
	freed  map[int][]string // by rank: names that it has mapped and must drop
}

type buffer struct {
	*worker.Memory
	mapped map[int]bool // by rank
}

func (s *buffers) Alloc(name string, size int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case size < 0 || name == "" || s.byName[name] != nil:
		return nil, fmt.Errorf("cannot make a buffer %q of %d bytes", name, size)
	}
	memory, err := worker.NewMemory(max(size, 1))
	if err != nil {
		return nil, err
	}
	if s.byName == nil {
		s.byName, s.freed = map[string]*buffer{}, map[int][]string{}
	}
	s.byName[name] = &buffer{Memory: memory, mapped: map[int]bool{}}
	return memory.Data[:size:size], nil
}

func (s *buffers) Free(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.byName[name]
	if b == nil {
		return fmt.Errorf("no buffer %q", name)
	}
	delete(s.byName, name)
	for rank := range b.mapped {
		s.freed[rank] = append(s.freed[rank], name)
	}
	return b.Close()
}

func (s *buffers) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, b := range s.byName {
		errs = append(errs, b.Close())
	}
	s.closed, s.byName = true, nil
	return errors.Join(errs...)
}

// A parcel is a request and the memory that goes with it.
type parcel struct {
	request request
	files   []*os.File
}

// parcels returns the requests for a rank's steps: first the buffers to drop, then those to map, then the steps.
func (s *buffers) parcels(rank int, steps []verify.Step) ([]parcel, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []parcel
	for _, name := range s.freed[rank] {
		out = append(out, parcel{request: request{Unmap: name}})
	}
	delete(s.freed, rank)
	var names []string
	for _, step := range steps {
		for _, region := range step.Regions {
			names = append(names, region.Buffer)
		}
		names = appendBuffers(names, step.Args)
	}
	for _, name := range names {
		b := s.byName[name]
		if b == nil {
			return nil, fmt.Errorf("a step names the unknown buffer %q", name)
		}
		if !b.mapped[rank] {
			b.mapped[rank] = true
			out = append(out, parcel{request{Map: &verify.Region{Buffer: name, Size: len(b.Data)}}, []*os.File{b.File}})
		}
	}
	return append(out, parcel{request: request{Steps: steps}}), nil
}

func appendBuffers(names []string, args []verify.Arg) []string {
	for _, arg := range args {
		if arg.View != nil {
			names = append(names, arg.View.Buffer)
		}
		names = appendBuffers(names, arg.Fields)
	}
	return names
}
