package problem

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/problems.md")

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
	for _, g := range table {
		for _, c := range g.codes {
			if !hyphenated[c.Name] && !snakeCase.MatchString(c.Name) {
				t.Errorf("%s is not in snake_case", c.Name)
			}
			if seen[c.Name] || c.Meaning == "" {
				t.Errorf("%s is listed twice, or has no meaning", c.Name)
			}
			seen[c.Name] = true
		}
	}
}

func TestManualShowsTheTable(t *testing.T) {
	const page, end = "../docs/problems.md", "<!-- end -->"
	data, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	want := string(data)
	for _, g := range table {
		start := "<!-- codes: " + g.group + " -->\n"
		before, rest, _ := strings.Cut(want, start)
		_, after, ok := strings.Cut(rest, end)
		if !ok {
			t.Fatalf("%s has no place for the group %s", page, g.group)
		}
		rows := "\n| Code | Stage | Meaning |\n|---|---|---|\n"
		for _, c := range g.codes {
			rows += fmt.Sprintf("| `%s` | %s | %s |\n", c.Name, c.Stage, c.Meaning)
		}
		want = before + start + rows + "\n" + end + after
	}
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, string(data)); diff != "" {
		t.Errorf("run go test ./problem -update (-want +got):\n%s", diff)
	}
}
