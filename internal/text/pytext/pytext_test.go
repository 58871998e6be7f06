package pytext

import (
	"fmt"
	"testing"
)

// The expectations are CPython's.
func TestText(t *testing.T) {
	for _, c := range [][2]string{
		{Trim("\x1c\u00a0a b\u3000\n"), "a b"},
		{Lower("İ ΑΣ Σ ΑΣΑ"), "i\u0307 ας σ ασα"},
		{Suffix("a.b/.py") + Suffix("a.") + Suffix("a.b/c"), ""},
		{Suffix("k/a.tar.gz"), ".gz"},
		{fmt.Sprint(IsIdentifier("é_1"), IsIdentifier("class"), IsIdentifier("1a"), IsIdentifier("a.b"), IsIdentifier("")), "true true false false false"},
		{Str([]any{"it's", `a\"`, true, int64(1), 2.0, 1e16, 1e-5}), `["it's", 'a\\"', True, 1, 2.0, 1e+16, 1e-05]`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
