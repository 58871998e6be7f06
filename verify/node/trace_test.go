package node

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const cleanTrace = `{"timestamp": 500, "input_length": 600, "output_length": 3, "hash_ids": [1, 2], "note": "ignored"}
{"timestamp": 510, "session_id": 7, "input_ids": [9, 8, 7], "output_length": 2}
{"session_id": 7, "delay": 20, "input_ids": [9, 8, 7, 6, 5, 4], "output_length": 1}
{"session_id": 7, "input_length": 4, "output_length": 1}
{"timestamp": 520, "input_length": 513, "output_length": 1, "hash_ids": [1, 3]}
`

func traceOf(t *testing.T, text string, kvTokens int) (shift, error) {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return traceShift(path, kvTokens)
}

func TestTraceReadsAsPeopleSaveIt(t *testing.T) {
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(cleanTrace)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for name, text := range map[string]string{
		"clean": cleanTrace, "marked": "\ufeff" + cleanTrace, "UTF-16": wide, "unended": strings.TrimSpace(cleanTrace),
		"CRLF and blank lines": strings.ReplaceAll(cleanTrace, "\n", "\r\n\r\n"),
		"from a data frame":    strings.NewReplacer(`600`, `600.0`, `"note": "ignored"`, `"session_id": null, "input_ids": null, "delay": null`).Replace(cleanTrace),
	} {
		s, err := traceOf(t, text, 0)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		turns := s.scripts[0].turns
		for what, ok := range map[string]bool{
			"time starts at the first request":    turns[0].at == 0 && turns[4].at == 20,
			"equal IDs are equal blocks":          slices.Equal(turns[0].Prompt[:512], turns[4].Prompt[:512]) && len(turns[0].Prompt) == 600,
			"a session's turns follow each other": turns[1].after == 0 && turns[2].after == 2 && turns[2].delay == 20 && turns[3].after == 3,
			"a reply is read off the next prompt": slices.Equal(turns[1].Reply, []int32{6, 5}),
			"a length adds to the session":        len(turns[3].Prompt) == 11 && slices.Equal(turns[3].Prompt[:6], turns[2].Prompt),
		} {
			if !ok {
				t.Errorf("%s: want that %s", name, what)
			}
		}
	}
}

func TestBadTraceNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "no request",
		"timestamp,input_length\n0,5":          ":1: error: the line is not one JSON object",
		cleanTrace + `{"input_len`:             ":6: error: the line is not one JSON object",
		`{"prompt": "hi", "output_length": 1}`: "needs input_ids or an input_length",
		`{"input_length": 5}`:                  "needs an output_length",
		`{"input_length": 5.5, "output_length": 1}`:                                        "needs input_ids or an input_length",
		`{"input_length": "five", "output_length": 1}`:                                     "input_length cannot hold this string",
		`{"input_length": 1e12, "output_length": 1}`:                                       "of 1 to 262144 tokens",
		`{"input_ids": [-1], "output_length": 1}`:                                          "negative token",
		`{"input_length": 5, "output_length": 1, "timestamp": -1}`:                         "milliseconds",
		`{"input_length": 40, "output_length": 1, "hash_ids": [1, 2]}`:                     "1 block of 512, but hash_ids has 2",
		`{"input_length": 5000, "output_length": 1}`:                                       "must hold from 5065",
		strings.Repeat(`{"input_length": 1, "output_length": 1}`+"\n", maxTraceRequests+1): ":20001: error: the trace passes",
	} {
		if _, err := traceOf(t, text, 4096); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: want %q, got %v", text, want, err)
		}
	}
}

func FuzzParseTrace(f *testing.F) {
	f.Add(cleanTrace)
	f.Fuzz(func(t *testing.T, text string) {
		turns, _, _ := parseTrace(text, 2048)
		for i, turn := range turns {
			if len(turn.Prompt) == 0 || len(turn.Reply) == 0 || turn.after > i || turn.after == 0 && !(turn.at >= 0) {
				t.Fatalf("turn %d cannot be served: %+v", i, turn)
			}
		}
	})
}
