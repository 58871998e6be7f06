package node

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// A misfit is a way in which a bundle that is right for its arena's model can fail on another.
type misfit int

const (
	_              misfit = iota
	otherSize             // its answer is a multiple of stock's
	otherFunction         // its answer is not stock's
	otherInterface        // it raised, or its address matches nothing
)

// excuse turns a failure into NO_DECISION if it may come from running the wrong model.
// A bundle whose own code has already given a right answer at that address fits this one.
func (t *trial) excuse(f *failure) {
	if f.outcome != verify.Fail || f.misfit == 0 || f.row < 0 || t.isArenas() {
		return
	}
	reason := t.misfitReason(f)
	if reason == "" {
		return
	}
	f.outcome = verify.NoDecision
	f.Problem = problem.Errorf("model_mismatch", "the bundle does not run rightly on %s, and seems written for another model: %s. Here: %s", t.model, reason, f.Message).
		At(f.Path, f.Line).WithFix("%s\n%s", t.rightModel(f.Code != "address_unmatched"), f.Fix)
	f.Fix = strings.TrimSpace(f.Fix)
}

// misfitReason returns the evidence that a failure comes from the model that was served, or "".
func (t *trial) misfitReason(f *failure) string {
	own := t.model.isOf(t.arena)
	otherForm := f.misfit == otherInterface || f.Code == "node_result_malformed"
	otherRelease := ""
	if t.arena.SGLang != "" && t.arena.SGLang != t.served.SGLang {
		otherRelease = fmt.Sprintf("its arena runs SGLang %s, and this is %s", t.arena.SGLang, t.served.SGLang)
	}
	switch {
	case own && f.Code == "address_unmatched":
		return otherRelease
	case otherForm && t.holdsIndexer(f.row):
		return "the real model's attention has an indexer, which was left out"
	}
	// One address may serve layers of several kinds, so a missing attribute points to
	// the wrong model even after a right answer.
	if reason := t.lacked(f.lacks); reason != "" && (!own || t.quantised() || otherRelease != "") {
		return reason
	}
	if t.tallies[f.row].fits {
		return ""
	}
	if reason := t.otherSizes(f); reason != "" {
		return reason
	}
	if !own {
		return t.otherFamily(f)
	}
	// The architecture is the arena's, so what a node computes is too. How it is set up may differ.
	if i := slices.IndexFunc(t.source.attributes, gpuSetUp.MatchString); i >= 0 && f.misfit == otherInterface {
		return fmt.Sprintf("its source names %s, which SGLang sets up otherwise on the arena's GPU", t.source.attributes[i])
	}
	switch {
	case f.misfit == otherInterface && t.quantised():
		return "its arena's weights are quantised, and these are not"
	case otherForm:
		return otherRelease
	}
	return ""
}

var gpuSetUp = regexp.MustCompile(`stream|backend|metadata|_fused`)

func (t *trial) quantised() bool { return t.arena.Quant != "" || t.model.quantised }

// rightModel says how to give the model that the bundle is meant for. Sized means that other sizes might help.
func (t *trial) rightModel(sized bool) string {
	switch m := t.model; {
	case sized && m.Hidden < m.unshrunk().Hidden:
		return "If it counts on the model's sizes, pass --real-widths."
	case sized && m.experts() < m.unshrunk().experts():
		return "All of the model's experts are kept only where there is memory for them."
	case m.isOf(t.arena):
		return "Only the arena's own image and weights can settle this."
	case shippedFor(t.arena) != nil && t.opts.Model != "":
		return "Without --model, a miniature of the arena's model is served where SGLang can run it."
	}
	return fmt.Sprintf("Pass --model with %s, or with a folder that holds its config.json.", cmp.Or(t.arena.HubID, "your arena, the Hugging Face ID of its model"))
}

// isArenas reports whether the model is just the one that the bundle is meant for, as far as can be told.
func (t *trial) isArenas() bool {
	switch {
	case t.model.builtIn, t.model.whole != nil, t.quantised():
		return false
	case t.arena.Model == "":
		return t.model.weights != nil
	}
	return t.model.isOf(t.arena)
}

func (t *trial) lacked(names []string) string {
	for _, name := range names {
		if _, err := strconv.Atoi(name); err == nil {
			return "it counts on more layers"
		}
		if _, known := slices.BinarySearch(t.served.KnownNames, name); known {
			return fmt.Sprintf("it needs %s, which other models have", name)
		}
	}
	return ""
}

// otherSizes returns the evidence that a bundle is meant for weights of other sizes or dtypes, or "".
func (t *trial) otherSizes(f *failure) string {
	for _, n := range t.source.numbers {
		if n >= 16 && slices.Contains(t.model.replaced, n) {
			return fmt.Sprintf("its source holds %d, a size of the model before it was shrunk", n)
		}
		if n >= 1024 && n%128 == 0 && n <= 1<<18 && !slices.Contains(t.served.Sizes, n) {
			return fmt.Sprintf("its source holds the size %d, which no weight has here", n)
		}
	}
	if i := slices.IndexFunc(t.source.attributes, packed.MatchString); i >= 0 && f.misfit == otherInterface {
		return fmt.Sprintf("its source names %s, and the weights are not quantised here", t.source.attributes[i])
	}
	return ""
}

// otherFamily returns the evidence that a bundle is meant for another architecture, or "".
func (t *trial) otherFamily(f *failure) string {
	if t.arena.Model == "" || f.misfit == otherSize {
		return ""
	}
	i := slices.IndexFunc(t.served.Modules, func(m module) bool { return m.Name == f.module })
	if f.misfit == otherInterface || t.model.builtIn && i >= 0 && !t.served.Modules[i].Conventional {
		return "its arena serves " + t.arena.Model
	}
	return ""
}

var packed = regexp.MustCompile(`(?i)^uint8$|float[48]|fp[48]|e2m1|e4m3`)

// miniaturesFor returns the built-in miniatures that a bundle has code for, and then the other one, if any.
func miniaturesFor(b *source) (wanted, spare []string) {
	words := slices.Clone(b.attributes)
	for _, row := range b.Rows() {
		words = append(words, strings.Split(row.Slot, ".")...)
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(names, word) })
	}
	switch dense, moe := has("gate_up_proj", "down_proj", "act_fn"), has("experts", "topk", "gate"); {
	case dense && moe:
		return []string{Dense, MoE}, nil
	case moe:
		return []string{MoE}, []string{Dense}
	}
	return []string{Dense}, []string{MoE}
}

// families returns the prefixes of SGLang's file names for the arenas' models, such as "qwen".
func families(rules *catalog.Catalog) []string {
	names := []string{}
	for _, arena := range rules.Arenas() {
		if name := family.FindString(strings.ToLower(arena.Model)); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

var family = regexp.MustCompile(`^[a-z]+`)
