package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify"
)

func TestWatchAnswersEachSaveAndForgetsTheLast(t *testing.T) {
	// Each run leaves marks in a module, in the environment and in its folders, and fails if it finds any.
	const marks = `import os, torch
folders = [os.path.join(place, "mark") for place in (".", os.environ["HOME"], os.environ["TMPDIR"])]
assert not hasattr(torch, "mark") and "MARK" not in os.environ and not any(map(os.path.exists, folders))
torch.mark = os.environ["MARK"] = "1"
for folder in folders:
    os.makedirs(folder, exist_ok=True)
`
	for slot, entry := range map[string]string{
		"activation.silu_and_mul": "def run(x, out):\n    gate, up = x.float().chunk(2, -1)\n    out.copy_(torch.nn.functional.silu(gate) * up * %d)\n",
		"model.layers.0.mlp":      "def run(module, x, *args, **kwargs):\n    return module.forward(x) * %d\n",
	} {
		t.Run(slot, func(t *testing.T) {
			bundle := t.TempDir()
			args := []string{"verify", bundle, "--watch", "--json", "--parity", "--device", "cpu", "--python", torchtest.Interpreter(t).Path}
			if strings.HasPrefix(slot, "model") {
				if !sweep.Long() {
					t.Skip("starts SGLang; set CACHEON_LONG=1")
				}
				args = append(args, "--model", "dense")
			}
			// This saves as many editors do, by moving a new file into place.
			save := func(name, text string) {
				t.Helper()
				draft := filepath.Join(t.TempDir(), name)
				if err := os.WriteFile(draft, []byte(text), 0o644); err != nil {
					t.Fatal(err)
				}
				if err := os.Rename(draft, filepath.Join(bundle, name)); err != nil {
					t.Fatal(err)
				}
			}
			right := marks + fmt.Sprintf(entry, 1)
			save("manifest.toml", fmt.Sprintf("bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = %q\nsource = \"k.py\"\nentry = \"run\"\n", slot))
			save("k.py", right)

			ctx, stop := context.WithCancel(t.Context())
			out, stdout := io.Pipe()
			go func() {
				run(ctx, args, strings.NewReader(""), stdout, io.Discard)
				stdout.Close()
			}()
			defer func() { stop(); io.Copy(io.Discard, out) }()
			defer time.AfterFunc(8*time.Minute, stop).Stop()
			lines := bufio.NewReader(out)
			expect := func(after string, pass bool) {
				t.Helper()
				var r struct{ Outcome verify.Outcome }
				line, _ := lines.ReadBytes('\n')
				if err := json.Unmarshal(line, &r); err != nil || r.Outcome.Passed() != pass || !pass && r.Outcome != verify.Fail {
					t.Fatalf("after %s: %v: %.2000s", after, err, line)
				}
			}
			expect("the start", true)
			save("k.py", right)
			expect("a save with no change", true)
			save("k.py", marks+fmt.Sprintf(entry, 2))
			expect("a wrong edit", false)
			save("k.py", "def run(:\n")
			expect("a syntax error", false)
			// The next answer would be this one's failure, if a save did not cut it short.
			save("k.py", "while True:\n    pass\n"+right)
			time.Sleep(10 * watchEvery)
			save("k.py", right)
			expect("a hang and its repair", true)
		})
	}
}
