package doctest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/internal/pyenv"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
)

// substitutes lists the only lines of sh blocks that are not run as they stand.
var substitutes = map[string]string{
	// CI runs the README's first commands itself. They install into the user's cache, and the last runs this test.
	"go run ./cmd/cacheon check --install-torch examples/bundles/silu_torch": "cacheon check examples/bundles/silu_torch",
	"go run ./cmd/cacheon check --install-torch starter/mlp":                 "cacheon check starter/mlp",
	"scripts/test": "",
	// This one has been run, in the checkout, to build the command.
	installLine: "",
}

const installLine = "go install ./cmd/cacheon"

var (
	needsTorch  = regexp.MustCompile(`\bcacheon (verify|check|bench|compile|setup)\b`)
	needsTriton = regexp.MustCompile(`\bcacheon compile\b|--triton\b`)
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "doctest-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var install = sync.OnceValues(func() ([]byte, error) {
	args := strings.Fields(installLine)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "GOBIN="+binDir)
	return cmd.CombinedOutput()
})

// command returns the path of a cacheon built from this checkout.
func command(t *testing.T) string {
	t.Helper()
	if out, err := install(); err != nil {
		t.Fatalf("%s: %v\n%s", installLine, err, out)
	}
	return filepath.Join(binDir, "cacheon")
}

// TestShellBlocksRun runs the sh blocks of each page as one script. Without
// Torch or Triton it stops before the first block that needs it, and then skips.
func TestShellBlocksRun(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	for _, p := range readPages(t) {
		blocks := slices.DeleteFunc(p.blocks, func(b block) bool { return b.lang != "sh" && !b.output })
		if len(blocks) == 0 {
			continue
		}
		t.Run(filepath.Base(p.path), func(t *testing.T) {
			t.Parallel()
			stop := slices.IndexFunc(blocks, cannotRun)
			if stop < 0 {
				runBlocks(t, blocks)
				return
			}
			runBlocks(t, blocks[:stop])
			if needsTriton.MatchString(blocks[stop].text) {
				torchtest.TritonPool(t)
			}
			torchtest.Interpreter(t)
		})
	}
}

// TestReleasedShellBlocksRun runs the sh blocks of the last release's pages, which
// `scripts/api released` unpacks. A page whose blocks have not changed is left to
// TestShellBlocksRun.
func TestReleasedShellBlocksRun(t *testing.T) {
	dir := os.Getenv("CACHEON_RELEASED")
	if dir == "" {
		t.Skip("run scripts/api released")
	}
	released := os.DirFS(dir)
	paths, _ := fs.Glob(released, "docs/*.md")
	for _, path := range append(paths, "README.md") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			blocks := readPageIn(t, released, path).blocks
			if _, err := fs.Stat(repo, path); err == nil && slices.Equal(scripts(blocks), scripts(readPage(t, path).blocks)) {
				t.Skip("the blocks have not changed")
			}
			runBlocks(t, blocks)
		})
	}
}

func scripts(blocks []block) (texts []string) {
	for _, b := range blocks {
		if b.lang == "sh" {
			texts = append(texts, b.text)
		}
	}
	return texts
}

func cannotRun(b block) bool {
	if b.lang != "sh" || !needsTorch.MatchString(script(b)) {
		return false
	}
	interpreter, err := torchtest.Find()
	return err != nil || needsTriton.MatchString(b.text) && !interpreter.Triton
}

func script(b block) string {
	lines := strings.Split(b.text, "\n")
	for i, line := range lines {
		if other, ok := substitutes[line]; ok {
			lines[i] = other
		}
	}
	return strings.Join(lines, "\n")
}

func runBlocks(t *testing.T, blocks []block) {
	dir := t.TempDir()
	for _, folder := range []string{"examples", "starter"} {
		if err := os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(root, folder))); err != nil {
			t.Fatal(err)
		}
	}
	const banner = "\n==== "
	program := "set -euo pipefail\n"
	for _, b := range blocks {
		if b.lang == "sh" {
			program += fmt.Sprintf("echo '%s%s'\n%s\n", banner, b.at, script(b))
		}
	}
	cmd := exec.CommandContext(t.Context(), "bash", "-c", program)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "PATH="+filepath.Dir(command(t))+string(os.PathListSeparator)+os.Getenv("PATH"),
		"TMPDIR="+t.TempDir(), "CACHEON_CACHE="+freshCache(t), "CUDA_VISIBLE_DEVICES=")
	if needsTorch.MatchString(program) {
		cmd.Env = append(cmd.Env, "CACHEON_PYTHON="+torchtest.Interpreter(t).Path)
	}
	out, err := cmd.CombinedOutput()
	printed := strings.Split(string(out), banner) // by block, after an empty first entry
	if err != nil {
		t.Fatalf("%v in %s", err, printed[len(printed)-1])
	}
	last := 0
	for _, b := range blocks {
		if b.lang == "sh" {
			last++
		} else if !holdsInOrder(printed[last], samplePieces(b.text)) {
			t.Errorf("%s: this is not what was printed by %s", b.at, printed[last])
		}
	}
}

// freshCache returns a cache folder that holds nothing but the Pythons installed in the user's.
func freshCache(t *testing.T) string {
	dir := t.TempDir()
	users, err := pyenv.CacheDir("")
	if err == nil {
		err = os.Symlink(filepath.Join(users, "python"), filepath.Join(dir, "python"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// samplePieces splits a sample of output into lines, and at each "...", which stands for any text.
func samplePieces(sample string) []string {
	var pieces []string
	for line := range strings.Lines(sample) {
		for piece := range strings.SplitSeq(line, "...") {
			pieces = append(pieces, strings.TrimSpace(piece))
		}
	}
	return pieces
}
