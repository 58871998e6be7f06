package pyenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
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
	opts.SGLang = false
	opts.Triton = opts.Triton || runtime.GOOS == "linux" // SGLang imports it there
	if opts.Path == "" && os.Getenv("CACHEON_PYTHON") == "" {
		for _, name := range []string{"python3", "python"} {
			if path, err := exec.LookPath(name); err == nil {
				if f, err := probe(ctx, path); err == nil && f.SGLang != "" && f.meets(opts) == nil {
					return f.interpreter(f.Executable), nil
				}
			}
		}
	}
	in, err := Find(ctx, opts)
	if err != nil || in.SGLang != "" {
		return in, err
	}
	cache, err := CacheDir(opts.CacheDir)
	if err != nil {
		return nil, err
	}
	minor := in.Version[:strings.LastIndexByte(in.Version, '.')]
	dir := filepath.Join(cache, "python", fmt.Sprintf("sglang-%s-python%s", sglangRelease, minor))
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
	progress := opts.progress
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock, err := worker.Lock(ctx, dir+".lock", func() { progress("waiting for another installation in " + dir) })
	if err != nil {
		return err
	}
	defer lock.Close()
	if isComplete(dir) {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	progress(fmt.Sprintf("installing SGLang %s in %s with pip", sglangRelease, dir))
	pip := func(args ...string) []string {
		return append([]string{python, "-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--no-compile", "--only-binary=:all:", "--target", dir}, args...)
	}
	for _, args := range [][]string{
		pip(sglangNeeds()...),
		// SGLang is published for recent Linux alone, but all of it that runs here is Python.
		pip("--no-deps", "--platform", "manylinux_2_34_x86_64", "--python-version", "3.12", "sglang=="+sglangRelease),
		// Workers cannot write byte code. Most of these two packages is models that SGLang never imports.
		{python, "-I", "-m", "compileall", "-qq", "-j0", "-x", `multimodal_gen|sglang/test|transformers/models/.*/mod(eling|ular)_(?!auto|llama\.)`, dir},
	} {
		// One file that a Python cannot compile, such as a test of another version's syntax, does no harm.
		if err := runInstaller(ctx, args, lock, opts.Output); err != nil && (args[3] != "compileall" || ctx.Err() != nil) {
			os.RemoveAll(dir)
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, completeMark), nil, 0o644)
}
