package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
)

// processesUsing returns the live processes that work in the folder, or were told to remove a part of it.
func processesUsing(dir string) (pids []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		cwd, _ := os.Readlink(filepath.Join(filepath.Dir(file), "cwd"))
		if args, _ := os.ReadFile(file); strings.HasPrefix(cwd, dir) || bytes.Contains(args, []byte(dir)) {
			pids = append(pids, filepath.Base(filepath.Dir(file)))
		}
	}
	return pids
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// TestInterruptLeavesNothing presses Ctrl-C while a kernel spins.
func TestInterruptLeavesNothing(t *testing.T) {
	interpreter := torchtest.Interpreter(t)
	for command, slot := range map[string]string{"verify": "activation.silu_and_mul", "check": "collective.all_reduce"} {
		t.Run(command, func(t *testing.T) {
			bundle, temp := t.TempDir(), t.TempDir()
			if err := os.CopyFS(bundle, fstest.MapFS{
				"manifest.toml": {Data: fmt.Appendf(nil, "bundle_id = \"spin\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = %q\nsource = \"k.py\"\nentry = \"run\"\n", slot)},
				"k.py":          {Data: []byte("import os\ndef run(*args):\n    os.makedirs('running', exist_ok=True)\n    while True:\n        pass\n")},
			}); err != nil {
				t.Fatal(err)
			}
			var stdout strings.Builder
			cmd := exec.CommandContext(t.Context(), "cacheon", command, bundle, "--json", "--device", "cpu", "--python", interpreter.Path)
			cmd.Env, cmd.Stdout = append(os.Environ(), "TMPDIR="+temp), &stdout
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			if !eventually(func() bool { marks, _ := filepath.Glob(temp + "/*/*/rank0/running"); return marks != nil }) {
				t.Fatal("the kernel never ran")
			}
			if files, _ := os.ReadDir(temp); len(files) == 0 || len(processesUsing(temp)) < 3 {
				t.Fatalf("the test does not see the workers: files %v, processes %v", files, processesUsing(temp))
			}

			// A terminal signals the whole foreground group.
			if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGINT); err != nil {
				t.Fatal(err)
			}
			_ = cmd.Wait()
			if got := stdout.String(); cmd.ProcessState.ExitCode() != exitUndecided || got != `{"error":"interrupted","ok":false,"problems":[],"rules":"2026-08"}`+"\n" {
				t.Errorf("%v, after printing %s", cmd.ProcessState, got)
			}
			if files, _ := os.ReadDir(temp); len(files) > 0 {
				t.Errorf("files are left: %v", files)
			}
			if !eventually(func() bool { return len(processesUsing(temp)) == 0 }) {
				t.Errorf("processes are left: %v", processesUsing(temp))
			}
		})
	}
}
