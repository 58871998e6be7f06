package readfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// A Window is an amount of work and the time that it took.
type Window struct {
	Tokens  int64   `json:"tokens"`
	Seconds float64 `json:"seconds"`
}

// UnmarshalJSON reads {"tokens": 8192, "seconds": 5.5} or [8192, 5.5].
func (w *Window) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		type plain Window
		return json.Unmarshal(text, (*plain)(w))
	}
	pair := []any{&w.Tokens, &w.Seconds}
	if err := json.Unmarshal(text, &pair); err != nil || len(pair) == 2 {
		return err
	}
	return errors.New("a window is [tokens, seconds]")
}

// An object is a JSON object whose values are still text.
type object map[string]json.RawMessage

// readJSON reads objects that follow one another, or one array of them.
func readJSON(text string, opts Options) ([]Row, error) {
	text = quoteNonFinite(text)
	dec := json.NewDecoder(strings.NewReader(text))
	end := ""
	if strings.TrimSpace(text)[0] == '[' {
		end = "]"
		_, _ = dec.Token()
	}
	var rows []Row
	line, counted := 1, 0
	for dec.More() {
		start := len(text) - len(strings.TrimLeft(text[dec.InputOffset():], ", \t\n"))
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		if len(rows) == maxRows {
			return nil, errTooManyRows(line)
		}
		var o object
		if err := dec.Decode(&o); err != nil {
			return nil, errorf(line, "%s", explainJSON("a read", err))
		}
		row, err := o.row(line, opts)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	if strings.TrimSpace(text[dec.InputOffset():]) != end {
		return nil, errorf(line, "the JSON's brackets do not match after this read")
	}
	return rows, nil
}

func explainJSON(what string, err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("a JSON %s is out of place in %s", mismatch.Value, what)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "the line is cut off"
	}
	return fmt.Sprintf("%s is malformed: %v", what, err)
}

// row reads an object's keys as a CSV file's headings are read.
func (o object) row(line int, opts Options) (Row, error) {
	row := Row{Line: line, plain: true}
	var keys, values []string
	for _, key := range slices.Sorted(maps.Keys(o)) {
		var err error
		switch raw := o[key]; words(key) {
		case "windows":
			err = json.Unmarshal(raw, &row.Windows)
		case "seconds":
			if err = json.Unmarshal(raw, &row.Seconds); opts.Costs {
				keys, values, err = append(keys, key), append(values, valueText(raw)), nil
			}
		case "conditioning":
			err = json.Unmarshal(raw, &row.Conditioning)
		case "server info":
			row.fields = append(row.fields, serverFields(raw)...)
		default:
			keys, values = append(keys, key), append(values, valueText(raw))
		}
		if err != nil {
			return row, errorf(line, "%s", explainJSON(key, err))
		}
	}
	names := simplify(keys)
	arm, rate, err := opts.columns(names, line)
	if err != nil {
		return row, err
	}
	for i, name := range names {
		if i != arm && i != rate && values[i] != "" {
			row.fields = append(row.fields, field{name, values[i]})
		}
	}
	if row.Label = cell(values, arm); row.Label == "null" {
		row.Label = ""
	}
	switch text := cell(values, rate); {
	case row.Windows != nil:
	case text == "" || text == "null":
		if row.Blank, row.Fault = true, "is missing: want the key rate, output_throughput or windows"; opts.Costs {
			row.Fault = "is missing: want the key cost, seconds, rate or output_throughput"
		}
	default:
		// A JSON number has a decimal point and no grouping, in quotes or not.
		n := readNumber(text)
		n.pointOK, n.commaOK = n.pointOK && !strings.Contains(text, ","), false
		row.Rate, row.Fault, row.Measure = n.point, n.fault(), measureOf(names[rate])
		return row, checkRateHeading(keys[rate], line)
	}
	return row, nil
}

// valueText returns a string's contents, or another value's JSON. It leaves out
// a long value, such as a list with an entry for each request.
func valueText(raw json.RawMessage) string {
	const longest = 1024
	var s string
	switch {
	case len(raw) > longest:
		return ""
	case raw[0] == '"' && json.Unmarshal(raw, &s) == nil:
		return strings.TrimSpace(s)
	}
	return string(raw)
}

// serverFields returns what SGLang's server_info says of the model and its GPUs.
// The server's other settings may be the very change that is being measured.
func serverFields(raw json.RawMessage) (fields []field) {
	var info object
	_ = json.Unmarshal(raw, &info) // It is null for a server that is not SGLang.
	for _, key := range []string{"model_path", "tp_size", "dp_size", "pp_size"} {
		if value, ok := info[key]; ok {
			fields = append(fields, field{words(key), valueText(value)})
		}
	}
	return fields
}

// quoteNonFinite turns Python's bare NaN and Infinity into strings. SGLang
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
