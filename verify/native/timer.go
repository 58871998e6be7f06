package native

import (
	"cmp"

	"github.com/cacheon-go/cacheon/cuda"
)

// scratchSize is several times any L2 cache, and takes some 90 µs to fill.
const scratchSize = 256 << 20

// A timer measures work on a stream with pairs of events.
type timer struct {
	gpu     *cuda.Context
	events  []*cuda.Event
	scratch *cuda.Buffer
}

// sample returns the nanoseconds that the device spends on each of count runs.
// It calls before ahead of each, and with count after the last.
func (t *timer) sample(s *cuda.Stream, count int, flushL2 bool, before func(sample int) error, run func() error) ([]float64, error) {
	if err := t.reserve(count); err != nil {
		return nil, ours(err)
	}
	flush := func() error { return ours(s.Fill(t.scratch, make([]byte, 4))) }
	// Keep the device busy while the host queues, so that no sample holds a wait for the host.
	for range 4 + count/2 {
		if err := flush(); err != nil {
			return nil, err
		}
	}
	if !flushL2 { // warm the cache again
		if err := run(); err != nil {
			return nil, err
		}
	}
	for i := range count {
		if err := before(i); err != nil {
			return nil, err
		}
		if flushL2 {
			if err := flush(); err != nil {
				return nil, err
			}
		}
		if err := cmp.Or(ours(s.Record(t.events[2*i])), run(), ours(s.Record(t.events[2*i+1]))); err != nil {
			return nil, err
		}
	}
	if err := before(count); err != nil {
		return nil, err
	}
	times := make([]float64, max(count, 0))
	for i := range times {
		d, err := t.events[2*i+1].Since(t.events[2*i])
		if err != nil {
			return nil, ours(err)
		}
		times[i] = float64(d)
	}
	return times, nil
}

func (t *timer) reserve(pairs int) (err error) {
	for len(t.events) < 2*pairs {
		e, err := t.gpu.NewEvent()
		if err != nil {
			return err
		}
		t.events = append(t.events, e)
	}
	if t.scratch == nil {
		t.scratch, err = t.gpu.Alloc(scratchSize)
	}
	return err
}
