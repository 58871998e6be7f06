package node

import (
	"context"
	"errors"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// maxEvents bounds what a worker may say in answer to one order, so that it cannot talk for ever.
const maxEvents = 1 << 20

// An event is one thing that happened in a scheduler's worker. One of its fields is set.
type event struct {
	// Binding comes before the entry of that row is called, and with -1 before SGLang starts.
	Binding *int `json:"binding"`
	// Declined means that the entry returned None.
	Declined bool `json:"declined"`
	// Missing means that the address names nothing. It is "name" if only the last segment is wrong, and otherwise "owner".
	Missing string `json:"missing"`
	// Calls gives, for each row, how often each of its functions ran.
	Calls []map[string]int `json:"calls"`

	// Forward is a pass of the model. Its tensors are the "tokens" that it took, their "slots",
	// and digests of what it "wrote" there and, for a prefill, of the prefixes that it "read".
	Forward *struct {
		Prefill bool   `json:"prefill"`
		Parts   []span `json:"parts"`
	} `json:"forward"`
	// Match gives the lengths of a key and of what match_prefix found for it.
	Match *struct {
		Key    int `json:"key"`
		Device int `json:"device"`
		Host   int `json:"host"`
	} `json:"match"`
	// Handoff comes before the cache gets a request, with its "slots" and digests of what they hold as "read".
	Handoff *span `json:"handoff"`
	// Left comes after the cache has had an unfinished request, with its "slots" and "prefix".
	Left *struct {
		ID        int `json:"id"`
		Protected int `json:"protected"`
	} `json:"left"`
	Order *ordering `json:"order"`
	Done  *struct {
		ID      int  `json:"id"`
		Tokens  int  `json:"tokens"`
		Aborted bool `json:"aborted"`
	} `json:"done"`
	Flushed *bool `json:"flushed"`
}

// A span is the positions of a request that one pass computes.
type span struct {
	ID    int `json:"id"`
	Start int `json:"start"`
	End   int `json:"end"`
}

// A scheduler is the judge's end of a worker that runs SGLang's scheduler, with the bundle or as stock.
type scheduler struct {
	*scheduling
	server server
	stock  bool

	link  *link
	pages ledger
	// place says what the worker is doing, and binding is the index in bound of the row that it is setting up, or -1.
	place   string
	binding int
	// building means that SGLang is starting, which a short time limit is not meant for.
	building bool
	// noted is the first failure that the validator would miss.
	noted *failure
}

// start forks the worker, which binds the bundle and builds the engine. Without a server it only loads the bundle.
func (s *scheduler) start(ctx context.Context, m *model, computes bool) (err error) {
	setup := map[string]any{"role": "scheduler", "rows": nil, "server": nil, "computes": computes}
	if s.server.Page > 0 {
		setup["server"] = s.server
	}
	on, b := &trial{bundle: s.bundle, opts: s.opts, model: m, pool: s.pool}, s.bundle
	if s.stock {
		b = nil
	} else {
		var rows []map[string]any
		for _, i := range s.bound {
			if row := s.rows[i]; s.server.Page > 0 || s.kind(i) == catalog.QueueOrder {
				rows = append(rows, map[string]any{"address": row.Slot, "kind": s.kind(i), "source": row.Source, "entry": row.Entry})
			}
		}
		setup["files"], setup["rows"] = filesOf(b), rows
	}
	if s.link, err = on.fork(ctx, b, setup); err != nil {
		return err
	}
	hello, err := s.link.trusted(ctx, startLimit)
	if err != nil {
		return s.unserved(ctx, err)
	}
	s.pages, s.binding = ledger{page: s.server.Page, computed: map[uint64]int32{}}, -1
	if !s.stock {
		s.served = hello.Model
	}
	return s.await(ctx, s.bind)
}

func (s *scheduler) bind(m *message) error {
	switch e := m.Event; {
	case e.Binding != nil && *e.Binding < len(s.bound):
		s.binding, s.building = max(*e.Binding, -1), *e.Binding < 0
	case s.binding >= 0 && e.Declined:
		return s.declined(s.bound[s.binding])
	case s.binding >= 0 && e.Missing != "":
		return s.missing(s.bound[s.binding], e.Missing == "name")
	default:
		return s.broke()
	}
	return nil
}

func (s *scheduler) stop() {
	if s.link != nil {
		s.link.close()
	}
}

// ask sends an order, and passes each event of the answer to observe.
func (s *scheduler) ask(ctx context.Context, order map[string]any, observe func(*message) error) error {
	s.binding, s.building = -1, false
	s.link.send(order, nil, s.limit)
	return s.await(ctx, observe)
}

func (s *scheduler) await(ctx context.Context, observe func(*message) error) error {
	for range maxEvents {
		limit := s.limit
		if s.stock {
			limit = startLimit
		} else if s.building {
			limit = max(limit, defaultLimit)
		}
		m, err := s.link.receive(ctx, limit)
		switch {
		case err != nil:
			return err
		case m.End != nil && !s.stock:
			s.ran.Add(m.End.Ran)
			return nil
		case m.End != nil:
			return nil
		case m.Event != nil:
			if err := observe(m); err != nil {
				return err
			}
		case m.Fault != nil:
			return s.faulted(ctx, m.Fault)
		case m.Error != "" && s.stock:
			return s.unserved(ctx, errors.New(m.Error))
		default:
			return s.broke()
		}
	}
	return s.broke()
}

// count adds the worker's counts of calls to the bundle's.
func (s *scheduler) count(ctx context.Context) error {
	return s.ask(ctx, map[string]any{"count": true}, func(m *message) error {
		if len(m.Event.Calls) != len(s.bound) {
			return s.broke()
		}
		for i, calls := range m.Event.Calls {
			for name, n := range calls {
				s.calls[s.bound[i]][name] += max(n, 0)
			}
		}
		return nil
	})
}

// fail returns a failure at the worker's present place.
func (s *scheduler) fail(p problem.Problem) *failure {
	f := &failure{Problem: p, outcome: verify.Fail, row: -1}
	s.locate(f)
	return f
}

// locate ties a failure to a row: the one being bound, or else the first whose source raised.
func (s *scheduler) locate(f *failure) {
	if s.place != "" {
		f.Message = s.place + ": " + f.Message
	}
	i := s.binding
	if i < 0 {
		i = max(0, slices.IndexFunc(s.bound, func(row int) bool { return s.rows[row].Source == f.Path }))
	}
	if f.row = s.bound[i]; f.Path == "" {
		f.Path = s.rows[f.row].Source
	}
}

func (s *scheduler) broke() error {
	return s.fail(problem.Errorf(string(verify.FaultDied), "the bundle's process %v", worker.ErrProtocol))
}

func (s *scheduler) faulted(ctx context.Context, f *fault) error {
	switch {
	case s.stock:
		return s.fail(f.Problem(""))
	case f.Kind == "replacement_invalid":
		return s.fail(problem.Errorf("replacement_invalid", "%.400s", f.Message))
	}
	f.During = map[bool]string{true: "load", false: "call"}[f.During == "load"]
	f.starved = false // in the arena too, its books are in the host's memory
	err := (&serving{trial: s.trial, ran: s.ran}).blame(ctx, f)
	if failed, ok := errors.AsType[*failure](err); ok {
		s.locate(failed)
	}
	return err
}
