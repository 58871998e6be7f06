package problem

import (
	"regexp"
	"strings"
	"testing"
)

func TestCodeNames(t *testing.T) {
	// These were released with hyphens, and codes are promised to be stable.
	hyphenated := map[string]bool{}
	for name := range strings.FieldsSeq(`dynamic-attr dynamic-code file-kind host-helper no-such-builtin
		plain-function arange-length graph-hazard file-name file-order too-deep python-version`) {
		hyphenated[name] = true
		if _, ok := Lookup(name); !ok {
			t.Errorf("the released code %s is gone", name)
		}
	}
	snakeCase, seen := regexp.MustCompile(`^[a-z]+(_[a-z]+)*$`), map[string]bool{}
	for _, c := range table {
		if !hyphenated[c.Name] && !snakeCase.MatchString(c.Name) {
			t.Errorf("%s is not in snake_case", c.Name)
		}
		if seen[c.Name] || c.Meaning == "" {
			t.Errorf("%s is listed twice, or has no meaning", c.Name)
		}
		seen[c.Name] = true
	}
}
