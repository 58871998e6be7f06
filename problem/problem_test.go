package problem_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/cacheon-go/cacheon/problem"
	"github.com/google/go-cmp/cmp"
)

func Example() {
	err := fmt.Errorf("my_silu: %w", problem.List{
		problem.Errorf("file_missing", "kernels/a.py does not exist").At("manifest.toml", 7),
	}.Err())

	var list problem.List
	if errors.As(err, &list) {
		fmt.Println(list[0])
	}
	// Output: manifest.toml:7: error: kernels/a.py does not exist [file_missing]
}

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		"plain é 'q' \\ B′": "plain é 'q' \\ B′",
		"\x1b[2Jgone":       `\x1b[2Jgone`,
		"a\r\nb\t":          `a\r\nb\t`,
		"\u202egnp.py":      `\u202egnp.py`,
		"\xff\u009b":        `\xff\u009b`,
	} {
		if got := problem.Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestPromotion(t *testing.T) {
	bom := problem.Warnf("bom", "byte order mark")
	bom.ValidatorRefuses = true
	list := problem.List{bom, problem.Warnf("slip", "misspelt")}

	got := []int{len(list.ForValidator().Errors()), len(list.Strict().Errors()), len(list.Warnings())}
	if diff := cmp.Diff([]int{1, 2, 2}, got); diff != "" {
		t.Errorf("errors for the validator, errors when strict, warnings left (-want +got):\n%s", diff)
	}
	if err := list.Err(); err != nil {
		t.Errorf("warnings alone gave the error %v", err)
	}
}

func TestSorted(t *testing.T) {
	p := problem.Errorf("c", "m")
	got := problem.List{p.At("b", 1), p.At("a", 10), p.At("a", 9), p.At("b", 1)}.Sorted()
	if diff := cmp.Diff(problem.List{p.At("a", 9), p.At("a", 10), p.At("b", 1)}, got); diff != "" {
		t.Error(diff)
	}
}

func TestEmptyListIsAnArray(t *testing.T) {
	got, err := json.Marshal(problem.List(nil))
	if err != nil || string(got) != "[]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestParity(t *testing.T) {
	refused := func(code string) problem.Problem {
		p := problem.Warnf(code, "")
		p.ValidatorRefuses = true
		return p
	}
	ours := problem.Errorf("import", "")
	ours.Extra = true
	list := problem.List{refused("manifest_syntax"), refused("source_invalid"), refused("build_refused"), problem.Warnf("key_ignored", ""), ours}

	for stage, errors := range map[problem.Stage]int{problem.StageLoad: 1, problem.StageResolve: 2, problem.StagePublish: 2, problem.StageBuild: 3} {
		view := list.Parity(stage)
		if len(view) != 4 || len(view.Errors()) != errors || len(view.ForValidator().Errors()) != errors {
			t.Errorf("after %s, want 4 problems of which %d are errors, got\n%v", stage, errors, view)
		}
	}
	if len(list.Errors()) != 1 || ours.Stage() != problem.StageNone {
		t.Errorf("the filter changed its list, or our own finding has a stage:\n%v", list)
	}
}
