package node

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/zeebo/xxh3"
)

// The limits of a trace.
const (
	maxTraceBytes    = 128 << 20
	maxTraceRequests = 20_000
	maxTraceTokens   = 32 << 20
	maxTraceContext  = 1 << 18
	maxKVTokens      = 1 << 22
)

// traceBlock is how many tokens one of a trace's hash_ids stands for.
const traceBlock = 512

// A traceLine is one request of a trace. Its keys are those of Mooncake's traces, and three more.
type traceLine struct {
	Timestamp    float64 `json:"timestamp"`
	InputLength  float64 `json:"input_length"`
	OutputLength float64 `json:"output_length"`
	HashIDs      []int64 `json:"hash_ids"`
	InputIDs     []int32 `json:"input_ids"`
	Session      any     `json:"session_id"`
	Delay        float64 `json:"delay"`
}

// traceShift returns an engine of the size for a trace file, with kvTokens in its cache if that is set.
// No arithmetic runs, so its model is the dense miniature with one layer.
func traceShift(path string, kvTokens int) (shift, error) {
	refuse := func(line int, err error) (shift, error) {
		return shift{}, problem.List{problem.Errorf("trace_invalid", "%v", err).At(path, line)}
	}
	file, err := os.Open(path)
	if err != nil {
		return refuse(0, errors.Unwrap(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTraceBytes+1))
	if err != nil {
		return refuse(0, errors.Unwrap(err))
	}
	if len(data) > maxTraceBytes {
		return refuse(0, fmt.Errorf("the trace is larger than %d MiB", maxTraceBytes>>20))
	}
	m, err := builtIn(Dense)
	if err != nil {
		return shift{}, err
	}
	turns, line, err := parseTrace(plain.DecodeJoined(string(data)), int(m.Vocabulary))
	if err != nil {
		return refuse(line, err)
	}

	s := script{name: path, turns: turns}
	var longest int
	for _, t := range turns {
		longest = max(longest, len(t.Prompt)+len(t.Reply))
	}
	// The scheduler keeps a few pages in reserve beside a request.
	const page, reserve = 16, 64
	tokens := cmp.Or(kvTokens, min(max(2*longest+reserve, s.promptTokens()/16), maxKVTokens))
	if tokens < longest+reserve || tokens > maxKVTokens {
		return refuse(0, fmt.Errorf("its longest request has %d tokens, so the KV cache must hold from %d to %d, and not %d", longest, longest+reserve, maxKVTokens, tokens))
	}
	context := longest + reserve
	m.config = maps.Clone(m.config)
	m.config["num_hidden_layers"], m.config["num_key_value_heads"] = json.RawMessage("1"), json.RawMessage("1")
	m.config["max_position_embeddings"] = json.RawMessage(fmt.Sprint(context))
	engine := server{Page: page, Policy: "lpm", Conservativeness: 1, Chunk: 8192, Context: context, Tokens: (tokens + page - 1) / page * page, Requests: 128}
	return shift{model: m, server: engine, scripts: []script{s}}, nil
}

// parseTrace reads JSON lines as turns. An error comes with its line, or with 0.
func parseTrace(text string, vocabulary int) (turns []turn, line int, err error) {
	// draw returns the tokens that a key always stands for.
	draw := func(n int, key ...any) []int32 {
		return newScribe(int64(xxh3.HashString(fmt.Sprintln(key...))), 0, vocabulary).text(n)
	}
	latest := map[string]int{} // by session, one more than the index of its last turn
	start, total := math.Inf(1), 0
	for raw := range strings.Lines(text) {
		if line++; strings.TrimSpace(raw) == "" {
			continue
		}
		l, err := parseTraceLine(raw)
		if err != nil {
			return nil, line, err
		}
		t := turn{Reply: draw(int(l.OutputLength), "reply", len(turns)), at: l.Timestamp, delay: l.Delay}
		if l.Session != nil {
			session := fmt.Sprint(l.Session)
			t.after, latest[session] = latest[session], len(turns)+1
		}
		switch {
		case l.InputIDs != nil:
			t.Prompt = l.InputIDs
		case l.HashIDs != nil:
			for _, id := range l.HashIDs {
				t.Prompt = append(t.Prompt, draw(min(traceBlock, int(l.InputLength)-len(t.Prompt)), "block", id)...)
			}
		case t.after > 0:
			t.Prompt = slices.Concat(turns[t.after-1].Prompt, turns[t.after-1].Reply, draw(int(l.InputLength), "prompt", len(turns)))
		default:
			t.Prompt = draw(int(l.InputLength), "prompt", len(turns))
		}
		if t.after > 0 {
			// The reply that was really given is the part of this prompt that follows the last one.
			earlier := turns[t.after-1]
			if n := len(earlier.Prompt); len(t.Prompt) > n && slices.Equal(t.Prompt[:n], earlier.Prompt) {
				copy(earlier.Reply, t.Prompt[n:])
			}
		} else {
			start = min(start, t.at)
		}
		size := len(t.Prompt) + len(t.Reply)
		switch total += size; {
		case size > maxTraceContext:
			return nil, line, fmt.Errorf("the request has %d tokens with its reply, and the limit is %d", size, maxTraceContext)
		case total > maxTraceTokens || len(turns) == maxTraceRequests:
			return nil, line, fmt.Errorf("the trace passes %d requests or %d tokens here; keep the lines before this one", maxTraceRequests, maxTraceTokens)
		}
		turns = append(turns, t)
	}
	if len(turns) == 0 {
		return nil, 0, errors.New("the trace has no request")
	}
	for i := range turns {
		turns[i].at -= start
	}
	return turns, 0, nil
}

func parseTraceLine(raw string) (l traceLine, err error) {
	if err := json.Unmarshal([]byte(raw), &l); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return l, fmt.Errorf("%s cannot hold this %.40s", wrong.Field, wrong.Value)
		}
		return l, errors.New("the line is not one JSON object; a trace has one for each request, on a line of its own")
	}
	if l.InputIDs != nil {
		l.InputLength = float64(len(l.InputIDs))
	}
	// A data frame saves a column of whole numbers as 600.0 once it has a gap.
	isLength := func(n float64) bool { return n >= 1 && n <= maxTraceContext && n == math.Trunc(n) }
	blocks := int(math.Ceil(l.InputLength / traceBlock))
	switch {
	case !isLength(l.InputLength):
		return l, fmt.Errorf("the request needs input_ids or an input_length, of 1 to %d tokens", maxTraceContext)
	case !isLength(l.OutputLength):
		return l, fmt.Errorf("the request needs an output_length of 1 to %d", maxTraceContext)
	case l.Timestamp < 0 || l.Delay < 0 || max(l.Timestamp, l.Delay) > 1e14:
		return l, errors.New("timestamp and delay are milliseconds, from 0 to 1e14")
	case slices.ContainsFunc(l.InputIDs, func(token int32) bool { return token < 0 }):
		return l, errors.New("input_ids holds a negative token")
	case l.InputIDs == nil && l.HashIDs != nil && len(l.HashIDs) != blocks:
		return l, fmt.Errorf("%.0f tokens are %s of %d, but hash_ids has %d", l.InputLength, count(blocks, "block"), traceBlock, len(l.HashIDs))
	}
	return l, nil
}
