package compare

import "github.com/cacheon-go/cacheon/internal/text/jsonnum"

// A Float is a float64 that may not be finite. In JSON it is a number, or one of
// the strings "NaN", "Inf" and "-Inf".
type Float float64

// MarshalJSON implements [encoding/json.Marshaler].
func (f Float) MarshalJSON() ([]byte, error) { return jsonnum.Float(f).MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (f *Float) UnmarshalJSON(data []byte) error { return (*jsonnum.Float)(f).UnmarshalJSON(data) }
