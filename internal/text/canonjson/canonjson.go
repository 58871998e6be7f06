// Package canonjson writes the canonical JSON over which Cacheon takes its
// digests: no white space, keys sorted by their bytes, no floats, and only the
// escapes that JSON demands.
package canonjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Marshal encodes v canonically. It takes whatever encoding/json does, except
// numbers with a fraction or an exponent. A nil []any or map[string]any is empty;
// other nil slices and maps are null.
func Marshal(v any) ([]byte, error) { return appendValue(nil, v) }

// Digest returns the hex SHA-256 of payload within a domain.
func Digest(domain string, payload any) (string, error) {
	data, err := Marshal(map[string]any{"domain": domain, "payload": payload, "schema_version": 1})
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:]), nil
}

// MustDigest is [Digest] for a payload whose type rules out floats.
func MustDigest(domain string, payload any) string {
	d, err := Digest(domain, payload)
	if err != nil {
		panic(err)
	}
	return d
}

// IsDigest reports whether s is 64 lower-case hex digits.
func IsDigest(s string) bool {
	return len(s) == 2*sha256.Size && strings.Trim(s, "0123456789abcdef") == ""
}

func appendValue(b []byte, v any) (_ []byte, err error) {
	switch v := v.(type) {
	case nil:
		return append(b, "null"...), nil
	case bool:
		return strconv.AppendBool(b, v), nil
	case int:
		return strconv.AppendInt(b, int64(v), 10), nil
	case string:
		return appendString(b, v), nil
	case float32, float64:
		return nil, fmt.Errorf("canonical JSON has no floats: %v", v)
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return nil, fmt.Errorf("canonical JSON has no floats: %s", v)
		}
		return append(b, v...), nil
	case []any:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ',')
			}
			if b, err = appendValue(b, item); err != nil {
				return nil, err
			}
		}
		return append(b, ']'), nil
	case map[string]any:
		b = append(b, '{')
		for i, key := range slices.Sorted(maps.Keys(v)) {
			if i > 0 {
				b = append(b, ',')
			}
			if b, err = appendValue(append(appendString(b, key), ':'), v[key]); err != nil {
				return nil, err
			}
		}
		return append(b, '}'), nil
	}
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var generic any
	if err := dec.Decode(&generic); err != nil {
		return nil, err
	}
	return appendValue(b, generic)
}

func appendString(b []byte, s string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	b = append(b, '"')
	for _, c := range []byte(s) {
		switch {
		case c >= ' ' && c != '"' && c != '\\':
			b = append(b, c)
		case strings.IndexByte(special, c) >= 0:
			b = append(b, '\\', letters[strings.IndexByte(special, c)])
		default:
			b = fmt.Appendf(b, `\u%04x`, c)
		}
	}
	return append(b, '"')
}
