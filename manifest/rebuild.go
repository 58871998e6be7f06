package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/document"
	"github.com/cacheon-go/cacheon/problem"
)

// A RebuildStep is a build step that rebuild.json asks of the validator.
type RebuildStep struct {
	Feature catalog.Feature `json:"feature"`
	// Path, PatcherID and PatcherSHA256 identify the validator's script.
	Path          string `json:"path"`
	PatcherID     string `json:"patcher_id"`
	PatcherSHA256 string `json:"patcher_sha256"`
	// Line is the step's line in rebuild.json.
	Line int `json:"line"`
}

const patcherFolder = "cacheon/patchers/"

// patchers lists the validator's scripts in the order in which they run.
var patchers = [...]RebuildStep{
	{Feature: catalog.FeatureApplyDepPatch, Path: patcherFolder + "apply_dep_patch.py", PatcherID: "cacheon.apply-dep-patch.v1",
		PatcherSHA256: "e0e019b342ab78b725aa4d032cc790455fbf17627dd05c109f49527ed4fc619d"},
	{Feature: catalog.FeatureBuildCUDAExt, Path: patcherFolder + "build_cuda_ext.py", PatcherID: "cacheon.build-cuda-ext.v1",
		PatcherSHA256: "77bf763135705e7b80082a8ffde001a13fdbe646b7412927d60b5f154c9cd180"},
	{Feature: catalog.FeatureBuildCuteCubin, Path: patcherFolder + "build_cute_cubin.py", PatcherID: "cacheon.build-cute-cubin.v1",
		PatcherSHA256: "48b7a7617a046976abc5e00534f086196f689ef99047b27a1e827ec99b5908c0"},
}

// readSteps returns the valid steps of rebuild.json, in running order.
func (l *loader) readSteps() []RebuildStep {
	const code = "rebuild_invalid"
	const form = `write {"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}, with any of apply_dep_patch.py, build_cuda_ext.py and build_cute_cubin.py`
	fail := func(line int, format string, args ...any) {
		l.add(problem.Errorf(code, format, args...).At(rebuildFile, line).WithFix(form))
	}
	data, ok := l.File(rebuildFile)
	if !ok {
		if _, exists := l.entries[rebuildFile]; exists {
			fail(0, "it is not a regular file")
		}
		return nil
	}
	doc := l.parse(code, rebuildFile, data, document.ParseJSON)
	if doc == nil {
		return nil
	}
	for _, repeat := range doc.Repeats {
		fail(repeat.Line, "the key %.60q is repeated", repeat.Key)
	}
	object, _ := doc.Value.(map[string]any)
	if _, ok := object["steps"].([]any); !ok || len(object) != 1 {
		fail(0, `the file must be an object whose only key is "steps", a list; it is %s`, document.Describe(doc.Value))
	}
	var steps []RebuildStep
	for i, table := range tablesOf(object["steps"]) {
		line := doc.Line("steps", strconv.Itoa(i))
		name, ok := table["path"].(string)
		kind, _ := table["type"].(string)
		step, known := patcher(name)
		switch {
		case !ok || len(table) != 2 || kind != "repo_python":
			fail(line, `a step must have "type": "repo_python", a "path", and nothing else`)
		case !known:
			fail(line, "%.100q is not one of the validator's build scripts, and a bundle cannot bring its own", name)
		case slices.ContainsFunc(steps, func(s RebuildStep) bool { return s.Path == step.Path }):
			fail(line, "the step %s is listed twice", step.Path)
		default:
			step.Line = line
			steps = append(steps, step)
		}
	}
	slices.SortFunc(steps, func(a, b RebuildStep) int { return strings.Compare(a.Path, b.Path) })
	return steps
}

func patcher(written string) (RebuildStep, bool) {
	parts := slices.DeleteFunc(strings.Split(written, "/"), func(s string) bool { return s == "" || s == "." })
	name := strings.Join(parts, "/")
	for _, step := range patchers {
		if !strings.HasPrefix(written, "/") && (step.Path == name || step.Path == patcherFolder+name) {
			return step, true
		}
	}
	return RebuildStep{}, false
}
