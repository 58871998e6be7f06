//go:build linux || darwin

package pyenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/sweep"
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
	want := func(opts Options, path string, wantErr error) {
		t.Helper()
		in, err := Find(t.Context(), opts)
		if !errors.Is(err, wantErr) || err == nil && in.Path != path || err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("Find(%+v) = %+v, %v; want %s, %v", opts, in, err, path, wantErr)
		}
	}
	want(Options{}, "--install-torch", ErrNoTorch)
	if _, err := os.Stat(cache); err == nil {
		t.Error("Find wrote to the cache without leave to install")
	}
	bare := writeScript(t, filepath.Join(bin, "python3"), standIn(12, ""))
	onPath := writeScript(t, filepath.Join(bin, "python"), standIn(12, `"torch"`))
	want(Options{}, onPath, nil)
	want(Options{Triton: true}, "--install-torch", ErrNoTriton)

	env := filepath.Join(cache, "python", "torch")
	cached := writeScript(t, pythonIn(env), standIn(12, `"torch"`))
	want(Options{}, onPath, nil) // not yet complete
	writeScript(t, filepath.Join(env, completeMark), "")
	want(Options{}, cached, nil)

	t.Setenv("CACHEON_PYTHON", onPath)
	want(Options{}, onPath, nil)
	want(Options{Path: env}, cached, nil)
	want(Options{Path: bare, Install: true}, "Torch is not installed in "+bare, ErrNoTorch)
	want(Options{Path: writeScript(t, filepath.Join(bin, "old"), standIn(9, `"torch"`))}, "3.10 or later", ErrNoTorch)
	want(Options{Path: writeScript(t, filepath.Join(bin, "other"), "echo hello")}, "not a working Python", ErrNoTorch)
	want(Options{Path: filepath.Join(bin, "absent")}, "cannot be run", ErrNoTorch)
}

func TestInstall(t *testing.T) {
	for tool, wantArgs := range map[string]string{
		"micromamba": "create --yes --prefix ENV --override-channels --channel conda-forge python=3.12 pip pytorch-cpu=2.13.0 numpy\n",
		"python3":    "-I -m venv ENV\n",
		"uv":         "venv --seed --no-project --python 3.12 ENV\n",
	} {
		t.Run(tool, func(t *testing.T) {
			bin, cache := bareMachine(t)
			env, log := filepath.Join(cache, "python", "torch2.13.0-cpu"), filepath.Join(bin, "log")
			python := writeScript(t, filepath.Join(bin, "template"), standIn(12, `"torch"`))
			installer := func(end string) {
				writeScript(t, filepath.Join(bin, tool), fmt.Sprintf(`case "$1$2" in -c* | -I-c) exit;; esac
echo "$@" >> '%s'; mkdir -p '%s/bin'; cp '%s' '%[2]s/bin/python'; echo linking; %[4]s`, log, env, python, end))
			}
			unusable := func() {
				t.Helper()
				if _, err := os.Stat(env); err == nil {
					t.Error("an unfinished environment was left")
				}
			}

			installer("echo 'no space left'; exit 1")
			if _, err := Find(t.Context(), Options{Install: true}); err == nil || !strings.Contains(err.Error(), "no space left") {
				t.Errorf("a failed installation: %v", err)
			}
			unusable()

			installer("sleep 600")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if _, err := Find(ctx, Options{Install: true, Output: func(line string) {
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
					if in, err := Find(t.Context(), Options{Install: true}); err != nil || in.Path != pythonIn(env) {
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

func TestFindOnAGPUMachine(t *testing.T) {
	bin, _ := bareMachine(t)
	python := func(name, cuda string) string {
		return writeScript(t, filepath.Join(bin, name), strings.Replace(standIn(12, `"torch"`), "]}", `], "cuda": "`+cuda+`"}`, 1))
	}
	driver := func(version string) {
		writeScript(t, filepath.Join(bin, "nvidia-smi"), "echo '"+version+", NVIDIA H100'")
	}
	writeScript(t, filepath.Join(bin, "micromamba"), `echo "$@"; exit 1`)
	found := func(opts Options) string {
		in, err := Find(t.Context(), opts)
		if err != nil {
			return err.Error()
		}
		return in.Path
	}
	forCPU := python("python3", "")
	driver("580.65.06")
	if got := found(Options{}); got != forCPU {
		t.Errorf("with no leave to install: %s", got)
	}
	if got := found(Options{Install: true}); !strings.Contains(got, "torch2.13.0 ") || strings.Contains(got, "pytorch-cpu") {
		t.Errorf("with only a Torch for the CPU: %s", got)
	}
	if forGPU := python("python", "13.0"); found(Options{}) != forGPU || found(Options{Install: true}) != forGPU {
		t.Errorf("a Torch for the GPU was passed over")
	}
	driver("550.54.15")
	if got := found(Options{Install: true}); !strings.Contains(got, "torch2.10.0 ") {
		t.Errorf("with a driver that is too old for CUDA 13: %s", got)
	}
	in, _ := Find(t.Context(), Options{Path: filepath.Join(bin, "python")})
	if a := in.Abilities(t.Context())[5]; a.Can || a.Note != "this Torch needs driver 580, not 550.54.15" {
		t.Errorf("got %+v", a)
	}
}

func TestToolkitsNeedTheirHeaders(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	nvcc := func(name string, headers bool) string {
		if headers {
			writeScript(t, filepath.Join(root, name, "include", "cuda_runtime.h"), "")
		}
		return writeScript(t, filepath.Join(root, name, "bin", "nvcc"), "")
	}
	t.Setenv("PATH", filepath.Dir(nvcc("conda", false)))
	t.Setenv("CUDA_HOME", filepath.Join(root, "user"))
	want := []string{nvcc("user", true), nvcc("site/nvidia/cu13", true)}
	var got []string
	for _, found := range (facts{Imports: []string{filepath.Join(root, "site")}}).toolkits() {
		if strings.HasPrefix(found.nvcc, root) {
			got = append(got, found.nvcc)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// TestInstallFromPyPI takes minutes and gigabytes.
func TestInstallFromPyPI(t *testing.T) {
	if !sweep.Long() || runtime.GOOS != "linux" {
		t.Skip("set CACHEON_LONG=1 on Linux")
	}
	t.Setenv("CACHEON_PYTHON", "")
	in, err := Find(t.Context(), Options{Install: true, TritonVersion: "3.9", CUDA: true, CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range in.Abilities(t.Context())[:4] {
		if t.Log(a); !a.Can {
			t.Errorf("cannot check %s", a.Check)
		}
	}
}
