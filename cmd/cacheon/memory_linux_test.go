//go:build !race

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	bigHead = "bundle_id = 'b'\nabi_version = 'cacheon-op-abi-v0'\n[competition]\ntarget = 'activation.silu_and_mul'\nmode = 'slot'\n"
	bigRow  = "[[ops]]\nslot = 'activation.silu_and_mul'\nsource = 'k.py'\nentry = 'f'\n"
)

// bigBundle writes a bundle with n copies of a file, which it imports or declares as the suffix demands.
func bigBundle(t *testing.T, n int, suffix, text string) string {
	files := map[string]string{"k.py": "def f(x, out):\n    out.copy_(x)\n", "manifest.toml": bigHead}
	var declared []string
	for i := range n {
		name := fmt.Sprintf("m%d%s", i, suffix)
		switch suffix {
		case ".py":
			files["k.py"] += fmt.Sprintf("import m%d\n", i)
		case ".cu":
			declared = append(declared, "'"+name+"'")
			files["rebuild.json"] = `{"steps": [{"type": "repo_python", "path": "build_cuda_ext.py"}]}`
		case ".json":
			files["manifest.toml"] += fmt.Sprintf("%svariant = 'v%d'\nmetadata = '%s'\n", bigRow, i, name)
		}
		files[name] = text
	}
	if suffix != ".json" {
		files["manifest.toml"] += bigRow + "cuda_sources = [" + strings.Join(declared, ", ") + "]\n"
	}
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// withinMemory runs the command, and requires an exit status, some output and less than 1 GiB.
func withinMemory(t *testing.T, status int, want string, args ...string) string {
	t.Helper()
	cmd := exec.Command("cacheon", append(args, "--json")...)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=16", "GOMEMLIMIT=")
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), want) || peak >= 1024 {
		t.Errorf("%v: %v with %d MiB, want status %d and %s in: %.500s", args, err, peak, status, want, out)
	}
	return string(out)
}

func TestLargeBundles(t *testing.T) {
	const refused, unknown, unjudged = `"code":"library_limit"`, "the validator's answer is not known", `"decision":"NO_DECISION","reason":"library_limit"`
	submit := func(t *testing.T, dir string, status int, want string, flags ...string) {
		t.Helper()
		ledger := filepath.Join(t.TempDir(), "ledger.db")
		withinMemory(t, status, want, append(flags, "intake", "submit", dir, "--author", "alice", "--ledger", ledger)...)
		withinMemory(t, 0, want, "intake", "list", "--ledger", ledger)
	}
	t.Run("Python past the limit", func(t *testing.T) {
		dir := bigBundle(t, 4, ".py", strings.Repeat("a\n", 4_000_000))
		for _, command := range [][]string{{"resolve", dir}, {"scan", dir}, {"check", dir, "--static"}} {
			withinMemory(t, 2, refused, command...)
			withinMemory(t, 1, unknown, append(command, "--parity")...)
		}
		submit(t, dir, 2, unjudged)
		submit(t, dir, 2, unjudged, "--parity")
	})
	t.Run("Python just within it", func(t *testing.T) {
		submit(t, bigBundle(t, 4, ".py", strings.Repeat("a\n", 124_000)), 0, `"status":"published"`)
	})
	for name, dir := range map[string]func(*testing.T) string{
		"CUDA tokens": func(t *testing.T) string { return bigBundle(t, 4, ".cu", strings.Repeat(";", 8_000_000)) },
		"a macro that multiplies": func(t *testing.T) string {
			return bigBundle(t, 4, ".cu", "#define M g("+strings.Repeat("~-", 100)+"a)\nvoid f(int a) {"+strings.Repeat("M;", 990_000)+"}")
		},
		"a long name in every method": func(t *testing.T) string {
			return bigBundle(t, 1, ".py", "class "+strings.Repeat("a", 1<<20)+":\n"+strings.Repeat(" def g(a): a(a(a(a(a(a)))))\n", 5000))
		},
		"JSON values": func(t *testing.T) string {
			return bigBundle(t, 80, ".json", `{"x": [`+strings.Repeat(`{"":{}},`, 49_000)+`0]}`)
		},
	} {
		t.Run(name, func(t *testing.T) { submit(t, dir(t), 2, unjudged) })
	}
	t.Run("findings in many kernels", func(t *testing.T) {
		text := "import triton\n"
		for i := range 1000 {
			text += fmt.Sprintf("@triton.jit\ndef k%d(a):\n triton.next_power_of_2(a)\n", i)
		}
		out := withinMemory(t, 2, `"reachable":true`, "scan", bigBundle(t, 1, ".py", text+"k999[1](1)\n"))
		if n := strings.Count(out, `"code":"host-helper"`); n != 201 {
			t.Errorf("%d findings are listed", n)
		}
	})
	t.Run("a long value in every overlap", func(t *testing.T) {
		out := withinMemory(t, 2, "variant_overlap", "resolve", bigBundle(t, 4, ".json", `{"dtypes": ["`+strings.Repeat("a", 1<<20)+`"]}`))
		if len(out) > 1<<20 {
			t.Errorf("the report has %d bytes", len(out))
		}
	})
	t.Run("findings in many files", func(t *testing.T) {
		out := withinMemory(t, 2, `"verdict":"violation"`, "scan", bigBundle(t, 1000, ".py", strings.Repeat("exec(a)\n", 190)))
		if n := strings.Count(out, `"code":"builtin"`); n < 1000 || n > 60_000 {
			t.Errorf("%d findings are listed", n)
		}
	})
}
