//go:build linux || darwin

package python

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/verify"
	"github.com/google/go-cmp/cmp"
)

func writeScript(t *testing.T, path, body string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+body), 0o755)); err != nil {
		t.Fatal(err)
	}
	return path
}

// standIn is the body of a script that answers the probe as a Python with the modules would.
func standIn(minor int, modules string) string {
	return fmt.Sprintf(`echo '{"executable": "'"$0"'", "version": [3, %d, 0], "modules": [%s]}'`, minor, modules)
}

// bareMachine returns a folder that is all of PATH, beside an empty cache.
func bareMachine(t *testing.T) (bin, cache string) {
	root := t.TempDir()
	bin, cache = filepath.Join(root, "bin"), filepath.Join(root, "my cache")
	t.Setenv("PATH", bin)
	t.Setenv("CACHEON_CACHE", cache)
	t.Setenv("CACHEON_PYTHON", "")
	return bin, cache
}

func TestFindOrder(t *testing.T) {
	bin, cache := bareMachine(t)
	want := func(opts FindOptions, path string, wantErr error) {
		t.Helper()
		in, err := Find(t.Context(), opts)
		if !errors.Is(err, wantErr) || err == nil && in.Path != path || err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("Find(%+v) = %+v, %v; want %s, %v", opts, in, err, path, wantErr)
		}
	}
	want(FindOptions{}, "--install-torch", ErrNoTorch)
	if _, err := os.Stat(cache); err == nil {
		t.Error("Find wrote to the cache without leave to install")
	}
	bare := writeScript(t, filepath.Join(bin, "python3"), standIn(12, ""))
	onPath := writeScript(t, filepath.Join(bin, "python"), standIn(12, `"torch"`))
	want(FindOptions{}, onPath, nil)
	want(FindOptions{Triton: true}, "--install-torch", ErrNoTriton)

	env := filepath.Join(cache, "python", "torch")
	cached := writeScript(t, pythonIn(env), standIn(12, `"torch"`))
	want(FindOptions{}, onPath, nil) // not yet complete
	writeScript(t, filepath.Join(env, completeMark), "")
	want(FindOptions{}, cached, nil)

	t.Setenv("CACHEON_PYTHON", onPath)
	want(FindOptions{}, onPath, nil)
	want(FindOptions{Path: env}, cached, nil)
	want(FindOptions{Path: bare, Install: true}, "Torch is not installed in "+bare, ErrNoTorch)
	want(FindOptions{Path: writeScript(t, filepath.Join(bin, "old"), standIn(9, `"torch"`))}, "3.10 or later", ErrNoTorch)
	want(FindOptions{Path: writeScript(t, filepath.Join(bin, "other"), "echo hello")}, "not a working Python", ErrNoTorch)
	want(FindOptions{Path: filepath.Join(bin, "absent")}, "cannot be run", ErrNoTorch)
}

func TestInstall(t *testing.T) {
	for tool, wantArgs := range map[string]string{
		"micromamba": "create --yes --prefix ENV --override-channels --channel conda-forge python=3.12 pytorch-cpu numpy\n",
		"python3":    "-m venv ENV\n",
	} {
		t.Run(tool, func(t *testing.T) {
			bin, cache := bareMachine(t)
			env, log := filepath.Join(cache, "python", "torch"), filepath.Join(bin, "log")
			python := writeScript(t, filepath.Join(bin, "template"), standIn(12, `"torch"`))
			installer := func(end string) {
				writeScript(t, filepath.Join(bin, tool), fmt.Sprintf(`[ "$1" = -c ] && exit
echo "$@" >> '%s'; mkdir -p '%s/bin'; cp '%s' '%[2]s/bin/python'; echo linking; %[4]s`, log, env, python, end))
			}
			unusable := func() {
				t.Helper()
				if _, err := os.Stat(env); err == nil {
					t.Error("an unfinished environment was left")
				}
			}

			installer("echo 'no space left'; exit 1")
			if _, err := Find(t.Context(), FindOptions{Install: true}); err == nil || !strings.Contains(err.Error(), "no space left") {
				t.Errorf("a failed installation: %v", err)
			}
			unusable()

			installer("sleep 600")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if _, err := Find(ctx, FindOptions{Install: true, Progress: func(line string) {
				if line == "linking" {
					cancel()
				}
			}}); !errors.Is(err, context.Canceled) {
				t.Errorf("an interrupted installation: %v", err)
			}
			unusable()

			installer("sleep 0.1")
			os.Remove(log)
			var all sync.WaitGroup
			for range 3 {
				all.Go(func() {
					if in, err := Find(t.Context(), FindOptions{Install: true}); err != nil || in.Path != pythonIn(env) {
						t.Errorf("one of three at once: %v, %v", in, err)
					}
				})
			}
			all.Wait()
			ran, _ := os.ReadFile(log)
			if diff := cmp.Diff(wantArgs, strings.ReplaceAll(string(ran), env, "ENV")); diff != "" {
				t.Errorf("installations (-want +got):\n%s", diff)
			}
		})
	}
}

func TestPlacement(t *testing.T) {
	h100 := verify.Machine{Architecture: "sm90", Memory: 80}
	on := func(gpus int, memory int64, backend string, graphs bool) verify.Machine {
		return verify.Machine{Device: verify.CUDA, Architecture: "sm90", GPUs: gpus, Memory: memory, Backend: backend, Graphs: graphs}
	}
	for _, tt := range []struct {
		gpus  []verify.Machine
		setup verify.Setup
		want  verify.Machine // zero for an error
	}{
		{nil, verify.Setup{Ranks: 1}, verify.Machine{Device: verify.CPU}},
		{nil, verify.Setup{Ranks: 1, Device: verify.CUDA}, verify.Machine{}},
		{[]verify.Machine{h100}, verify.Setup{Ranks: 1}, on(1, 80, "", true)},
		{[]verify.Machine{h100}, verify.Setup{Ranks: 2, Group: true}, verify.Machine{Device: verify.CPU, Backend: "gloo"}},
		{[]verify.Machine{h100}, verify.Setup{Ranks: 2, Group: true, Device: verify.CUDA}, on(1, 40, "gloo", false)},
		{[]verify.Machine{h100, h100}, verify.Setup{Ranks: 2, Group: true}, on(2, 80, "nccl", true)},
		{[]verify.Machine{h100, {Architecture: "sm80"}}, verify.Setup{Ranks: 2, Group: true}, verify.Machine{}},
	} {
		got, err := (&survey{gpus: tt.gpus, whyNone: errors.New("none")}).place(tt.setup)
		if got != tt.want || (err != nil) != (tt.want == verify.Machine{}) {
			t.Errorf("%+v on %d GPUs = %+v, %v; want %+v", tt.setup, len(tt.gpus), got, err, tt.want)
		}
	}
}
