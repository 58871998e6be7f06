package document

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// ParseTOML reads TOML 1.0 as Python's tomllib does. The value is a
// map[string]any as [toml.Unmarshal] gives it, with a *big.Int for an integer
// beyond int64.
//
// The tables are built here from go-toml's syntax tree, since Unmarshal keeps
// no places, refuses such integers, and takes quadratic time in a table's keys.
func ParseTOML(text string) (*Document, *SyntaxError) {
	// tomllib does this first, so it holds inside multi-line strings too. Where
	// that leaves a CRLF, there was a lone CR, and the parser is left to find it.
	if !strings.Contains(text, "\r\r\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	limit, newer := screenTOML(text)
	if limit != nil {
		return nil, limit
	}
	b := tomlBuilder{text: text, line: 1, parser: tomlParsers.Get().(*unstable.Parser)}
	defer tomlParsers.Put(b.parser)
	root := &place{table: map[string]any{}}
	if err := b.build(root); err != nil {
		return nil, b.explain(err)
	}
	if newer != nil {
		return nil, newer
	}
	return &Document{Value: root.table, root: root, source: newSource(text)}, nil
}

var tomlParsers = sync.Pool{New: func() any { return new(unstable.Parser) }}

// An origin says how a TOML table or array came to be, and so how it may grow.
type origin uint8

const (
	literal    origin = iota // a value after "=", which is closed
	implied                  // a table named only on the way to another's header
	header                   // [table]
	dotted                   // a table named by a dotted key
	tableArray               // [[array]]
)

type tomlBuilder struct {
	text         string
	parser       *unstable.Parser
	offset, line int // the furthest place visited
}

// advance moves to a node and returns its span. Nodes come in the order of the text.
func (b *tomlBuilder) advance(r unstable.Range) span {
	if to := int(r.Offset); to > b.offset {
		b.offset, b.line = to, b.line+strings.Count(b.text[b.offset:to], "\n")
	}
	return span{int32(r.Offset), int32(r.Offset + r.Length)}
}

func (b *tomlBuilder) build(root *place) (err error) {
	b.parser.Reset([]byte(b.text))
	for table := root; err == nil && b.parser.NextExpression(); {
		if n := b.parser.Expression(); n.Kind == unstable.KeyValue {
			err = b.assign(table, n)
		} else {
			table, err = b.open(root, n)
		}
	}
	if err != nil {
		return err
	}
	if e, ok := errors.AsType[*unstable.ParserError](b.parser.Error()); ok {
		// The highlight is a slice of the parser's input, so its capacity tells where it starts.
		b.advance(unstable.Range{Offset: uint32(min(cap(b.parser.Data())-cap(e.Highlight), len(b.text)))})
	}
	return b.parser.Error()
}

var (
	errRedefined  = errors.New("is already defined")
	errLongNumber = fmt.Errorf("a number is longer than the limit of %d digits", maxDigits)
)

func redefined(key string) error { return fmt.Errorf("%.60q %w", key, errRedefined) }

// subtable makes a table at a key of p.
func (p *place) subtable(key string, at span, o origin) *place {
	part := p.part(key, at)
	part.origin, part.table = o, map[string]any{}
	p.table[key] = part.table
	return part
}

// open returns the table that a [header] or [[header]] starts.
func (b *tomlBuilder) open(p *place, n *unstable.Node) (*place, error) {
	for keys := n.Key(); keys.Next(); {
		key, at := string(keys.Node().Data), b.advance(keys.Node().Raw)
		part := p.parts[key]
		switch last := keys.IsLast(); {
		case last && n.Kind == unstable.ArrayTable:
			if part != nil && part.origin != tableArray {
				return nil, redefined(key)
			}
			rows, _ := p.table[key].([]any)
			part = p.part(key, at)
			row := part.part(strconv.Itoa(len(rows)), at)
			part.origin, row.table = tableArray, map[string]any{}
			p.table[key], part = append(rows, row.table), row
		case part == nil && last:
			part = p.subtable(key, at, header)
		case part == nil:
			part = p.subtable(key, at, implied)
		case last && part.origin == implied:
			part.origin, part.key = header, at
		case last || part.origin == literal:
			return nil, redefined(key)
		case part.origin == tableArray:
			part = part.parts[strconv.Itoa(len(part.parts)-1)]
		}
		p = part
	}
	return p, nil
}

// assign adds a key and its value to a table.
func (b *tomlBuilder) assign(p *place, n *unstable.Node) (err error) {
	for keys := n.Key(); keys.Next(); {
		key, at := string(keys.Node().Data), b.advance(keys.Node().Raw)
		switch part := p.parts[key]; {
		case part != nil && (keys.IsLast() || part.origin != implied && part.origin != dotted):
			return redefined(key)
		case keys.IsLast():
			part = p.part(key, at)
			p.table[key], err = b.value(part, n.Value())
			// An array's node has no range, so the value is found as what follows the "=".
			end := int(n.Raw.Offset + n.Raw.Length)
			part.value = span{int32(end - len(strings.TrimLeft(b.text[at.end:end], " \t="))), int32(end)}
		case part == nil:
			p = p.subtable(key, at, dotted)
		default:
			p, part.origin = part, dotted
		}
	}
	return err
}

func (b *tomlBuilder) value(p *place, n *unstable.Node) (any, error) {
	switch n.Kind {
	case unstable.String:
		return string(n.Data), nil
	case unstable.Bool:
		return n.Data[0] == 't', nil
	case unstable.InlineTable:
		p.table = map[string]any{}
		for items := n.Children(); items.Next(); {
			if err := b.assign(p, items.Node()); err != nil {
				return nil, err
			}
		}
		return p.table, nil
	case unstable.Array:
		array := []any{}
		for items := n.Children(); items.Next(); {
			item := items.Node()
			part := &place{value: b.advance(item.Raw)}
			v, err := b.value(part, item)
			if err != nil {
				return nil, err
			}
			if item.Kind == unstable.InlineTable { // its range is the opening brace
				part.value.end = 0
			}
			if item.Kind != unstable.Array {
				*p.part(strconv.Itoa(len(array)), span{}) = *part
			} else if first := part.parts["0"]; first != nil {
				part.value.start = first.value.start
				*p.part(strconv.Itoa(len(array)), span{}) = *part
			}
			array = append(array, v)
		}
		return array, nil
	}
	return tomlScalar(string(n.Data))
}

var tomlNumber = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(0x[[:xdigit:]](?:_?[[:xdigit:]])*|0o[0-7](?:_?[0-7])*|0b[01](?:_?[01])*|[+-]?[1-9](?:_?\d)*)` +
		`|[+-]?(?:0|[1-9](?:_?\d)*)(?:\.\d(?:_?\d)*)?(?:[eE][+-]?\d(?:_?\d)*)?)$`)
})

// tomlScalar decodes a number, date or time.
func tomlScalar(text string) (any, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return n, nil
	}
	var holder struct{ V any }
	err := toml.Unmarshal([]byte("V="+text), &holder)
	if err == nil && !strings.HasPrefix(text, "0000-") { // Python has no year 0
		return holder.V, nil
	}
	if len(text) > 2*maxDigits { // too long even with an underscore after each digit
		return nil, errLongNumber
	}
	// A well-formed number that go-toml refuses is one too large for it.
	digits := strings.ReplaceAll(text, "_", "")
	switch m := tomlNumber().FindStringSubmatch(text); {
	case m == nil:
		return nil, fmt.Errorf("%.60q is neither a number nor a date", text)
	case m[1] == "":
		f, _ := strconv.ParseFloat(digits, 64)
		return f, nil
	case len(strings.TrimLeft(digits, "+-")) > maxDigits:
		return nil, errLongNumber
	}
	n, _ := new(big.Int).SetString(digits, 0)
	return n, nil
}

func (b *tomlBuilder) explain(err error) *SyntaxError {
	e := &SyntaxError{Line: b.line, Column: columnAt(b.text, b.offset), Message: fmt.Sprintf("not TOML: %.200s", err)}
	line, _, _ := strings.Cut(b.text[strings.LastIndexByte(b.text[:b.offset], '\n')+1:], "\n")
	_, value, assigns := strings.Cut(line, "=")
	value = strings.TrimSpace(value)
	switch e.Fix = pastedCharacter(line); {
	case errors.Is(err, errRedefined):
		e.Fix = "write each key and [table] once; each row starts with its own [[ops]]"
	case e.Fix != "":
	case strings.Contains(strings.TrimSuffix(line, "\r"), "\r"):
		e.Fix = "a line ends in a lone carriage return; save the file with LF or CRLF line ends"
	case strings.Contains(value, `\`):
		e.Fix = "a backslash starts an escape; write paths with forward slashes"
	case assigns && value != "" && !strings.ContainsAny(value, `"'`):
		e.Fix = "put text in double quotes, and write true and false in lower case"
	case !assigns && strings.Contains(line, ":"):
		e.Fix = `write key = "value"`
	}
	return e
}
