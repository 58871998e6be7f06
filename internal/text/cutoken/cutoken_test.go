package cutoken_test

import (
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/text/cutoken"
	"github.com/google/go-cmp/cmp"
)

var texts = map[string]string{
	"k<<<g, b>>>(p->x);":                      "k|<<<|g|,|b|>|>|>|(|p|->|x|)|;",
	"a /* b\n*/ c // d \\\n e\nf":             "a|c|f",
	`"a//b\"" '\'' L"w" u8'c'`:                `"a//b\""|'\''|L"w"|u8'c'`,
	`R"x(a)" b)x" BAR"s"`:                     `R"x(a)" b)x"|BAR|"s"`,
	"1'000u 0x1p-3f .5e+2 1.f a.b":            "1'000u|0x1p-3f|.5e+2|1.f|a|.|b",
	"# include <a/b.h>\ninclude <a>":          "#|include|<a/b.h>|include|<|a|>",
	"\ufeffin\\\r\nt x;\r\n":                  "int|x|;",
	"#error don't\nx \"open\ny /* never ends": "#|error|don|'t|x|\"open|y",
}

func TestTexts(t *testing.T) {
	for src, want := range texts {
		var got []string
		for _, token := range cutoken.Tokenize([]byte(src)) {
			got = append(got, token.Text)
		}
		if diff := cmp.Diff(want, strings.Join(got, "|")); diff != "" {
			t.Errorf("%q (-want +got):\n%s", src, diff)
		}
	}
}

func TestLinesDirectivesAndBrackets(t *testing.T) {
	want := []cutoken.Token{
		{Text: "{", Line: 1, Match: 5, Kind: cutoken.Punct},
		{Text: "#", Line: 2, Match: -1, Directive: 1, Kind: cutoken.Punct},
		{Text: "x", Line: 2, Match: -1, Directive: 1, Kind: cutoken.Ident},
		{Text: "}", Line: 3, Match: -1, Directive: 1, Kind: cutoken.Punct},
		{Text: "1", Line: 5, Match: -1, Kind: cutoken.Number},
		{Text: "}", Line: 5, Match: 0, Kind: cutoken.Punct},
	}
	if diff := cmp.Diff(want, cutoken.Tokenize([]byte("{\r\n#x \\\n}\n/*\n*/1}"))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzTokenize(f *testing.F) {
	for src := range texts {
		f.Add([]byte(src))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		tokens, line := cutoken.Tokenize(src), int32(1)
		for i, token := range tokens {
			if token.Text == "" || token.Line < line || token.Match >= 0 && int(tokens[token.Match].Match) != i {
				t.Fatalf("token %d is %+v, after line %d", i, token, line)
			}
			line = token.Line
		}
	})
}
