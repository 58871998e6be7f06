package pyenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// The releases that SGLang 0.5.20 pins, itself or through Torch.
const cudaRelease, cuteRelease = "13.0", "4.6.2"

// wheelToolkit is where NVIDIA's wheels put the toolkit, in a folder of packages.
const wheelToolkit = "nvidia/cu13"

// addCUDA gives an interpreter the cache's nvcc and CuTe DSL, which serve where it has none of its own.
func addCUDA(ctx context.Context, in *Interpreter, opts Options) error {
	cache, err := CacheDir(opts.CacheDir)
	if err != nil || runtime.GOOS != "linux" {
		return nil
	}
	dir := filepath.Join(cache, "python", fmt.Sprintf("cuda-%s-python%s", cudaRelease, in.minor()))
	if opts.CUDA && opts.Install && !isComplete(dir) && (len(in.Layout.toolkits) == 0 || in.Layout.versions["cutlass"] == "") {
		err := fill(ctx, dir, "nvcc "+cudaRelease+" and CuTe DSL "+cuteRelease, opts, func() error { return nil }, func() ([][]string, error) {
			// Torch's headers for CUDA include those of the three libraries.
			toolkit := "cuda-toolkit[nvcc,crt,nvvm,cccl,cudart,cublas,cusparse,cusolver]==" + cudaRelease + ".*"
			return [][]string{pip(in.Path, "--target", dir, toolkit, "nvidia-cuda-nvdisasm", "nvidia-cutlass-dsl[cu13]=="+cuteRelease)}, nil
		})
		if err != nil {
			return fmt.Errorf("installing NVIDIA's compilers: %w", err)
		}
	}
	if isComplete(dir) {
		l := &in.Layout
		l.lastPackages, l.software = dir, append(l.software, dir)
		l.toolkits = append(l.toolkits, whole(filepath.Join(dir, wheelToolkit, "bin", "nvcc"))...)
		if l.versions["cutlass"] == "" {
			l.versions["cutlass"] = cuteRelease
		}
	}
	return nil
}

// A toolkit is an nvcc with its headers.
type toolkit struct{ nvcc, include string }

// toolkits returns those within an interpreter's reach: first the user's, in the
// validator's order, and then those among its packages.
func (f facts) toolkits() []toolkit {
	var folders []string
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		folders = append(folders, filepath.Join(folder, "nvcc"))
	}
	roots := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda"}
	for _, packages := range f.Imports {
		roots = append(roots, filepath.Join(packages, wheelToolkit))
	}
	for _, root := range slices.Concat(roots, f.Prefixes) {
		folders = append(folders, filepath.Join(root, "bin", "nvcc"))
	}
	return whole(folders...)
}

// whole returns the toolkits of those nvccs that have their headers. Conda's Triton brings one that has not.
func whole(nvccs ...string) (found []toolkit) {
	for _, nvcc := range nvccs {
		real, err := filepath.EvalSymlinks(nvcc)
		if err != nil || !filepath.IsAbs(nvcc) || slices.ContainsFunc(found, func(t toolkit) bool { return t.nvcc == real }) {
			continue
		}
		for _, sub := range []string{"include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"} {
			if include := filepath.Join(filepath.Dir(filepath.Dir(real)), sub); exists(filepath.Join(include, "cuda_runtime.h")) {
				found = append(found, toolkit{real, include})
				break
			}
		}
	}
	return found
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// cudaEnviron names the toolkits for a worker, and makes up for what conda's Triton lacks.
func (l Layout) cudaEnviron(python string) (env []string) {
	var nvccs []string
	for _, t := range l.toolkits {
		nvccs = append(nvccs, t.nvcc)
	}
	env = append(env, "CACHEON_NVCC="+strings.Join(nvccs, string(os.PathListSeparator)), "CACHEON_LAST_PACKAGES="+l.lastPackages)
	if l.triton == "" {
		return env
	}
	ptxas := filepath.Join(filepath.Dir(python), "ptxas")
	if os.Getenv("TRITON_PTXAS_BLACKWELL_PATH") == "" && !exists(filepath.Join(l.triton, "backends/nvidia/bin/ptxas-blackwell")) && exists(ptxas) {
		env = append(env, "TRITON_PTXAS_BLACKWELL_PATH="+ptxas)
	}
	if !l.tritonHasHeaders() && len(l.toolkits) > 0 {
		env = append(env, "TRITON_CUDART_PATH="+l.toolkits[0].include)
	}
	return env
}

func (l Layout) tritonHasHeaders() bool {
	return exists(filepath.Join(l.triton, "backends/nvidia/include/cuda.h"))
}
