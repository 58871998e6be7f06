package stats

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A record is one JSON line: a Read, or a result of sglang.bench_serving.
type record struct {
	Arm          string          `json:"arm"`
	Rate         json.RawMessage `json:"rate"`
	Windows      []Window        `json:"windows"`
	Seconds      float64         `json:"seconds"`
	Conditioning Window          `json:"conditioning"`

	Tag        string          `json:"tag"`
	Throughput json.RawMessage `json:"output_throughput"`
	workload
}

// A workload holds the settings of an sglang run that its rate depends on.
type workload struct {
	Dataset     json.RawMessage `json:"dataset_name"`
	RequestRate json.RawMessage `json:"request_rate"`
	Concurrency json.RawMessage `json:"max_concurrency"`
	InputLen    json.RawMessage `json:"random_input_len"`
	OutputLen   json.RawMessage `json:"random_output_len"`
	Completed   json.RawMessage `json:"completed"`
}

// difference names the first setting in which two runs differ, or is "".
func (w workload) difference(first workload) string {
	for _, s := range []struct {
		key       string
		got, want json.RawMessage
	}{
		{"dataset_name", w.Dataset, first.Dataset}, {"request_rate", w.RequestRate, first.RequestRate},
		{"max_concurrency", w.Concurrency, first.Concurrency}, {"random_input_len", w.InputLen, first.InputLen},
		{"random_output_len", w.OutputLen, first.OutputLen}, {"completed", w.Completed, first.Completed},
	} {
		if s.got != nil && s.want != nil && strings.TrimSuffix(string(s.got), ".0") != strings.TrimSuffix(string(s.want), ".0") {
			return fmt.Sprintf("%s is %.40q here and %.40q", s.key, strings.Trim(string(s.got), `"`), strings.Trim(string(s.want), `"`))
		}
	}
	return ""
}

// UnmarshalJSON reads {"tokens": 8192, "seconds": 5.5} or [8192, 5.5].
func (w *Window) UnmarshalJSON(text []byte) error {
	if len(text) == 0 || text[0] != '[' {
		type plain Window
		return json.Unmarshal(text, (*plain)(w))
	}
	pair := []any{&w.Tokens, &w.Seconds}
	if err := json.Unmarshal(text, &pair); err != nil || len(pair) == 2 {
		return err
	}
	return errors.New("a window is [tokens, seconds]")
}

// parseJSON reads objects that follow one another, or one array of them.
func parseJSON(text string) ([]row, error) {
	text = quoteNonFinite(text)
	dec := json.NewDecoder(strings.NewReader(text))
	inArray := strings.TrimSpace(text)[0] == '['
	if inArray {
		_, _ = dec.Token()
	}
	var rows []row
	var first workload
	line, counted := 1, 0
	for dec.More() {
		start := len(text) - len(strings.TrimLeft(text[dec.InputOffset():], ", \t\n"))
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		if len(rows) == maxReads {
			return nil, errTooManyReads(line)
		}
		var r record
		if err := dec.Decode(&r); err != nil {
			return nil, errorf(BadFile, line, "%s", explainJSON(err))
		}
		if len(rows) == 0 {
			first = r.workload
		}
		next := r.row(line)
		if d := r.difference(first); d != "" && positive(next.Rate) && positive(rows[0].Rate) {
			return nil, errorf(BadFile, line, "the runs are not of one workload: %s on line %d; keep only runs that can be compared", d, rows[0].Line)
		}
		rows = append(rows, next)
	}
	if rest := strings.TrimSpace(text[dec.InputOffset():]); rest != map[bool]string{true: "]"}[inArray] {
		return nil, errorf(BadFile, line, "the JSON's brackets do not match after this read")
	}
	return rows, nil
}

func explainJSON(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("%s cannot be a JSON %s", cmp.Or(mismatch.Field, "a read"), mismatch.Value)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "the line is cut off"
	}
	return "not a JSON object: " + err.Error()
}

func (r *record) row(line int) row {
	out := row{Read: Read{Windows: r.Windows, Seconds: r.Seconds, Conditioning: r.Conditioning, Line: line}, label: cmp.Or(r.Arm, r.Tag)}
	rate := cmp.Or(string(r.Rate), string(r.Throughput), "null")
	var ok bool
	switch out.Rate, ok = parseDecimal(strings.Trim(rate, `" `), ".", 0); {
	case r.Windows != nil:
	case rate == "null":
		out.fault = "is missing: want the key rate, output_throughput or windows"
	case !ok:
		out.fault = fmt.Sprintf("is %.40q, which is not a number", strings.Trim(rate, `"`))
	}
	return out
}

// quoteNonFinite turns Python's bare NaN and Infinity into strings. sglang
// writes "request_rate": Infinity by default.
func quoteNonFinite(text string) string {
	var b strings.Builder
	copied, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if strings.HasPrefix(text[i:], word) {
					b.WriteString(text[copied:i] + `"` + word + `"`)
					copied = i + len(word)
					i = copied - 1
					break
				}
			}
		}
	}
	b.WriteString(text[copied:])
	return b.String()
}
