package jsonnum

import (
	"encoding/json"
	"math"
	"testing"
)

func TestRoundTrip(t *testing.T) {
	const text = `[1.5,"NaN","Inf","-Inf"]`
	var got []Float
	if err := json.Unmarshal([]byte(text), &got); err != nil {
		t.Fatal(err)
	}
	if got[0] != 1.5 || !math.IsNaN(float64(got[1])) || !math.IsInf(float64(got[2]), 1) || !math.IsInf(float64(got[3]), -1) {
		t.Errorf("decoded %v", got)
	}
	if again, err := json.Marshal(got); err != nil || string(again) != text {
		t.Errorf("encoded %s, %v", again, err)
	}
}
