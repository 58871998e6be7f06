package compile

import "github.com/cacheon-go/cacheon/internal/text/cutoken"

// A template is a function template of CUDA source.
type template struct {
	name   string
	line   int
	kernel bool
}

// uninstantiated returns the templates that nothing uses, since the compiler does not check
// their bodies. Only kernel templates count, unless the source has no kernel at all.
func uninstantiated(source string, others []string) []template {
	own, kernels := []template(nil), false
	mentions := map[string]int{}
	for i, text := range append([]string{source}, others...) {
		tokens := cutoken.Tokenize([]byte(text))
		for at, token := range tokens {
			mentions[token.Text]++
			kernels = kernels || token.Text == "__global__"
			if t, ok := templateAt(tokens[at:], at); ok {
				mentions[t.name]--
				if i == 0 || t.kernel {
					own = append(own, t)
				}
			}
		}
	}
	var unused []template
	for _, t := range own {
		if mentions[t.name] == 0 && t.kernel == kernels {
			unused, mentions[t.name] = append(unused, t), 1
		}
	}
	return unused
}

// templateAt reads the head of a function template. The tokens start at offset in their file.
func templateAt(tokens []cutoken.Token, offset int) (t template, ok bool) {
	const longestHead = 512
	if len(tokens) < 3 || tokens[0].Text != "template" || tokens[1].Text != "<" || tokens[2].Text == ">" {
		return t, false
	}
	for i := 2; i < min(len(tokens), longestHead); i++ {
		switch before := tokens[i-1]; tokens[i].Text {
		case "__global__":
			t.kernel = true
		case "{", ";":
			return t, false
		case "(":
			// Attributes, such as __launch_bounds__(256), come before the name.
			if closing := int(tokens[i].Match) - offset; closing > i && closing+1 < len(tokens) {
				if next := tokens[closing+1].Text; before.Kind == cutoken.Ident && (next == "{" || next == ";" || next == "noexcept") {
					t.name, t.line = before.Text, int(before.Line)
					return t, true
				}
				i = closing
			}
		}
	}
	return t, false
}
