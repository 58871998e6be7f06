package reference

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
)

// A Shape names the parameters of a case, in the order in which they print.
// Treat it as immutable.
type Shape []Param

// A Param is a size, a scalar or a switch: a number of any Go type, or a bool.
type Param struct {
	Key   string
	Value any
}

// Has reports whether the shape has the key.
func (s Shape) Has(key string) bool { return s.find(key) >= 0 }

func (s Shape) find(key string) int {
	return slices.IndexFunc(s, func(p Param) bool { return p.Key == key })
}

// Int returns the value of key, or 0 if it is absent or no whole number.
func (s Shape) Int(key string) int {
	switch v := reflect.ValueOf(lookup[any](s, key, nil)); {
	case v.CanInt():
		return int(v.Int())
	case v.CanUint():
		return int(v.Uint())
	case v.CanFloat() && v.Float() == math.Trunc(v.Float()) && math.Abs(v.Float()) <= 1<<53:
		return int(v.Float())
	}
	return 0
}

// Bool returns the value of key, or false if it is absent or no bool.
func (s Shape) Bool(key string) bool { return lookup(s, key, false) }

// Float returns the value of key, or fallback if it is absent or no number.
func (s Shape) Float(key string, fallback float64) float64 {
	switch v := reflect.ValueOf(lookup[any](s, key, nil)); {
	case v.CanFloat():
		return v.Float()
	case v.CanInt(), v.CanUint():
		return float64(s.Int(key))
	}
	return fallback
}

func lookup[T any](s Shape, key string, fallback T) T {
	if i := s.find(key); i >= 0 {
		if v, ok := s[i].Value.(T); ok {
			return v
		}
	}
	return fallback
}

// With returns a copy of s in which key has the value. A new key goes last.
func (s Shape) With(key string, value any) Shape {
	s = slices.Clone(s)
	if i := s.find(key); i >= 0 {
		s[i].Value = value
		return s
	}
	return append(s, Param{key, value})
}

// String formats s as the validator does: {'num_tokens': 3, 'd': 1024}.
func (s Shape) String() string {
	items := make([]string, len(s))
	for i, p := range s {
		text := fmt.Sprint(p.Value)
		if _, ok := p.Value.(bool); ok {
			text = strings.ToUpper(text[:1]) + text[1:]
		}
		items[i] = fmt.Sprintf("'%s': %s", p.Key, text)
	}
	return "{" + strings.Join(items, ", ") + "}"
}

// MarshalJSON writes an object with the keys in order.
func (s Shape) MarshalJSON() ([]byte, error) {
	b := []byte{'{'}
	for i, p := range s {
		key, _ := json.Marshal(p.Key)
		value, err := json.Marshal(p.Value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, "%s:%s", key, value)
	}
	return append(b, '}'), nil
}

// UnmarshalJSON reads what MarshalJSON writes. A whole number becomes an int.
func (s *Shape) UnmarshalJSON(data []byte) error {
	dec := json.NewDecoder(strings.NewReader(string(data)))
	if open, err := dec.Token(); err != nil || open == nil {
		return err
	} else if open != json.Delim('{') {
		return fmt.Errorf("a shape is a JSON object, got %v", open)
	}
	*s = Shape{}
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return err
		}
		var value any
		if err := dec.Decode(&value); err != nil {
			return err
		}
		if f, ok := value.(float64); ok && f == float64(int(f)) {
			value = int(f)
		}
		*s = append(*s, Param{fmt.Sprint(key), value})
	}
	return nil
}

// shapes makes one shape of each row, whose values go with the space-separated keys.
func shapes(keys string, rows ...[]int) []Shape {
	list := make([]Shape, len(rows))
	for i, row := range rows {
		for j, key := range strings.Fields(keys) {
			list[i] = append(list[i], Param{key, row[j]})
		}
	}
	return list
}

// and returns s with further keys, each followed by its value.
func (s Shape) and(pairs ...any) Shape {
	for pair := range slices.Chunk(pairs, 2) {
		s = s.With(pair[0].(string), pair[1])
	}
	return s
}

// sizes returns the values of keys that must be positive. If the shape has "empty",
// num_tokens may be 0.
func (s Shape) sizes(keys ...string) ([]int, error) {
	values := make([]int, len(keys))
	for i, key := range keys {
		values[i] = s.Int(key)
		if empty := values[i] == 0 && key == "num_tokens" && s.Bool("empty"); values[i] < 1 && !empty || values[i] > maxSize {
			return nil, fmt.Errorf("%s must be a whole number from 1 to %d", key, maxSize)
		}
	}
	return values, nil
}

// maxSize keeps the product of two sizes from overflowing.
const maxSize = 1 << 30

// without returns a copy of s that lacks a key.
func (s Shape) without(key string) Shape {
	return slices.DeleteFunc(slices.Clone(s), func(p Param) bool { return p.Key == key })
}
