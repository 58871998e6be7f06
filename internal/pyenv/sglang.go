package pyenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// sglangRelease is the one that is installed. Three of the published arenas pin it.
const sglangRelease = "0.5.20"

// sglangNeeds returns what SGLang imports in order to run a model on a CPU. Its
// own requirements add gigabytes of CUDA libraries. The two pins are its own.
func sglangNeeds() []string {
	return strings.Fields(`transformers==5.12.1 tokenizers==0.22.2 aiohttp dill einops fastapi msgspec orjson
		pillow psutil pybase64 pydantic pyzmq requests setproctitle tqdm xxhash`)
}

// findSGLang returns an interpreter that has SGLang itself or, failing that, one
// with Torch for which the cache holds SGLang in a folder of its own.
func findSGLang(ctx context.Context, opts Options) (*Interpreter, error) {
	opts.Triton = opts.Triton || runtime.GOOS == "linux" // SGLang imports it there
	if opts.Path == "" && os.Getenv("CACHEON_PYTHON") == "" {
		for _, name := range []string{"python3", "python"} {
			if path, err := exec.LookPath(name); err == nil {
				if f, err := probe(ctx, path); err == nil && f.Versions["sglang"] != "" && f.meets(opts) == nil && (f.CUDA != "" || !findDriver(ctx).runs("12")) {
					return f.interpreter(f.Executable), nil
				}
			}
		}
	}
	in, err := findTorch(ctx, opts)
	if err != nil || in.SGLang != "" {
		return in, err
	}
	cache, err := CacheDir(opts.CacheDir)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "python", fmt.Sprintf("sglang-%s-python%s", sglangRelease, in.minor()))
	if !isComplete(dir) {
		if !opts.Install {
			return nil, fmt.Errorf("%w was found: pass --install-torch, or run `cacheon setup`, to install it in your cache", ErrNoSGLang)
		}
		if err := installSGLang(ctx, in.Path, dir, opts); err != nil {
			return nil, fmt.Errorf("%w: installing it: %w", ErrNoSGLang, err)
		}
	}
	in.SGLang, in.Layout.packages = sglangRelease, dir
	in.Layout.software = append(in.Software(), dir)
	return in, nil
}

func installSGLang(ctx context.Context, python, dir string, opts Options) error {
	into := func(args ...string) []string {
		return pip(python, append([]string{"--no-compile", "--target", dir}, args...)...)
	}
	// Workers cannot write byte code. Most of these two packages is models that SGLang never imports.
	// One file that a Python cannot compile, such as a test of another version's syntax, does no harm.
	const compile = "import compileall, re, sys; compileall.compile_dir(sys.argv[1], rx=re.compile(sys.argv[2]), quiet=2, workers=0)"
	const unused = `multimodal_gen|sglang/test|transformers/models/.*/mod(eling|ular)_(?!auto|llama\.)`
	return fill(ctx, dir, "SGLang "+sglangRelease, opts, func() error { return nil }, func() ([][]string, error) {
		return [][]string{
			into(sglangNeeds()...),
			// SGLang is published for recent Linux alone, but all of it that runs here is Python.
			into("--no-deps", "--platform", "manylinux_2_34_x86_64", "--python-version", "3.12", "sglang=="+sglangRelease),
			{python, "-I", "-c", compile, dir, unused},
		}, nil
	})
}
