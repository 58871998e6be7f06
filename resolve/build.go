package resolve

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

const buildRefused = "build_refused"

// patchableFolder is the only part of FlashInfer that the validator's build patches.
const patchableFolder = "flashinfer/data/csrc/fused_moe/"

func isUnit(name string) bool { return pytext.Suffix(name) == ".cu" }

func buildsCUDA(b *manifest.Bundle) bool {
	return slices.ContainsFunc(b.RebuildSteps(), func(s manifest.RebuildStep) bool { return s.Feature == catalog.FeatureBuildCUDAExt })
}

// unbuiltImports warns of an import of a .cu file's module in a bundle that has no
// step to build it. Some rule sets accept such a bundle.
func unbuiltImports(b *manifest.Bundle, sources *closure.Closure) (list problem.List) {
	if step, _ := buildStep(b.Rules(), catalog.FeatureBuildCUDAExt); step.Required || buildsCUDA(b) {
		return nil
	}
	for _, name := range sources.Python {
		file, err := closure.Parse(b.Tree, name)
		if err != nil {
			continue
		}
		for _, stmt := range file.Imports {
			for alias := range stmt.Children(pyast.Items) {
				module := alias.Text
				if stmt.Is(pyast.ImportFrom) {
					module = stmt.Text
				}
				if unit := sources.Native[module]; unit != "" && len(list) < maxListed {
					list = append(list, problem.Warnf("import_unresolved", "this import will fail, since no step builds %s into a module", unit).In(closure.Place(name, file, stmt)).
						WithFix(`add rebuild.json with {"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}`))
				}
			}
		}
	}
	return list
}

// checkUnits refuses a CUDA build step that has only headers to build.
func checkUnits(b *manifest.Bundle, rows []manifest.Row) problem.List {
	first := slices.IndexFunc(rows, func(r manifest.Row) bool { return len(r.CUDASources) > 0 })
	if first < 0 || !buildsCUDA(b) || slices.ContainsFunc(rows, func(r manifest.Row) bool { return slices.ContainsFunc(r.CUDASources, isUnit) }) {
		return nil
	}
	return problem.List{problem.Errorf("feature_incomplete", "cuda_sources has only headers, so the CUDA build step has nothing to compile").
		In(rows[first].Place("cuda_sources")).WithFix("declare the .cu file that includes them")}
}

// checkBuild warns of what the validator accepts at intake, and so charges
// for, but refuses when it builds the bundle.
func checkBuild(b *manifest.Bundle, rows []manifest.Row) problem.List {
	var list problem.List
	patchedBy, seen := map[string]string{}, map[string]bool{}
	for _, p := range b.Patches() {
		if catalog.Feature(patchPrefix+p.Target) != catalog.FeatureFlashInferPatch || seen[p.Path] {
			continue
		}
		seen[p.Path] = true
		// Intake converts the patch's line ends to LF, but the build applies its bytes unchanged.
		if data, _ := b.File(p.Path); strings.Contains(data, "\r") && slices.ContainsFunc(p.Changes, func(c manifest.Change) bool { return !c.New }) {
			list = append(list, problem.Warnf(buildRefused, "the patch has CRLF or CR line ends, so the validator's build finds that it does not match the dependency's lines").
				At(p.Path, 0).WithFix("save it with LF line ends"))
		}
		for _, c := range p.Changes {
			if other, ok := patchedBy[c.Path]; ok {
				list = append(list, problem.Warnf(buildRefused, "%s changes %s too, and the validator's build refuses two patches to one file", other, c.Path).
					At(p.Path, c.Line).WithFix("merge the two changes into one patch"))
			} else if !strings.HasPrefix(c.Path, patchableFolder) {
				list = append(list, problem.Warnf(buildRefused, "the validator's build refuses a patch to %s", c.Path).
					At(p.Path, c.Line).WithFix("change only files under %s", patchableFolder))
			}
			patchedBy[c.Path] = p.Path
		}
	}
	for _, row := range rows {
		for i, name := range row.CUDASources {
			if buildsCUDA(b) && isUnit(name) && !seen[name] && !pytext.IsIdentifier(strings.TrimSuffix(path.Base(name), ".cu")) {
				list = append(list, problem.Warnf(buildRefused, "%s is built into a module of its own name, and the validator's build refuses a name that is no Python identifier", name).
					In(row.Place("cuda_sources", strconv.Itoa(i))).WithFix("rename the file, with letters, digits and underscores only"))
			}
			seen[name] = true
		}
	}
	return list
}
