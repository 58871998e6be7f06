package python

import (
	"context"

	"github.com/cacheon-go/cacheon/internal/pyenv"
)

// Errors that mean that the machine lacks something. They are never a bundle's fault.
var (
	// ErrNoTorch means that no Python interpreter with Torch was found.
	ErrNoTorch = pyenv.ErrNoTorch
	// ErrNoTriton means that the interpreter has Torch but not Triton.
	ErrNoTriton = pyenv.ErrNoTriton
	// ErrNoSGLang means that no interpreter with SGLang was found.
	ErrNoSGLang = pyenv.ErrNoSGLang
)

// An Interpreter is a Python that can import Torch. [Find] returns one.
type Interpreter struct {
	Path    string `json:"path"`
	Version string `json:"version"`
	// Triton reports whether Triton is installed beside Torch.
	Triton bool `json:"triton"`
	// SGLang is the release of SGLang that it can import, if it has one.
	SGLang string `json:"sglang,omitempty"`

	layout pyenv.Layout
}

// FindOptions says where [Find] looks and what it may install. The zero value installs nothing.
type FindOptions struct {
	// Path names the interpreter, or the folder of its environment. It overrides CACHEON_PYTHON.
	Path string
	// Triton asks for an interpreter that has Triton too.
	Triton bool
	// TritonVersion, such as "3.6", asks for that release. An environment that is installed
	// without it gets the arena's, or the newest that the GPU's driver can run.
	TritonVersion string
	// SGLang asks for one that has SGLang too. If it has none of its own, a
	// release that runs on a CPU is installed for it, in the cache.
	SGLang bool
	// CUDA, with Install, puts nvcc and CuTe DSL in the cache unless the interpreter has both.
	// Once there, they serve every interpreter that has none of its own.
	CUDA bool
	// Tools asks for ruff and mypy too, which only work on this module needs.
	Tools bool
	// Install allows a new environment in the cache when no interpreter fits.
	Install bool
	// CacheDir holds installed environments. Empty means CACHEON_CACHE, or else
	// the folder cacheon in the user's cache.
	CacheDir string
	// Progress is told what is being installed.
	Progress func(line string)
	// Output receives the installer's own output, one line at a time.
	Output func(line string)
}

// Find returns the first interpreter that has Torch, looking at opts.Path, the
// variable CACHEON_PYTHON, the cache and PATH, in that order. An interpreter
// that was named is never passed over for another. Of the others, one that can
// use the machine's GPU comes first. Find does not import Torch, so it takes
// milliseconds unless it installs.
//
// When nothing fits, the error wraps [ErrNoTorch], [ErrNoTriton] or [ErrNoSGLang], and says what to do.
func Find(ctx context.Context, opts FindOptions) (*Interpreter, error) {
	in, err := pyenv.Find(ctx, pyenv.Options(opts))
	if err != nil {
		return nil, err
	}
	return &Interpreter{Path: in.Path, Version: in.Version, Triton: in.Triton, SGLang: in.SGLang, layout: in.Layout}, nil
}

// An Ability says whether one kind of check can be made on this machine.
type Ability struct {
	Check string `json:"check"`
	Can   bool   `json:"can"`
	// Note names what the check is made with, or what is lacking.
	Note string `json:"note"`
	// Next says how to get what is lacking.
	Next string `json:"next,omitempty"`
}

// Abilities says what can be checked with an interpreter that [Find] returned. It looks
// at what is installed and at the driver's release, and runs no kernel.
func (in *Interpreter) Abilities(ctx context.Context) (list []Ability) {
	if in == nil {
		return nil
	}
	for _, a := range (&pyenv.Interpreter{Path: in.Path, Triton: in.Triton, SGLang: in.SGLang, Layout: in.layout}).Abilities(ctx) {
		list = append(list, Ability(a))
	}
	return list
}
