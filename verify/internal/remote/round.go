package remote

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
)

const (
	// grace is how long the other ranks get to answer once one has failed.
	grace = 2 * time.Second
	// straggle is how long the others get, once one has finished, before their stacks are inspected.
	straggle = 2 * time.Second
)

// A round tracks the ranks through one call of Do.
type round struct {
	ranks    []*worker.Child
	source   *manifest.Tree
	steps    [][]verify.Step
	replies  []verify.Reply
	running  map[int]*progress
	giveUp   time.Time // zero until a rank fails
	firstBad int
	// Once a rank has finished, the others are inspected for a deadlock, at growing intervals.
	look     time.Time
	interval time.Duration
	seen     []Place // at the last look, if no rank has moved since
}

type progress struct {
	step     int // -1 until the first begins
	deadline time.Time
}

func (s *session) Do(ctx context.Context, steps [][]verify.Step) (replies []verify.Reply, err error) {
	if err := s.wait(ctx); err != nil {
		return nil, err
	}
	s.doing.Lock()
	defer s.doing.Unlock()
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	if len(steps) != len(s.ranks) {
		return nil, fmt.Errorf("steps for %d ranks in a session of %d", len(steps), len(s.ranks))
	}
	var sends sync.WaitGroup
	defer func() {
		if err != nil {
			s.cancel(err)
		}
		sends.Wait() // stopping a rank interrupts a send to it
	}()
	d := &round{ranks: s.ranks, source: s.config.Source, steps: steps, replies: make([]verify.Reply, len(steps)), running: map[int]*progress{}}
	unsendable := make(chan error, len(steps))
	for r, rank := range s.ranks {
		if len(steps[r]) == 0 {
			continue
		}
		parcels, err := s.parcels(r, steps[r])
		if err != nil {
			return nil, err
		}
		d.running[r] = &progress{step: -1, deadline: deadline(steps[r][0])}
		sends.Go(func() {
			for _, p := range parcels {
				if err := rank.Conn.Send(p.request, p.files...); errors.Is(err, worker.ErrUnsendable) {
					unsendable <- err
					return
				}
			}
		})
	}
	for len(d.running) > 0 {
		var alarm <-chan time.Time
		if at := d.nextDeadline(); !at.IsZero() {
			alarm = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		case err := <-unsendable:
			return nil, err
		case e := <-s.events:
			if s.ctx.Err() != nil { // the rank was stopped by us
				return nil, context.Cause(s.ctx)
			}
			d.handle(e)
		case <-alarm:
			d.wake()
		}
	}
	if d.settle() {
		s.cancel(errors.New("the session ended with a fatal fault"))
		return d.replies, nil
	}
	// An honest rank has read its request by now. One that replied without reading must not block us.
	defer time.AfterFunc(grace, func() { s.cancel(worker.ErrProtocol) }).Stop()
	sends.Wait()
	return d.replies, nil
}

func deadline(step verify.Step) time.Time {
	if step.Timeout <= 0 {
		return time.Time{}
	}
	return time.Now().Add(step.Timeout)
}

func (d *round) nextDeadline() time.Time {
	at := earlier(d.giveUp, d.look)
	for _, p := range d.running {
		at = earlier(at, p.deadline)
	}
	return at
}

// earlier takes a zero time to mean never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// handle applies a rank's event. Anything but the next step's start or a valid reply ends the rank.
func (d *round) handle(e event) {
	p, err := d.running[e.rank], e.lost
	switch {
	case err != nil:
	case p != nil && e.Begin != nil && *e.Begin == p.step+1 && *e.Begin < len(d.steps[e.rank]):
		p.step++
		d.seen = nil
		p.deadline = deadline(d.steps[e.rank][p.step])
		return
	case p != nil && e.Reply != nil:
		if err = checkReply(e.Reply, d.steps[e.rank]); err == nil {
			d.finish(e.rank, *e.Reply)
			return
		}
	default:
		err = fmt.Errorf("%w: a frame out of turn", worker.ErrProtocol)
	}
	if d.replies[e.rank].Fault != nil {
		d.replies[e.rank].Fault.Fatal = true
		return
	}
	kind := verify.FaultDied
	if errors.Is(err, worker.ErrMemory) {
		kind = verify.FaultMemory
	}
	d.stop(e.rank, kind, err.Error(), Locate(d.ranks[e.rank], d.source))
}

// stop records a fault that the host observed itself.
func (d *round) stop(r int, kind verify.FaultKind, message string, at Place) {
	step := len(d.steps[r]) - 1
	if p := d.running[r]; p != nil {
		step = p.step
	}
	d.finish(r, verify.Reply{Fault: &verify.Fault{
		Step: max(step, 0), Kind: kind, Blame: verify.BlameCandidate, Message: clip(message), Trace: trimTrace(at.Trace), Fatal: true,
	}})
}

