package compile

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/nvrtcworker"
)

// DefaultTimeout is the limit on one compilation if [Options.Timeout] is zero.
const DefaultTimeout = 10 * time.Minute

// Options says what to compile for. The zero value compiles for the default arena.
type Options struct {
	// Arena supplies the architecture, unless Architecture, such as "sm90", replaces it.
	Arena        *catalog.Arena
	Architecture string
	// Timeout limits the compilation of one CUDA file.
	Timeout time.Duration
	// Strict makes warnings errors, except those about what this machine lacks.
	Strict bool
	// SASS has each kernel's machine code disassembled.
	SASS bool
	// ImageFiles names the CUBIN, PTX or .cu file of each export of a launch plan.
	ImageFiles map[string]string
	// NVRTC is [nvrtc.Compile]. If it is nil, that runs in a contained child.
	NVRTC func(context.Context, nvrtc.Program) (*nvrtc.Result, error)
	// Toolkit builds what NVRTC cannot, and disassembles. It may be nil.
	Toolkit Toolkit
	// Progress is told what is about to be compiled.
	Progress func(string)
}

// complete fills in the defaults, and spells the architecture as manifests do.
func (o Options) complete() (Options, error) {
	if o.Arena == nil {
		o.Arena = catalog.DefaultArena()
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	if o.NVRTC == nil {
		o.NVRTC = nvrtcworker.Compiler{}.Compile
	}
	if o.Toolkit == nil {
		o.Toolkit = noToolkit{}
	}
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	written := cmp.Or(o.Architecture, o.Arena.Architecture, catalog.DefaultArena().Architecture)
	match := regexp.MustCompile(`^(?:sm[_-]?)?([1-9]\d?)\.?(\d)[af]?$`).FindStringSubmatch(strings.ToLower(strings.TrimSpace(written)))
	if match == nil {
		return o, fmt.Errorf("%q is no architecture: write one like sm90 or sm103", written)
	}
	o.Architecture = "sm" + match[1] + match[2]
	return o, nil
}
