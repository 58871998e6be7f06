package spell

import "testing"

func TestNearest(t *testing.T) {
	for word, want := range map[string]string{"competiton": "competition", " OPS": "ops", "mdoe": "mode", "opt": "", "description": ""} {
		if got := Nearest(word, []string{"competition", "ops", "mode"}); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
