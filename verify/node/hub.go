package node

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/problem"
)

// findModel reads the model of a name: a folder, a config.json, a built-in miniature or
// a hub ID. It refuses one that needs more than limit bytes before it fetches any weights.
func findModel(ctx context.Context, name string, limit int64, interpreter func() (*pyenv.Interpreter, error), progress func(string)) (m *model, err error) {
	info, statErr := os.Stat(name)
	switch {
	case statErr == nil && info.IsDir():
		m, err = readModel(name, name)
	case statErr == nil && filepath.Base(name) == "config.json":
		m, err = readModel(name, filepath.Dir(name))
	case name == Dense || name == MoE:
		m, err = builtIn(name)
	case statErr != nil && hubID.MatchString(name):
		return fetchModel(ctx, name, limit, interpreter, progress)
	default:
		return nil, problem.List{unusable(name, "is not a folder, a Hugging Face ID such as Qwen/Qwen3-0.6B, %s or %s", Dense, MoE)}
	}
	if err != nil {
		return nil, err
	}
	return m, m.fits(limit)
}

var hubID = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

func fetchModel(ctx context.Context, id string, limit int64, interpreter func() (*pyenv.Interpreter, error), progress func(string)) (m *model, err error) {
	in, err := interpreter()
	if err != nil {
		return nil, err
	}
	for _, files := range []string{"config.json", "model*.safetensors"} {
		progress("fetching " + files + " of " + id)
		dir, err := download(ctx, in, id, files)
		if err == nil {
			m, err = readModel(id, dir)
		}
		if err == nil {
			err = m.fits(limit)
		}
		if err != nil {
			return nil, err
		}
		if m.quantised {
			break // such weights cannot run here, so they are drawn from the seed
		}
	}
	return m, nil
}

const downloadScript = `import sys
from huggingface_hub import snapshot_download
try:
    print(snapshot_download(sys.argv[1], allow_patterns=sys.argv[2]))
except Exception as error:
    sys.exit(f"{type(error).__name__}: {str(error).strip().splitlines()[0]}")`

// download has the hub's own client fetch files into the user's cache, with the
// user's token and settings, and returns their folder. It runs outside the
// sandbox, since it loads no bundle.
func download(ctx context.Context, in *pyenv.Interpreter, id, files string) (string, error) {
	cmd := exec.CommandContext(ctx, in.Path, "-c", downloadScript, id, files)
	cmd.Dir = "/" // Python would import from the working folder, which may be a bundle
	cmd.Env = append(os.Environ(), "PYTHONPATH="+in.PythonPath(), "HF_HUB_DISABLE_PROGRESS_BARS=1")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		lines := bytes.Split(bytes.TrimSpace(exit.Stderr), []byte("\n"))
		return "", problem.List{unusable(id, "is no folder, and could not be fetched from Hugging Face: %s", lines[len(lines)-1])}
	}
	return strings.TrimSpace(string(out)), err
}
