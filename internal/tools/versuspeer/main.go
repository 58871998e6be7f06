// Versuspeer times the cacheon command beside Cacheon's own Python on the same
// bundles, and prints each ratio with its target. It exits with 1 if a target is
// missed. scripts/versus-peer builds and runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/python"
)

type contest struct {
	ctx                   context.Context
	cacheon, peer, python string
	device                string
	runs                  int
	work                  string
	pool                  *python.Pool
	floor                 []string // the command that only imports Torch, and starts CUDA on that device
	missed                int
}

func main() {
	var c contest
	flag.StringVar(&c.cacheon, "cacheon", "cacheon", "our `command`")
	flag.StringVar(&c.peer, "peer", os.Getenv("CACHEON_PEER"), "the peer's `checkout`")
	flag.StringVar(&c.device, "device", "cpu", "cpu for every slot's starter, or cuda for the Triton silu")
	flag.IntVar(&c.runs, "runs", 3, "report the median of this many runs")
	only := flag.String("only", "", "take only the slots that match this `regexp`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	c.ctx = ctx
	err := c.run(*only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "versus-peer:", err)
		os.Exit(1)
	}
}

func (c *contest) run(only string) (err error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(c.peer, "cacheon", "cli.py")); err != nil || c.runs < 1 {
		return errors.New("name a checkout of Cacheon with -peer or CACHEON_PEER, and at least one run")
	}
	interpreter, err := python.Find(c.ctx, python.FindOptions{})
	if err != nil {
		return err
	}
	if c.work, err = os.MkdirTemp("", "versus-peer-"); err != nil {
		return err
	}
	defer os.RemoveAll(c.work)
	start := "import torch"
	if c.device == "cuda" {
		start += "; torch.cuda.synchronize()"
	}
	c.python = interpreter.Path
	// Python's orderly exit takes long, and is no part of the floor.
	c.floor = []string{c.python, "-c", start + "; import os; os._exit(0)"}
	if _, err := c.once(c.floor, nil); err != nil { // fills the file and byte-code caches
		return err
	}
	c.pool = python.NewPool(interpreter, python.Options{CacheDir: filepath.Join(c.work, "pool")})
	defer c.pool.Close()
	fmt.Printf("%d cores, median of %d; the floor is %q\n", runtime.NumCPU(), c.runs, start)

	for _, slot := range catalog.Default().Slots() {
		if pattern.MatchString(slot.ID) && (c.device == "cpu" || slot.ID == "activation.silu_and_mul") {
			if err := c.compare(slot); err != nil {
				return fmt.Errorf("%s: %w", slot.ID, err)
			}
		}
	}
	if c.missed > 0 {
		return fmt.Errorf("%d targets missed", c.missed)
	}
	return nil
}

func (c *contest) compare(slot catalog.Slot) error {
	dir := filepath.Join(c.work, slot.ID)
	if err := writeBundle(dir, slot.ID, c.device); err != nil {
		return err
	}
	b, err := manifest.Open(dir)
	if err != nil {
		return err
	}
	kernel, err := c.kernelTime(b)
	if err != nil {
		return err
	}
	flags := []string{"verify", dir, "--device", c.device, "--seed", "0"}
	peer := slices.Concat([]string{c.python, "-m", "cacheon.cli"}, flags)
	probes := slices.Concat([]string{c.cacheon}, flags)
	parity := slices.Concat(probes, []string{"--parity"})
	times, err := c.medians(peer, parity, probes, c.floor)
	if err != nil {
		return err
	}
	peerTime, parityTime, probesTime, floor := times[0], times[1], times[2], times[3]
	fmt.Printf("\n%s: the peer %.2f s, ours %.2f s with --parity and %.2f s with probes; the floor %.2f s, the kernel's own time %.2f s\n",
		slot.ID, peerTime, parityTime, probesTime, floor, kernel)

	switch {
	case slot.Kind == catalog.Collective:
		c.ratio("peer / --parity", peerTime/parityTime, ">=", 5)
		c.ratio("peer / with probes", peerTime/probesTime, ">=", 2)
	case c.device == "cuda":
		c.ratio("--parity / (start-up + kernel)", parityTime/(floor+kernel), "<=", 1.3)
		c.ratio("peer / --parity", peerTime/parityTime, ">=", 1.5)
		c.ratio("peer / with probes", peerTime/probesTime, ">=", 1.5)
		return nil
	default:
		c.ratio("--parity / (import + kernel)", parityTime/(floor+kernel), "<=", 1.3)
		c.ratio("peer / --parity", peerTime/parityTime, ">=", 1)
		c.ratio("peer / with probes", peerTime/probesTime, ">=", 2)
	}
	if strings.HasSuffix(slot.ID, ".sdpa") || strings.HasSuffix(slot.ID, ".fused_experts") {
		for _, parity := range []bool{true, false} {
			warm, err := c.warmTime(b, verify.Options{Device: verify.CPU, Parity: parity})
			if err != nil {
				return err
			}
			c.ratio(fmt.Sprintf("peer / warm pool (%.2f s, probes %t)", warm, !parity), peerTime/warm, ">=", 10)
		}
	}
	peerPeak, err := c.peak(peer)
	if err != nil {
		return err
	}
	ourPeak, err := c.peak(parity)
	if err == nil {
		c.ratio(fmt.Sprintf("our / peer's memory (%.0f / %.0f MiB)", ourPeak, peerPeak), ourPeak/peerPeak, "<=", 1)
	}
	return err
}

func (c *contest) ratio(name string, value float64, relation string, target float64) {
	verdict := "ok"
	if relation == "<=" && !(value <= target) || relation == ">=" && !(value >= target) {
		verdict = "MISSED"
		c.missed++
	}
	fmt.Printf("  %-42s %6.2f  %s %-4g %s\n", name, value, relation, target, verdict)
}
