package native

import (
	"errors"
	"os"
	"slices"

	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
	"github.com/cacheon-go/cacheon/internal/worker"
)

// childFlag marks the child. A program that lacks the call reports this as an
// unknown flag, which names the cure.
const childFlag = "--main-must-call-native.ServeIfChild"

func isChild() bool { return len(os.Args) == 2 && os.Args[1] == childFlag }

// ServeIfChild must be the first call in main, and in TestMain, of a program that
// runs native kernels in a child. It returns at once in the program itself. In
// the child it serves the parent and then exits. It takes every [Host] that the
// program will pass to [New].
func ServeIfChild(hosts ...Host) {
	if isChild() {
		worker.Main(func() error { return serveKernel(hosts) })
	}
}

// child returns the command that starts a child for a job.
func (o Options) child(j job) (worker.Command, error) {
	if isChild() { // it would start children without end
		return worker.Command{}, errors.New("main must begin with native.ServeIfChild")
	}
	options := j.Image.Options
	if j.Plans != nil {
		for _, image := range j.Plans.Images {
			options = slices.Concat(options, image.Options)
		}
	}
	policy := o.Sandbox
	policy.Software = slices.Concat(policy.Software, nvrtcworker.Software(j.NVRTC, options), worker.InstallationOf(j.Driver))
	binary, err := worker.Program(o.Binary)
	return worker.Command{Args: []string{binary, childFlag}, Pass: []string{"CONDA_PREFIX"}, Launcher: o.Launcher, Sandbox: policy}, err
}
