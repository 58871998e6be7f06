package scan_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/scan"
)

// peer returns a command that runs Python with the peer importable.
func peer(t testing.TB, args ...string) *exec.Cmd {
	checkout, python := os.Getenv("CACHEON_PEER"), os.Getenv("CACHEON_PYTHON")
	if checkout == "" || python == "" {
		t.Skip("set CACHEON_PEER to a checkout of the peer, and CACHEON_PYTHON to its Python 3.12")
	}
	cmd := exec.Command(python, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH="+checkout), os.Stderr
	return cmd
}

func writeBundle(t testing.TB, dir string, files map[string]string) {
	if err := load(t, files).Extract(dir); err != nil {
		t.Fatal(err)
	}
}

// The parts of generated programs. In a template, N is a name, M a module, E an expression and S a statement.
var (
	names = strings.Fields(`a b cute sys torch pickle joblib os load loads system fork Popen compile eval exec open vars globals
		getattr setattr import_module __import__ exec_module builtins __class__ __dict__ __globals__ __name__ __setattr__ modules ｅｖａｌ seam device`)
	modules = strings.Fields(`a os sys torch socket http.client httpx cacheon cacheon.slots cacheon.seam.x cacheon.seams builtins
		cutlass cutlass.cute kernels kernels.device kernels.gone device`)
	expressions = []string{"N", "a", "a", "b", "1", "'N'", "b'N'", "E.N", "a.N", "N.N(E)", "N(E)", "N(E, E)", "a(N=E)", "a(*E)", "N[E]", "(E\n.N)",
		`f"{E}"`, "(lambda N=E: E)", "[E for N in E]", "cute.compile(E)", "cute.compile(a, b=E)"}
	statements = []string{"E", "E", "a = E", "N = E", "del N", "import M", "import M as N", "import a, M", "from M import N", "from M import (a,\n N as N)",
		"from M import *", "from .M import N", "from . import N", "from cutlass import cute", "import cutlass.cute as cute", "@E\ndef N(N: E): S",
		"class N(E): S", "if 0: E", "try: E\nexcept E as N: pass", "match a:\n case a.N | a(N=1): pass", "# type: N", "a = E # type: N", "type N[N] = E"}
)

func expand(rng *rand.Rand, template string, depth int) string {
	pick := func(from []string) string { return from[rng.IntN(len(from))] }
	var b strings.Builder
	for _, r := range template {
		switch {
		case r == 'N' && rng.IntN(2) == 0, r == 'E' && depth == 0:
			b.WriteString(pick(names[:4]))
		case r == 'N':
			b.WriteString(pick(names))
		case r == 'M':
			b.WriteString(pick(modules))
		case r == 'E':
			b.WriteString(expand(rng, pick(expressions), depth-1))
		case r == 'S':
			b.WriteString(expand(rng, pick(statements[:9]), depth))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func generate(rng *rand.Rand) map[string]string {
	files := map[string]string{"kernels/act.py": entry, "kernels/device.py": ""}
	if rng.IntN(3) == 0 {
		files["kernels/act.py"] += "from cutlass import cute\ncute.compile(a)\n"
	}
	for range 1 + rng.IntN(3) {
		file := []string{"kernels/act.py", "kernels/act.py", "kernels/device.py", "kernels/__init__.py"}[rng.IntN(4)]
		files[file] += expand(rng, statements[rng.IntN(len(statements))], 2) + "\n"
	}
	return files
}

// realSources makes a bundle of each Python file under CACHEON_CORPUS.
func realSources(t *testing.T) (bundles []map[string]string) {
	root := os.Getenv("CACHEON_CORPUS")
	if root == "" {
		return nil
	}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() || filepath.Ext(path) != ".py" {
			return err
		}
		data, err := os.ReadFile(path)
		bundles = append(bundles, map[string]string{"kernels/act.py": string(data)})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return bundles
}

// TestPeer requires, under parity, the verdict of the peer's intake and the lines of its policy.
func TestPeer(t *testing.T) {
	dir, rng, count := t.TempDir(), rand.New(rand.NewPCG(5, 6)), 200
	cmd := peer(t, "testdata/ask_peer.py", dir)
	if sweep.Long() {
		count = 6000
	}
	bundles := realSources(t)
	for range count {
		bundles = append(bundles, generate(rng))
	}
	for i, files := range bundles {
		writeBundle(t, filepath.Join(dir, fmt.Sprintf("%06d", i)), files)
	}
	out, err := cmd.Output()
	answers := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(answers) != len(bundles) {
		t.Fatalf("%d answers for %d bundles: %v", len(answers), len(bundles), err)
	}
	for i, files := range bundles {
		report := run(t, load(t, files), scan.Options{Parity: true})
		var places []string
		for _, f := range report.Findings {
			if slices.Contains([]string{"import", "builtin", "dynamic-attr", "subscript", "attribute", "deserialize"}, f.Code) {
				places = append(places, fmt.Sprintf("%s:%d", f.Path, f.Line))
			}
		}
		if got := fmt.Sprintf("%06d %t %s", i, report.Verdict == scan.Violated, set(places)); got != answers[i] {
			t.Errorf("%.300q:\n    ours: %s\nthe peer: %s\n%.500v", files, got, answers[i], report.Problems())
		}
	}
	t.Logf("%d bundles compared; the peer refuses %d", len(bundles), strings.Count(string(out), " true "))
}
