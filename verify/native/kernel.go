package native

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
	"github.com/cacheon-go/cacheon/verify/sandbox"
)

// Options say where a kernel runs. The zero value runs it on the first GPU, in a
// child that is this program.
type Options struct {
	// InProcess runs the kernel with no child, which is for kernels that you
	// trust. After a fault this process cannot use CUDA again, and after a
	// time-out the kernel keeps running.
	InProcess bool
	// Binary is the child, if not this program. It must call [ServeIfChild].
	Binary string
	// Sandbox contains the child. A [Host] that reads files needs them named here.
	Sandbox sandbox.Policy
	// Launcher is a command put before the child's, such as a further sandbox. In it
	// {dir} stands for the child's private folder. It must keep descriptor 3 open.
	Launcher []string
	// GPU is the device's ordinal.
	GPU int
	// Driver and NVRTC say where those libraries are, if not in the usual places;
	// see [cuda.Load] and [github.com/cacheon-go/cacheon/cuda/nvrtc.Load].
	Driver, NVRTC string
}

// New returns the kernel that host launches from image. It serves any slot that
// runs on one rank.
func New(image Image, host Host, opts Options) verify.Kernel {
	return &kernel{job: job{Host: host.Name, Image: image}, host: host, opts: opts}
}

type kernel struct {
	job  job
	host Host
	opts Options
}

// A job tells a child which kernel to run, and on which device.
type job struct {
	GPU    int    `json:"gpu"`
	Driver string `json:"driver,omitempty"`
	NVRTC  string `json:"nvrtc,omitempty"`
	Host   string `json:"host,omitempty"`
	Image  Image  `json:"image,omitzero"`
	Plans  *plans `json:"plans,omitempty"` // in place of Host and Image
}

func (k *kernel) Start(ctx context.Context, setup verify.Setup) (verify.Session, error) {
	switch {
	case setup.Device == verify.CPU:
		return nil, errors.New("a native kernel runs on a GPU, not on the CPU")
	case setup.Ranks != 1 || setup.Group:
		return nil, fmt.Errorf("a native kernel runs on one rank, and %s needs a group", setup.Slot)
	}
	j := k.job
	j.GPU = k.opts.GPU
	j.Driver = worker.Absolute(cmp.Or(k.opts.Driver, os.Getenv("CACHEON_LIBCUDA")))
	j.NVRTC = nvrtcworker.Library(k.opts.NVRTC)
	if k.opts.InProcess {
		return startInProcess(ctx, func() (*runner, error) { return j.open(k.host) }), nil
	}
	child, err := k.opts.child(j)
	if err != nil {
		return nil, err
	}
	return remote.Launch(ctx, child, setup, j)
}

// serveKernel is the main loop of a child that runs a kernel.
func serveKernel(hosts []Host) error {
	return remote.Serve(func(_ verify.Setup, payload json.RawMessage) (remote.Runner, error) {
		var j job
		if err := json.Unmarshal(payload, &j); err != nil {
			return nil, err
		}
		host, err := j.findHost(hosts)
		if err != nil {
			return nil, err
		}
		return j.open(host)
	})
}

func (j *job) findHost(hosts []Host) (Host, error) {
	named := slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return h.Name != j.Host })
	if j.Plans != nil {
		return Host{}, nil
	}
	if len(named) != 1 {
		return Host{}, fmt.Errorf("native.ServeIfChild must be given one host named %q, and was given %d", j.Host, len(named))
	}
	return named[0], nil
}

// open starts the driver, and any compilation beside it.
func (j *job) open(host Host) (*runner, error) {
	driver := sync.OnceValues(func() (*cuda.Driver, error) { return cuda.Load(j.Driver) })
	start := func(im Image) *build {
		return startBuild(im, j.NVRTC, func() (cuda.Device, error) {
			d, err := driver()
			if err != nil {
				return cuda.Device{}, err
			}
			return d.Device(j.GPU)
		})
	}
	p, err := j.program(host, start)
	if err != nil {
		return nil, err
	}
	d, err := driver()
	if err != nil {
		return nil, fmt.Errorf("a native kernel needs a GPU: %w", err)
	}
	return newRunner(d, j.GPU, p)
}

func (j *job) program(host Host, start func(Image) *build) (program, error) {
	switch a := host.Alignment; {
	case j.Plans != nil:
		return j.Plans.program(start)
	case host.Entry == nil:
		return nil, errors.New("the host has no Entry")
	case a < 0 || a > 256 || a&(a-1) != 0:
		return nil, fmt.Errorf("the host's Alignment is %d, not a power of two up to 256", a)
	}
	return &hosted{host: host, name: cmp.Or(j.Image.Name, "the image"), build: start(j.Image)}, nil
}
