package compile

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

func exportsOf(rows ...manifest.Row) (exports []*direct.Export) {
	for _, row := range rows {
		if len(row.AOTExports) > 0 {
			for _, plan := range row.Artifact.Plans {
				exports = append(exports, plan.Steps...)
			}
		}
	}
	return exports
}

// checkExportNames refuses a file that is given for an export which the bundle lacks.
func checkExportNames(b *manifest.Bundle, files map[string]string) error {
	exports := exportsOf(b.Rows()...)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !slices.ContainsFunc(exports, func(e *direct.Export) bool { return e.Name == name }) {
			return fmt.Errorf("an image was given for the export %q, but the bundle has none of that name", name)
		}
	}
	return nil
}

// compileExports compiles the file that was given for each export of a row's launch plans.
func (r *Report) compileExports(ctx context.Context, row manifest.Row, opts Options) error {
	for _, export := range exportsOf(row) {
		file, kernels, problems := opts.ImageFiles[export.Name], len(r.Kernels), len(r.Problems)
		if file == "" {
			r.Problems = append(r.Problems, problem.Warnf(CodeIncomplete, "only the validator builds the export %s; to check its code, pass --cubin %[1]s=FILE", export.Name).In(row.Place()))
			continue
		}
		if err := r.compileFile(ctx, os.DirFS(filepath.Dir(file)), filepath.Base(file), opts); err != nil {
			return fmt.Errorf("the image of export %q: %w", export.Name, err)
		}
		if len(r.Problems) > problems {
			continue
		}
		image := new(cubin)
		if len(r.Kernels) > kernels {
			image, _ = readCUBIN(r.Kernels[kernels].Code.CUBIN) // it was read before
		}
		if why := misfit(export, image.functions); why != "" {
			r.Problems = append(r.Problems, problem.Errorf(string(verify.FaultLoad), "export %q: %s", export.Name, why).In(row.Place()))
		}
	}
	return nil
}

// misfit says why an image is not the one that an export describes, or "". Their kernels are matched in the order of their names.
func misfit(export *direct.Export, functions []function) string {
	if len(functions) != len(export.Kernels) {
		return fmt.Sprintf("the plan lists %d kernels, but the image has %d", len(export.Kernels), len(functions))
	}
	slices.SortFunc(functions, func(a, b function) int { return strings.Compare(a.name, b.name) })
	for i, want := range export.Kernels {
		var sizes []int
		for ordinal := range len(functions[i].parameters) {
			sizes = append(sizes, functions[i].parameters[ordinal])
		}
		if sizes != nil && !slices.Equal(sizes, want.ParameterSizes) {
			return fmt.Sprintf("kernel %q has parameter_sizes %v, but %s, which sorts in its place, has %v", want.Name, want.ParameterSizes, functions[i].name, sizes)
		}
	}
	return ""
}
