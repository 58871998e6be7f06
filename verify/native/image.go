package native

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/cuda/nvrtc"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/verify"
)

// maxImage is the validator's limit on a CUBIN.
const maxImage = 1 << 30

// An Image is device code: CUDA C++ source, PTX, a CUBIN or a fatbin. Which one
// is told from its content. Source is compiled by NVRTC for the GPU at hand.
type Image struct {
	// Name is the file name that messages give.
	Name string `json:"name"`
	Data []byte `json:"data"`
	// Headers and Options go to NVRTC; see [nvrtc.Program].
	Headers map[string]string `json:"headers,omitempty"`
	Options []string          `json:"options,omitempty"`
}

// OpenImage reads an image of at most 1 GiB from a file. Source may include the
// headers that lie beside it.
func OpenImage(file string) (Image, error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return Image{}, err
	case info.IsDir():
		return Image{}, fmt.Errorf("%s is a folder, not a CUBIN, PTX or .cu file", file)
	case info.Size() > maxImage:
		return Image{}, fmt.Errorf("%s is larger than 1 GiB", file)
	}
	f, err := os.Open(file)
	if err != nil {
		return Image{}, err
	}
	defer f.Close()
	im := Image{Name: filepath.Base(file)}
	switch im.Data, err = io.ReadAll(io.LimitReader(f, maxImage+1)); {
	case err != nil:
		return Image{}, err
	case len(im.Data) == 0 || len(im.Data) > maxImage:
		return Image{}, fmt.Errorf("%s is empty or larger than 1 GiB", file)
	case im.isSource():
		dir, err := filepath.Abs(filepath.Dir(file))
		im.Options = []string{"--include-path=" + dir}
		return im, err
	}
	return im, nil
}

func isELF(data []byte) bool { return bytes.HasPrefix(data, []byte("\x7fELF")) }

func (im Image) isSource() bool {
	if isELF(im.Data) || bytes.HasPrefix(im.Data, []byte("\x50\xed\x55\xba")) {
		return false
	}
	// PTX opens with its version, after any comments.
	if regexp.MustCompile(`\A\x{FEFF}?(?:\s+|//.*\n|/\*(?s:.*?)\*/)*\.version\s`).Match(im.Data[:min(len(im.Data), 64<<10)]) {
		return false
	}
	ext := strings.ToLower(path.Ext(im.Name))
	return ext != ".ptx" && ext != ".cubin" && ext != ".fatbin"
}

// control returns a kernel of ours that needs the toolkit's headers if the image does.
// If it fails to compile too, the fault is the machine's.
func (im Image) control() Image {
	source := `extern "C" __global__ void trial(int *p) { *p = 1; }`
	texts := slices.AppendSeq([]string{string(im.Data)}, maps.Values(im.Headers))
	if slices.ContainsFunc(texts, regexp.MustCompile(`(?m)^\s*#\s*include\s*[<"](cuda|cooperative_groups|mma\.h)`).MatchString) {
		source = "#include <cuda_fp16.h>\n" + source
	}
	return Image{Name: "trial.cu", Data: []byte(source)}
}

// A build is an image that may still be compiling.
type build struct {
	done  chan struct{}
	code  []byte
	fault *verify.Fault
	// control compiles a kernel of ours as the image was. It is nil unless the image is source.
	control func() ([]byte, *verify.Fault)
}

// startBuild compiles the image, if it is source, while the driver starts. The
// device is asked for last, so that NVRTC loads in the meantime too.
func startBuild(im Image, nvrtcPath string, device func() (cuda.Device, error)) *build {
	b := &build{done: make(chan struct{})}
	go func() {
		defer close(b.done)
		if b.code = []byte(plain.Unmarked(string(im.Data))); im.isSource() {
			b.control = func() ([]byte, *verify.Fault) { return compile(im.control(), nvrtcPath, device) }
			if b.code, b.fault = compile(im, nvrtcPath, device); b.fault != nil && b.fault.Blame == verify.BlameCandidate {
				if _, fault := b.control(); fault != nil {
					b.fault = unavailable(fmt.Errorf("NVRTC cannot compile a kernel of ours here either: %s", fault.Message))
				}
			}
		}
	}()
	return b
}

func compile(im Image, nvrtcPath string, device func() (cuda.Device, error)) ([]byte, *verify.Fault) {
	compiler, err := nvrtc.Load(nvrtcPath)
	if err != nil {
		return nil, unavailable(err)
	}
	dev, err := device()
	if err != nil {
		return nil, unavailable(err)
	}
	arch := dev.Arch()
	if dev.Major >= 9 {
		arch += "a" // all the instructions of this very GPU, as the validator's builds have
	}
	out, err := compiler.Compile(context.Background(), nvrtc.Program{Name: im.Name, Source: string(im.Data), Headers: im.Headers, Arch: arch, Options: im.Options})
	if err == nil {
		return out.CUBIN, nil
	}
	refusal, ok := errors.AsType[*nvrtc.CompileError](err)
	if !ok {
		return nil, unavailable(err)
	}
	fault := &verify.Fault{Kind: verify.FaultCompile, Blame: verify.BlameCandidate, Message: refusal.Log}
	for _, d := range refusal.Diagnostics {
		if d.Severity == "error" && d.Line > 0 {
			fault.Trace = []verify.Frame{{Path: d.File, Line: d.Line}}
			break
		}
	}
	return nil, fault
}

// load waits for the build and loads its code.
func (b *build) load(gpu *cuda.Context, name string) (*cuda.Module, error) {
	if <-b.done; b.fault != nil {
		return nil, b.fault
	}
	m, err := gpu.LoadLibrary(b.code)
	if err == nil {
		return m, nil
	}
	fault := faultOf(fmt.Errorf("%s: %w", name, err))
	switch {
	case b.control != nil && !b.controlLoads(gpu):
		fault = unavailable(fmt.Errorf("the driver does not load what this NVRTC compiles, ours or %s: %w", name, err))
		fault.Fix = "use an NVRTC no newer than the driver, through CACHEON_NVRTC, or update the driver"
	case errors.Is(err, cuda.ErrNoBinaryForGPU), errors.Is(err, cuda.ErrUnsupportedPTXVersion):
		fault.Fix = fmt.Sprintf("build it for %s with a toolkit no newer than the driver, or give its source", gpu.Device().Arch())
	case fault.Kind == verify.FaultRaised:
		fault.Kind = verify.FaultLoad
	}
	return nil, fault
}

func (b *build) controlLoads(gpu *cuda.Context) bool {
	code, fault := b.control()
	if fault != nil {
		return false
	}
	m, err := gpu.LoadLibrary(code)
	return err == nil && m.Close() == nil
}
