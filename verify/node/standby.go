package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/internal/forkserver"
)

// maxStandby is enough workers for a verdict on both built-in miniatures, with a rehearsal on each.
const maxStandby = 10

// Prepare starts workers like those of the latest verdicts, and returns without waiting for them.
// The next call of [Engine.Verify] with the same model, seed and dtype finds the model built. Each worker
// still serves one run alone. Only a miniature on one rank of the CPU is prepared.
func (e *Engine) Prepare(ctx context.Context) error { return e.standby.fill(ctx) }

// A standby holds workers that have built their model and wait for a bundle. A nil one holds none.
type standby struct {
	mu     sync.Mutex
	spares []*spare // the one that was asked for longest ago comes first
}

// A spare says how to start a worker, and holds one that has been started, if any.
type spare struct {
	pool  *forkserver.Pool
	req   forkserver.Request
	setup map[string]any
	key   string
	link  *link
}

// take returns a waiting worker for a setup, or nil. In either case the next fill starts one.
func (s *standby) take(pool *forkserver.Pool, req forkserver.Request, setup map[string]any) *link {
	if s == nil || setup["role"] != "candidate" && setup["role"] != "stock" {
		return nil
	}
	// A cache belongs to one text of a bundle, and a new text would find its own empty.
	wanted := &spare{pool: pool, req: req, setup: maps.Clone(setup)}
	wanted.req.Cache, wanted.setup["cache"], wanted.setup["rank"], wanted.setup["ranks"] = "", "", 0, 1
	wanted.setup["warm_up"] = warmUp()
	key, err := json.Marshal(wanted.setup)
	if wanted.key = string(key); err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var found *link
	if i := slices.IndexFunc(s.spares, func(o *spare) bool { return o.pool == pool && o.key == wanted.key }); i >= 0 {
		if s.spares[i].alive() {
			found = s.spares[i].link
		}
		s.spares = slices.Delete(s.spares, i, i+1)
	}
	if s.spares = append(s.spares, wanted); len(s.spares) > maxStandby {
		s.spares[0].stop()
		s.spares = slices.Delete(s.spares, 0, 1)
	}
	return found
}

// waiting reports whether any worker has been started.
func (s *standby) waiting() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.spares, (*spare).alive)
}

func (s *standby) fill(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spare := range s.spares {
		if spare.alive() {
			continue
		}
		server, err := spare.pool.Server()
		if err != nil {
			return err
		}
		children, err := server.Fork(ctx, spare.req)
		if err != nil {
			return err
		}
		spare.link = newLink(children[0], nil)
		spare.link.send(spare.setup, nil, startLimit)
	}
	return nil
}

func (s *standby) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spare := range s.spares {
		spare.stop()
	}
	s.spares = nil
}

// alive reports whether the spare has a worker. It lets go of one that has died.
func (s *spare) alive() bool {
	if s.link != nil {
		select {
		case <-s.link.Exited:
			s.stop()
		default:
		}
	}
	return s.link != nil
}

func (s *spare) stop() {
	if s.link != nil {
		s.link.close()
		s.link = nil
	}
}
