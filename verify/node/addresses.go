package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A Listing says what a bundle can name in a model.
type Listing struct {
	// Model names the model whose calls were seen, and SGLang is the engine's release.
	Model  string `json:"model"`
	SGLang string `json:"sglang"`
	// NotRun is why no calls were seen, if the model could only be built.
	NotRun string `json:"not_run,omitempty"`
	Nodes  []Node `json:"addresses"`
}

// A Node stands for the modules of one class at one address.
type Node struct {
	// Address has a star in place of each number.
	Address catalog.Address `json:"address"`
	Class   string          `json:"class"`
	// Layers numbers those of the whole model that have such a module, unless all do.
	Layers []int `json:"layers,omitempty"`
	// Signature is that of the class's forward.
	Signature string `json:"signature"`
	// Calls holds each form of call that a prefill and a decode step made, as in
	// "(x: bfloat16[T, 128], batch=ForwardBatch) -> bfloat16[T, 128]". An argument with "=" is passed
	// by name. T is the number of tokens, and B that of a prefill's requests.
	Calls []string `json:"calls"`
}

// Addresses lists the nodes of the model that [Engine.Verify] would serve under the
// options, in the model's order. With no Model and no Arena that is [Dense].
func (e *Engine) Addresses(ctx context.Context, opts verify.Options) (*Listing, error) {
	opts = completed(opts)
	if !opts.Catalog.UsesAddresses() {
		return nil, errors.New("the rule set " + opts.Catalog.Name() + " has no nodes")
	}
	if err := cmp.Or(opts.Validate(), checkRanks(opts)); err != nil {
		return nil, err
	}
	if ranksOf(opts) > 1 {
		return nil, errors.New("addresses are listed on one rank")
	}
	opts.Device = verify.CPU
	name := cmp.Or(opts.Model, Dense)
	if opts.Model == "" && opts.Arena.Model != "" {
		name = opts.Arena.Name
	}
	m, err := e.findModel(ctx, name, nil, opts)
	if err != nil {
		return nil, err
	}
	pool, err := e.pool(ctx, m)
	if err != nil {
		return nil, err
	}
	opts.Progress("starting SGLang with " + m.String())
	t := &trial{arena: opts.Arena, opts: opts, model: m, pool: pool}
	ran, notRun := t.survey(ctx, surveyBatches())
	if _, noEngine := errors.AsType[problem.List](notRun); noEngine {
		return nil, notRun
	}
	built := ran
	if notRun != nil || m.whole != nil {
		t.model = m.unshrunk()
		if built, err = t.survey(ctx, nil); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			return nil, problem.List{unusable(m.name, "cannot be built here: %.3000v", err)}
		}
	}
	list := &Listing{Model: m.String(), SGLang: built.SGLang}
	if notRun != nil {
		list.Model, list.NotRun, ran = m.name, notRun.Error(), new(served)
	}
	list.Nodes = nodesOf(opts.Catalog, built.Modules, ran.Modules)
	return list, nil
}

// surveyBatches returns a prefill of 23 tokens in 7 requests, and their decode step. No width is likely to be either number.
func surveyBatches() []batch {
	var first, next []request
	for _, length := range []int{5, 4, 4, 3, 3, 2, 2} {
		first, next = append(first, request{Tokens: make([]int, length)}), append(next, request{Tokens: []int{0}})
	}
	return []batch{{Phase: prefill, Requests: first}, {Phase: decode, Requests: next}}
}

// survey has a worker describe the trial's model and its calls on the batches. Without any, the model is built with no weights.
func (t *trial) survey(ctx context.Context, batches []batch) (*served, error) {
	l, err := t.fork(ctx, nil, map[string]any{"role": "survey", "batches": batches, "families": families(t.opts.Catalog)})
	if err != nil {
		return nil, err
	}
	defer l.close()
	m, err := l.trusted(ctx, startLimit)
	if err != nil {
		return nil, err
	}
	return m.Model, nil
}

// nodesOf groups the modules that an address can name, and gives them the calls of those that ran.
func nodesOf(rules *catalog.Catalog, built, ran []module) []Node {
	nodes, index, layers := []Node{}, map[[2]string]int{}, map[int]bool{}
	for _, m := range built {
		address, layer := starred(m.Name)
		if m.Container || rules.KindOf(address) != catalog.Node {
			continue
		}
		key := [2]string{string(address), m.Class}
		if _, known := index[key]; !known {
			index[key], nodes = len(nodes), append(nodes, Node{Address: address, Class: m.Class, Signature: m.Signature, Calls: []string{}})
		}
		if n := &nodes[index[key]]; layer >= 0 && !slices.Contains(n.Layers, layer) {
			n.Layers, layers[layer] = append(n.Layers, layer), true
		}
	}
	for _, m := range ran {
		address, _ := starred(m.Name)
		i, known := index[[2]string{string(address), m.Class}]
		for _, call := range m.Calls {
			if known && !slices.Contains(nodes[i].Calls, call) {
				nodes[i].Calls = append(nodes[i].Calls, call)
			}
		}
	}
	for i := range nodes {
		if len(nodes[i].Layers) == len(layers) {
			nodes[i].Layers = nil
		}
	}
	return nodes
}

// starred returns a module's name with a star for each number, and the first of those numbers or -1.
func starred(name string) (address catalog.Address, layer int) {
	segments, layer := strings.Split(name, "."), -1
	for i, segment := range slices.Backward(segments) {
		if n, err := strconv.Atoi(segment); err == nil {
			segments[i], layer = "*", n
		}
	}
	return catalog.Address(strings.Join(segments, ".")), layer
}
