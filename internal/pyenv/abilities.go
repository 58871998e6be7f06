package pyenv

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
)

// An Ability is converted to python.Ability, which documents it.
type Ability struct {
	Check      string
	Can        bool
	Note, Next string
}

// Abilities says what can be checked with the interpreter on this machine, from what is installed.
func (in *Interpreter) Abilities(ctx context.Context) []Ability {
	l := in.Layout
	type need struct {
		met        bool
		lack, next string
	}
	ability := func(check, with string, needs ...need) Ability {
		for _, n := range needs {
			if !n.met {
				return Ability{check, false, n.lack, n.next}
			}
		}
		return Ability{check, true, with, ""}
	}
	const setup = "Run `cacheon setup`."
	var (
		linux   = need{runtime.GOOS == "linux", "it is published for Linux only", "Use a Linux machine or container."}
		triton  = need{in.Triton, "Triton is not installed", "Run `cacheon setup --triton`."}
		headers = need{exists(filepath.Join(l.include, "Python.h")), "Python's headers are missing", "Install them, as with `apt install python3-dev`."}
		cxx     = need{lookPath("g++") != "", "g++ is missing", "Install it, as with `apt install g++`."}
		cc      = need{lookPath(os.Getenv("CC"), "gcc", "clang") != "", "there is no C compiler", "Install one, as with `apt install gcc`."}
		d       = findDriver(ctx)
		gpu     = []need{
			{d.gpu != "", "nvidia-smi finds no GPU", "Run these on a machine that has one."},
			{d.runs("12") || d.runs(l.cuda), "the driver " + d.version + " is too old", "Update it to 580 or later."},
			{l.cuda != "", "this Torch was built for the CPU", "Name no interpreter, and run `cacheon setup`."},
			{d.runs(l.cuda), fmt.Sprintf("this Torch needs driver %d, not %s", leastDriver(l.cuda), d.version), "Update the driver, or name no interpreter and run `cacheon setup`."},
		}
		nvcc string
	)
	if len(l.toolkits) > 0 {
		out, _ := exec.CommandContext(ctx, l.toolkits[0].nvcc, "--version").Output()
		nvcc = "nvcc " + cmp.Or(regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(string(out)), "at "+l.toolkits[0].nvcc)
	}
	launches := need{l.tritonHasHeaders() || len(l.toolkits) > 0, "this Triton has no cuda.h", setup}
	return []Ability{
		ability("Torch kernels, on the CPU", "Torch "+l.versions["torch"]),
		ability("Triton kernels, without a GPU", "Triton "+l.versions["triton"], linux, triton),
		ability("that CUDA extensions build", nvcc, linux, need{nvcc != "", "there is no nvcc with its headers", setup}, cxx, headers),
		ability("that CuTe DSL kernels compile", "CuTe DSL "+l.versions["cutlass"], linux, need{l.versions["cutlass"] != "", "CuTe DSL is not installed", setup}),
		ability("nodes, caches and schedulers", "SGLang "+in.SGLang, need{in.SGLang != "", "SGLang is not set up", setup}),
		ability("numerics, graphs and speed on a GPU", fmt.Sprintf("%s, driver %s, CUDA %s", d.gpu, d.version, l.cuda), gpu...),
		ability("Triton kernels on a GPU", "Triton "+l.versions["triton"], append(gpu, triton, cc, headers, launches)...),
	}
}
