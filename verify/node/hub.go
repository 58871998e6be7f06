package node

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// findModel returns the model to serve the rows on. The name is that of a folder, a config.json,
// a built-in miniature, an arena or a model on the hub. Weights are fetched only if they will be used.
func (e *Engine) findModel(ctx context.Context, name string, rows []manifest.Row, opts verify.Options) (m *model, err error) {
	info, statErr := os.Stat(name)
	_, configErr := os.Stat(filepath.Join(name, "config.json"))
	shipped, isArena := findShipped(name, opts)
	onHub := statErr != nil && hubID.MatchString(name)
	switch {
	case shipped != nil && opts.Model == "": // no folder of the same name was meant
		m = shipped
	case (name == Dense || name == MoE) && (opts.Model == "" || configErr != nil): // a bundle's folder may have that name
		m, err = builtIn(name)
	case statErr == nil && info.IsDir():
		m, err = readModel(name, name)
	case statErr == nil && filepath.Base(name) == "config.json":
		m, err = readModel(name, filepath.Dir(name))
	case shipped != nil:
		m = shipped
	case isArena:
		err = problem.List{unusable(name, "is an arena whose model is not known here").WithFix("Pass --model with a folder that holds its config.json.")}
	case onHub:
		m, err = e.fetchModel(ctx, name, "config.json", opts.Progress)
	default:
		err = problem.List{unusable(name, "is not a folder, a Hugging Face ID such as Qwen/Qwen3-0.6B, an arena, %s or %s", Dense, MoE)}
	}
	if err != nil {
		return nil, err
	}
	limit, ranks := e.opts.Sandbox.MemoryLimit(), ranksOf(opts)
	if onHub && !m.quantised && m.fits(limit, ranks) == nil {
		if m, err = e.fetchModel(ctx, name, "model*.safetensors", opts.Progress); err != nil {
			return nil, err
		}
	}
	if m.fits(limit, ranks) != nil || m.weights == nil && m.weightCount() > maxSeeded {
		c := cutFor(rows, opts)
		whole := m
		if m, err = whole.shrink(c); err == nil && c.allExperts && m.fits(limit, ranks) != nil {
			c.allExperts = false
			m, err = whole.shrink(c)
		}
		if err != nil {
			return nil, err
		}
	}
	return m.withDenseAttention(), m.fits(limit, ranks)
}

// maxSeeded is the most weights that are drawn from the seed unasked. More take minutes and prove no more.
const maxSeeded = 1e9

// cutFor returns the cut that leaves what the rows name.
func cutFor(rows []manifest.Row, opts verify.Options) cut {
	c := cut{ranks: ranksOf(opts), realWidths: opts.RealWidths, allExperts: opts.RealWidths}
	for _, row := range rows {
		segments := strings.Split(row.Slot, ".")
		if i := slices.Index(segments, "layers"); i >= 0 && i+1 < len(segments) {
			layer, _ := strconv.ParseInt(segments[i+1], 10, 16)
			c.layers = max(c.layers, int(layer)+1)
		}
		for _, name := range []string{"logits_processor", "model.embed_tokens"} {
			c.allVocabulary = c.allVocabulary || c.realWidths && catalog.Address(row.Slot).Matches(name)
		}
	}
	return c
}

var hubID = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// fetchModel fetches some files of a model, and reads it with all that the hub's cache holds.
func (e *Engine) fetchModel(ctx context.Context, id, files string, progress func(string)) (*model, error) {
	in, err := e.find(ctx)
	if err != nil {
		return nil, err
	}
	progress("fetching " + files + " of " + id)
	dir, err := download(ctx, in, id, files)
	if err != nil {
		return nil, err
	}
	return readModel(id, dir)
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
