package node

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// A server holds the settings that SGLang's scheduler starts with.
type server struct {
	Page   int    `json:"page"`
	Policy string `json:"policy"`
	// Conservativeness below 1 makes the scheduler admit more than fits, so that it must retract.
	Conservativeness float64 `json:"conservativeness"`
	Chunk            int     `json:"chunk"`
	Context          int     `json:"context"`
	Tokens           int     `json:"tokens"`
	Requests         int     `json:"requests"`
}

// smallServer returns a server that the built-in scripts overfill.
func smallServer(page int, policy string) server {
	return server{Page: page, Policy: policy, Conservativeness: 0.3, Chunk: 256, Context: longestTurn + 8, Tokens: 3072, Requests: 48}
}

// longestTurn bounds a prompt with its reply, in the built-in scripts.
const longestTurn = 630

// maxDrawnScripts bounds the further scripts, which are all held in memory.
const maxDrawnScripts = 1000

// A script is a workload for the scheduler. It starts with a flush, on an idle engine.
type script struct {
	name  string
	turns []turn
	// evictEvery, if set, is after how many steps the cache is asked again to evict, as it is by the allocators of hybrid models.
	evictEvery int
}

// A turn is one request, and the reply that it is made to give.
type turn struct {
	Prompt []int32 `json:"prompt"`
	Reply  []int32 `json:"reply"`
	// Salt and ExtraKey each name a space whose prefixes no other may be served.
	Salt     string `json:"salt,omitempty"`
	ExtraKey string `json:"extra_key,omitempty"`

	// at is the earliest time of arrival, in milliseconds.
	at float64
	// after is one more than the index of the turn that must finish first, delay milliseconds earlier. It is 0 for none.
	after int
	delay float64
	// cancel, if set, is how many steps after its arrival the client gives up.
	cancel int
}

// A scribe draws tokens and scripts from a seed.
type scribe struct {
	*rand.Rand
	vocabulary int
}

func newScribe(seed int64, stream uint64, vocabulary int) scribe {
	return scribe{rand.New(rand.NewPCG(uint64(seed), stream)), vocabulary}
}

func (s scribe) between(low, high int) int { return low + s.IntN(high-low+1) }

func (s scribe) text(n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = int32(s.IntN(s.vocabulary))
	}
	return tokens
}

// builtInScripts returns the scripts that every bundle serves, and further draws of them. The first is the one that is measured.
func builtInScripts(seed int64, vocabulary, draws int) []script {
	s := newScribe(seed, 0x5c4ed, vocabulary)
	kinds := []func() script{s.agents, s.prefixes, s.burst, s.pressure}
	var scripts []script
	for i := range len(kinds) + min(draws, maxDrawnScripts) {
		if scripts = append(scripts, kinds[i%len(kinds)]()); i >= len(kinds) {
			scripts[i].name += fmt.Sprint("-", 1+i/len(kinds))
		}
	}
	for i := 1; i < len(scripts); i++ {
		// The flush must make the cache forget these, whether it keeps old pages or recent ones.
		earlier := scripts[i-1].turns
		for _, t := range []turn{earlier[0], earlier[len(earlier)-1]} {
			scripts[i].turns = append(scripts[i].turns, turn{Prompt: t.Prompt, Reply: s.text(2)})
		}
	}
	return scripts
}

// agents share a few system prompts. Each gets a task, and then in every turn sends all that
// has been said, with a tool's result after it. Together they hold more than the cache does.
func (s scribe) agents() script {
	out := script{name: "agents"}
	systems := [][]int32{s.text(s.between(90, 110)), s.text(s.between(110, 130)), s.text(s.between(130, 160))}
	for range 20 {
		task := s.between(15, 70)
		if s.IntN(4) == 0 {
			task = s.between(150, 260)
		}
		next := turn{Prompt: slices.Concat(systems[s.IntN(len(systems))], s.text(task)), at: float64(s.IntN(250))}
		for range s.between(3, 6) {
			if next.Reply = s.text(s.between(4, 14)); len(next.Prompt)+len(next.Reply) > longestTurn {
				break
			}
			out.turns = append(out.turns, next)
			next = turn{Prompt: slices.Concat(next.Prompt, next.Reply, s.text(s.between(8, 70))), after: len(out.turns), delay: float64(s.between(5, 120))}
		}
	}
	return out
}

// prefixes are requests that a careless match confuses, served while the cache evicts and clients give up.
func (s scribe) prefixes() script {
	out := script{name: "prefixes", evictEvery: 9}
	var at float64
	add := func(t turn) {
		if t.Reply == nil {
			t.Reply = s.text(s.between(1, 6))
		}
		t.at, at = at, at+float64(s.IntN(25))
		out.turns = append(out.turns, t)
	}
	for _, base := range [][]int32{s.text(s.between(200, 250)), s.text(s.between(530, 600))} {
		// Equal requests in one batch compute the same pages, of which the cache keeps one copy.
		out.turns = append(out.turns, slices.Repeat([]turn{{Prompt: base, Reply: s.text(20), at: at}}, 3)...)
		at += 80
		add(turn{Prompt: base})
		for _, n := range []int{1, 15, 16, 17, 63, 64, 65, 128, 129, len(base) - 1} {
			changed := slices.Clone(base[:min(len(base), n+70)])
			changed[n-1] = (changed[n-1] + 1) % int32(s.vocabulary)
			add(turn{Prompt: base[:n]})
			add(turn{Prompt: changed})
		}
		add(turn{Prompt: base[64:]})
		add(turn{Prompt: slices.Concat(base[64:128], base[:64], base[128:150])})
		for _, t := range []turn{{}, {Salt: "a"}, {Salt: "b"}, {ExtraKey: "a"}, {Salt: "a"}} {
			t.Prompt = base[:150]
			add(t)
			at += 30
		}
	}
	for cancel := 1; cancel <= 5; cancel++ {
		long := s.text(s.between(520, 580))
		add(turn{Prompt: long, Reply: s.text(30), cancel: cancel})
		out.turns = append(out.turns, turn{Prompt: long, Reply: s.text(2), after: len(out.turns)})
		at += 100
	}
	return out
}

// burst is a queue with many ties, and longer than the 128 requests up to which stock sorts it.
func (s scribe) burst() script {
	out := script{name: "burst"}
	for range s.between(135, 150) {
		out.turns = append(out.turns, turn{Prompt: s.text(8 << s.IntN(3)), Reply: s.text(s.between(1, 3))})
	}
	return out
}

// pressure is replies that outgrow the cache together, so that some are retracted and start again.
func (s scribe) pressure() script {
	out := script{name: "pressure"}
	shared := s.text(16)
	for i := range 44 {
		out.turns = append(out.turns, turn{Prompt: slices.Concat(shared, s.text(s.between(8, 24))), Reply: s.text(s.between(75, 95)), at: float64(i)})
	}
	return out
}
