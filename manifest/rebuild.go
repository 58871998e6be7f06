package manifest

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/problem"
)

// A RebuildStep is a build step that rebuild.json asks of the validator.
type RebuildStep struct {
	Feature catalog.Feature `json:"feature"`
	// Path, PatcherID and PatcherSHA256 identify the validator's script.
	Path          string `json:"path"`
	PatcherID     string `json:"patcher_id"`
	PatcherSHA256 string `json:"patcher_sha256"`
	// Place is where rebuild.json lists the step.
	Place problem.Place `json:"-"`
}

// readSteps returns the valid steps of rebuild.json, in running order.
func (l *loader) readSteps() []RebuildStep {
	const code = "rebuild_invalid"
	known := l.catalog.Format().BuildSteps
	var scripts []string
	for _, step := range known {
		scripts = append(scripts, path.Base(step.Path))
	}
	fail := func(at problem.Place, format string, args ...any) {
		l.add(problem.Errorf(code, format, args...).In(at).
			WithFix(`write {"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}; the scripts are %s`, strings.Join(scripts, ", ")))
	}
	data, ok := l.File(rebuildFile)
	if !ok {
		if _, exists := l.entries[rebuildFile]; exists {
			fail(problem.Place{Path: rebuildFile}, "it is not a regular file")
		}
		return nil
	}
	doc := l.parse(code, rebuildFile, data, document.ParseJSON)
	if doc == nil {
		return nil
	}
	for key, at := range doc.Repeats {
		fail(at, "the key %.60q is repeated", key)
	}
	object, _ := doc.Value.(map[string]any)
	if _, ok := object["steps"].([]any); !ok || len(object) != 1 {
		fail(problem.Place{Path: rebuildFile}, `the file must be an object whose only key is "steps", a list; it is %s`, document.Describe(doc.Value))
	}
	var steps []RebuildStep
	for i, table := range tablesOf(object["steps"]) {
		at := doc.Place("steps", strconv.Itoa(i))
		name, ok := table["path"].(string)
		kind, _ := table["type"].(string)
		step, found := patcher(known, name)
		switch {
		case !ok || len(table) != 2 || kind != "repo_python":
			fail(at, `a step must have "type": "repo_python", a "path", and nothing else`)
		case !found:
			fail(at, "%.100q is not one of the validator's build scripts, and a bundle cannot bring its own", name)
		case slices.ContainsFunc(steps, func(s RebuildStep) bool { return s.Path == step.Path }):
			fail(at, "the step %s is listed twice", step.Path)
		default:
			step.Place = at
			steps = append(steps, step)
		}
	}
	order := func(s RebuildStep) int { return slices.Index(scripts, path.Base(s.Path)) }
	slices.SortFunc(steps, func(a, b RebuildStep) int { return order(a) - order(b) })
	return steps
}

func patcher(known []catalog.BuildStep, written string) (RebuildStep, bool) {
	parts := slices.DeleteFunc(strings.Split(written, "/"), func(s string) bool { return s == "" || s == "." })
	name := strings.Join(parts, "/")
	for _, step := range known {
		if !strings.HasPrefix(written, "/") && (step.Path == name || path.Base(step.Path) == name) {
			return RebuildStep{Feature: step.Feature, Path: step.Path, PatcherID: step.PatcherID, PatcherSHA256: step.PatcherSHA256}, true
		}
	}
	return RebuildStep{}, false
}
