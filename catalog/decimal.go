package catalog

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// A Decimal is a number held as text, so that its digest is the same in every
// language. A catalog respells it without exponent or trailing zeros.
type Decimal string

// maxDecimalDigits bounds both the length and the exponent of a Decimal.
const maxDecimalDigits = 400

// Float returns the nearest float64, or 0 if d is empty or no number.
func (d Decimal) Float() float64 {
	f, _ := strconv.ParseFloat(string(d), 64)
	return f
}

// UnmarshalJSON reads a string, or a number digit for digit.
func (d *Decimal) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && (data[0] == '-' || '0' <= data[0] && data[0] <= '9') {
		*d = Decimal(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(d))
}

func (d Decimal) canonical() (Decimal, error) {
	text := strings.ToLower(strings.TrimSpace(string(d)))
	_, exponent, _ := strings.Cut(text, "e")
	e, _ := strconv.Atoi(exponent) // saturates when out of range
	if len(text) <= maxDecimalDigits && -maxDecimalDigits <= e && e <= maxDecimalDigits && strings.Trim(text, "0123456789+-.e") == "" {
		if r, ok := new(big.Rat).SetString(text); ok {
			digits, _ := r.FloatPrec()
			return Decimal(r.FloatString(digits)), nil
		}
	}
	return d, fmt.Errorf("%q is not a finite decimal number", string(d))
}
