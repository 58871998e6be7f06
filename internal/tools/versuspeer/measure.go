package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
)

func writeBundle(dir, target, device string) error {
	files, err := starter.For(target)
	if device == "cuda" {
		files, err = fs.Sub(starter.Public(), "silu_triton")
	}
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// once runs a command that must succeed, with empty caches of compiled kernels,
// and returns its seconds. While it runs, watch is called every few milliseconds.
func (c *contest) once(args []string, watch func(pid int)) (float64, error) {
	cache, err := os.MkdirTemp(c.work, "cache-")
	if err != nil {
		return 0, err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(c.ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "CACHEON_PYTHON="+c.python, "CACHEON_CACHE="+cache, "TRITON_CACHE_DIR="+cache)
	if args[0] == c.python {
		cmd.Dir = c.peer
	}
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	var tick <-chan time.Time
	if watch != nil {
		tick = time.Tick(20 * time.Millisecond)
	}
	for {
		select {
		case <-tick:
			watch(cmd.Process.Pid)
		case err := <-done:
			if err != nil {
				return 0, fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &output)
			}
			return time.Since(start).Seconds(), nil
		}
	}
}

// medians takes the commands in turn, so that a drift in the machine's speed falls on all alike.
func (c *contest) medians(commands ...[]string) ([]float64, error) {
	samples := make([][]float64, len(commands))
	for range c.runs {
		for i, args := range commands {
			seconds, err := c.once(args, nil)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], seconds)
		}
	}
	medians := make([]float64, len(commands))
	for i := range samples {
		medians[i] = ordered.Median(samples[i])
	}
	return medians, nil
}

// peak returns the most MiB that a command's processes held at once. Sampling
// slows a command down, so this is a run of its own.
func (c *contest) peak(args []string) (float64, error) {
	most := 0
	_, err := c.once(args, func(pid int) { most = max(most, treeMemory(strconv.Itoa(pid))) })
	return float64(most) / 1024, err
}

// treeMemory sums the proportional set sizes, in KiB, of a process and its
// descendants, so that a page that they share counts once. Pages of files are
// left out: the kernel can drop them, and other processes share them.
func treeMemory(pid string) (kib int) {
	rollup, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	for line := range strings.Lines(string(rollup)) {
		if fields := strings.Fields(line); fields[0] == "Pss_Anon:" || fields[0] == "Pss_Shmem:" {
			n, _ := strconv.Atoi(fields[1])
			kib += n
		}
	}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			kib += treeMemory(child)
		}
	}
	return kib
}

// inPool verifies a bundle that must pass in the warm pool, with its kernels wrapped.
func (c *contest) inPool(b *manifest.Bundle, opts verify.Options, wrap func(verify.Kernel) verify.Kernel) error {
	report, err := verify.Bundle(c.ctx, b, func(_ context.Context, b *manifest.Bundle, row manifest.Row) (verify.Kernel, error) {
		return wrap(c.pool.Kernel(b, row)), nil
	}, opts)
	if err == nil && !report.Outcome.Passed() {
		err = fmt.Errorf("%s in the warm pool: %v", report.Outcome, report.Failures())
	}
	return err
}

func (c *contest) warmTime(b *manifest.Bundle, opts verify.Options) (float64, error) {
	var samples []float64
	for range c.runs {
		start := time.Now()
		if err := c.inPool(b, opts, func(k verify.Kernel) verify.Kernel { return k }); err != nil {
			return 0, err
		}
		samples = append(samples, time.Since(start).Seconds())
	}
	return ordered.Median(samples), nil
}

// kernelTime returns the seconds spent in the steps that run the bundle's code, compiling included.
func (c *contest) kernelTime(b *manifest.Bundle) (float64, error) {
	w := new(stopwatch)
	err := c.inPool(b, verify.Options{Device: verify.Device(c.device), Parity: true}, func(k verify.Kernel) verify.Kernel {
		w.kernel = k
		return w
	})
	return w.total.Seconds(), err
}

// A stopwatch is a kernel that sends another's steps one at a time, and times them.
type stopwatch struct {
	kernel verify.Kernel
	verify.Session
	total time.Duration
}

func (w *stopwatch) Start(ctx context.Context, setup verify.Setup) (_ verify.Session, err error) {
	if w.Session, err = w.kernel.Start(ctx, setup); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *stopwatch) Do(ctx context.Context, steps [][]verify.Step) ([]verify.Reply, error) {
	replies, err := w.Session.Do(ctx, make([][]verify.Step, len(steps))) // waits for start-up
	for i := 0; err == nil && i < len(steps[0]); i++ {
		one := make([][]verify.Step, len(steps))
		for rank := range steps {
			one[rank] = steps[rank][i : i+1]
		}
		start := time.Now()
		replies, err = w.Session.Do(ctx, one)
		if op := steps[0][i].Op; op == verify.OpLoad || op == verify.OpPrepare || op == verify.OpCall {
			w.total += time.Since(start)
		}
		if slices.ContainsFunc(replies, func(r verify.Reply) bool { return r.Fault != nil }) {
			break
		}
	}
	return replies, err
}