func (d *round) finish(r int, reply verify.Reply) {
	delete(d.running, r)
	d.replies[r] = reply
	if reply.Fault == nil {
		d.look, d.interval, d.seen = time.Now().Add(straggle), straggle, nil
		return
	}
	reply.Fault.Output = d.ranks[r].Output.Take()
	if d.giveUp.IsZero() {
		d.giveUp, d.firstBad = time.Now().Add(grace), r
	}
}

// wake acts on the deadline that has passed: it stops the survivors of a failure, times
// out a step, or ends ranks that wait in a collective which can no longer complete.
func (d *round) wake() {
	if !d.giveUp.IsZero() {
		if d.look = (time.Time{}); !time.Now().Before(d.giveUp) || d.overdue() > 0 {
			for r := range d.running {
				d.stop(r, verify.FaultAborted, fmt.Sprintf("stopped because rank %d failed", d.firstBad), Place{})
			}
		}
		return
	}
	limit := d.overdue()
	places := make([]Place, len(d.ranks))
	var asked sync.WaitGroup
	for r := range d.running {
		asked.Go(func() { places[r] = Locate(d.ranks[r], d.source) })
	}
	asked.Wait()
	allWait := true
	for r := range d.running {
		allWait = allWait && places[r].Collective != ""
	}
	switch {
	case limit > 0:
		d.expire(fmt.Sprintf("did not finish within %v", limit), places)
	case allWait && reflect.DeepEqual(places, d.seen): // they wait for a rank that has left
		d.expire("cannot finish", places)
	case allWait:
		d.look, d.seen = time.Now().Add(straggle), places
	default:
		d.interval *= 2
		d.look, d.seen = time.Now().Add(d.interval), nil
	}
}

// overdue returns the time limit of a step that has outlasted it, or 0.
func (d *round) overdue() time.Duration {
	for r, p := range d.running {
		if !p.deadline.IsZero() && !time.Now().Before(p.deadline) {
			return d.steps[r][max(p.step, 0)].Timeout
		}
	}
	return 0
}

// expire stops the ranks that still run. Those that only wait in a collective
// for a rank that hangs elsewhere are not to blame.
func (d *round) expire(why string, places []Place) {
	var hung, finished []string
	for r := range d.ranks {
		if d.running[r] == nil {
			finished = append(finished, strconv.Itoa(r))
		} else if places[r].Collective == "" {
			hung = append(hung, strconv.Itoa(r))
		}
	}
	for r := range d.running {
		kind, message := verify.FaultTimeout, why
		switch name := places[r].Collective; {
		case name == "":
		case len(hung) > 0:
			kind, message = verify.FaultAborted, fmt.Sprintf("was waiting in %s for %s, which hung", name, nameRanks(hung))
		case len(finished) > 0:
			message += fmt.Sprintf(": it was waiting in %s, which %s never joined", name, nameRanks(finished))
		default:
			message += fmt.Sprintf(": it was waiting in %s, and every other rank was waiting too", name)
		}
		d.stop(r, kind, message, places[r])
	}
}

func nameRanks(ranks []string) string {
	if len(ranks) == 1 {
		return "rank " + ranks[0]
	}
	return "ranks " + strings.Join(ranks, ", ")
}

// settle separates the faults that are causes from those that are effects, and reports
// whether the session is over. A group can go on only if all its ranks failed in the same step.
func (d *round) settle() (fatal bool) {
	var faults []*verify.Fault
	for _, reply := range d.replies {
		if reply.Fault != nil {
			faults = append(faults, reply.Fault)
		}
	}
	// A rank that fails in a collective, when another failed elsewhere, only lost its peer.
	inCollective := func(f *verify.Fault) bool {
		return f.Kind == verify.FaultRaised && slices.ContainsFunc(f.Uses, func(name string) bool { return strings.HasPrefix(name, "collective:") })
	}
	if slices.ContainsFunc(faults, func(f *verify.Fault) bool { return f.Kind != verify.FaultAborted && !inCollective(f) }) {
		for _, f := range faults {
			if inCollective(f) {
				f.Kind, f.Message, f.Fatal = verify.FaultAborted, "lost its connection to another rank", true
			}
		}
	}
	caused := slices.ContainsFunc(faults, func(f *verify.Fault) bool { return f.Kind != verify.FaultAborted })
	fatal = slices.ContainsFunc(faults, func(f *verify.Fault) bool {
		return f.Fatal || len(faults) < len(d.replies) || f.Step != faults[0].Step
	})
	for _, f := range faults {
		f.Fatal = fatal
		if !caused {
			f.Kind = verify.FaultRaised
		}
	}
	return fatal
}
