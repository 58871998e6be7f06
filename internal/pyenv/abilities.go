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
	"slices"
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
		// nvcc describes the first toolkit, and oldest is the least major release of any.
		nvcc, oldest string
	)
	for _, t := range l.toolkits {
		out, _ := exec.CommandContext(ctx, t.nvcc, "--version").Output()
		if release := regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(string(out)); release != "" {
			nvcc, oldest = cmp.Or(nvcc, "nvcc "+release), min(cmp.Or(oldest, major(release)), major(release))
		}
	}
	launches := need{l.tritonHasHeaders() || len(l.toolkits) > 0, "this Triton has no cuda.h", setup}
	builds := []need{linux, {nvcc != "", "there is no nvcc with its headers", setup}, cxx, headers}
	matches := need{oldest <= major(l.cuda), "nvcc is newer than this Torch's CUDA " + l.cuda, "Put a toolkit for CUDA " + major(l.cuda) + " on PATH, or update the driver and run `cacheon setup`."}
	offline := ability("Triton kernels, without a GPU", "Triton "+l.versions["triton"], linux, triton)
	if offline.Can && l.versions["triton"] != arenaTriton {
		offline.Next = "The arena's is " + arenaTriton + ", which `cacheon setup --triton-version " + arenaTriton + "` installs."
	}
	return []Ability{
		ability("Torch kernels, on the CPU", "Torch "+l.versions["torch"]),
		offline,
		ability("that CUDA extensions build", nvcc, builds...),
		ability("that CuTe DSL kernels compile", "CuTe DSL "+l.versions["cutlass"], linux, need{l.versions["cutlass"] != "", "CuTe DSL is not installed", setup}),
		ability("nodes, caches and schedulers", "SGLang "+in.SGLang, need{in.SGLang != "", "SGLang is not set up", setup}),
		ability("numerics, graphs and speed on a GPU", fmt.Sprintf("%s, driver %s, CUDA %s", d.gpu, d.version, l.cuda), gpu...),
		ability("Triton kernels on a GPU", "Triton "+l.versions["triton"], append(gpu, triton, cc, headers, launches)...),
		ability("CUDA extensions on a GPU", nvcc, slices.Concat(gpu, builds, []need{matches})...),
	}
}
