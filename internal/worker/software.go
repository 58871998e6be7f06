package worker

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Installation returns the parts of an installation, such as a Python environment
// or a CUDA toolkit, that hold software. The rest of root is left out, as it may be
// a project or a home folder.
func Installation(root string) (parts []string) {
	if !filepath.IsAbs(root) {
		return nil
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		switch name := entry.Name(); name {
		case "bin", "lib", "lib64", "libexec", "include", "nvvm", "targets", "pyvenv.cfg":
			parts = append(parts, filepath.Join(root, name))
		default:
			if strings.HasSuffix(name, "-linux-gnu") { // a compiler's own headers and libraries
				parts = append(parts, filepath.Join(root, name))
			}
		}
	}
	return parts
}

// InstallationOf returns a program or library with the installation that holds it,
// and the same for the file that it links to.
func InstallationOf(file string) []string {
	real, err := filepath.EvalSymlinks(file)
	if err != nil || !filepath.IsAbs(file) {
		return nil
	}
	parts := append(Installation(filepath.Dir(filepath.Dir(real))), real)
	return append(parts, Installation(filepath.Dir(filepath.Dir(file)))...)
}

// toolchain returns the compilers and libraries that a child's environment leads it to.
func toolchain(env []string) (software []string) {
	for _, pair := range env {
		switch name, value, _ := strings.Cut(pair, "="); name {
		case "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX":
			software = append(software, Installation(value)...)
		case "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PYTHONPATH", "TRITON_LIBCUDA_PATH", "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH":
			for _, path := range filepath.SplitList(value) {
				if filepath.IsAbs(path) {
					software = append(software, path)
				}
			}
		}
	}
	for _, name := range []string{os.Getenv("CC"), "cc", "gcc", "g++", "clang", "as", "ld", "nvcc", "ptxas", "ninja"} {
		if path, err := exec.LookPath(name); err == nil {
			software = append(software, InstallationOf(path)...)
		}
	}
	return software
}
