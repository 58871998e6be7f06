package plain_test

import (
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/plain"
)

func TestDecode(t *testing.T) {
	for in, want := range map[string]string{
		"":                      "",
		"é\xff":                 "é\xff",
		"\ufeffé":               "é",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"\xff\xfea\x00b":        "a\ufffd",
	} {
		if got := plain.Decode(in); got != want {
			t.Errorf("Decode(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestCutMarkConvertsNothing(t *testing.T) {
	for in, want := range map[string]string{"\ufeff\ufeffa": "\ufeffa", "\xff\xfea\x00": "\xff\xfea\x00"} {
		if got, marked := plain.CutMark(in); got != want || marked != (in != want) {
			t.Errorf("CutMark(%q) = %q, %t", in, got, marked)
		}
	}
}
