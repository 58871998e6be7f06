package native

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// childFlag marks the child. A program that lacks the call reports this as an
// unknown flag, which names the cure.
const childFlag = "--main-must-call-native.ServeIfChild"

// What a child is for follows childFlag.
const kernelJob, sourceJob = "kernel", "source"

func isChild() bool { return len(os.Args) == 3 && os.Args[1] == childFlag }

// ServeIfChild must be the first call in main, and in TestMain, of a program that
// runs native kernels or NVRTC in a child. It returns at once in the program
// itself. In the child it serves the parent and then exits. It takes every [Host]
// that the program will pass to [New].
func ServeIfChild(hosts ...Host) {
	if !isChild() {
		return
	}
	err := sandbox.Narrow()
	if err == nil && os.Args[2] == sourceJob {
		err = worker.Answer(sourceRequest.answer)
	} else if err == nil {
		err = serveKernel(hosts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// child returns the command that starts a child for a job.
func (o Options) child(job string) (_ worker.Command, err error) {
	if isChild() { // it would start children without end
		return worker.Command{}, errors.New("main must begin with native.ServeIfChild")
	}
	binary := absolute(o.Binary)
	if binary == "" {
		binary, err = os.Executable()
	}
	policy := o.Sandbox
	policy.Software = slices.Concat(policy.Software, library(o.nvrtcPath()), library(o.driverPath()))
	return worker.Command{Args: []string{binary, childFlag, job}, Pass: []string{"CONDA_PREFIX"}, Launcher: o.Launcher, Sandbox: policy}, err
}

// library returns what must be readable to load a library, given as its file, its
// folder or the root of its toolkit.
func library(path string) []string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		software := worker.Installation(path)
		files, _ := filepath.Glob(filepath.Join(path, "libnvrtc*"))
		for _, file := range files {
			software = append(software, worker.InstallationOf(file)...)
		}
		return software
	}
	return worker.InstallationOf(path)
}

func (o Options) driverPath() string { return absolute(cmp.Or(o.Driver, os.Getenv("CACHEON_LIBCUDA"))) }

func (o Options) nvrtcPath() string { return absolute(cmp.Or(o.NVRTC, os.Getenv("CACHEON_NVRTC"))) }

// absolute keeps a path valid in the child's folder. A bare name that is no file
// here is left to the system's search.
func absolute(path string) string {
	if _, err := os.Stat(path); err != nil && !strings.ContainsRune(path, filepath.Separator) {
		return path
	}
	abs, _ := filepath.Abs(path)
	return cmp.Or(abs, path)
}
