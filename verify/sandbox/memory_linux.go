package sandbox

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func machineMemory() int64 {
	var info unix.Sysinfo_t
	unix.Sysinfo(&info)
	total := int64(info.Totalram) * int64(info.Unit)
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total
}

// limitMemory measures the memory of a process and its descendants ten times a second, until
// stop is called. A limit on address space will not do, as CUDA reserves far more
// than it uses, and a cgroup takes root.
func (p Policy) limitMemory(root int, shared func() int64) (stop func()) {
	limit := p.MemoryLimit()
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-stopping:
				return
			case <-tick:
			}
			if readStatus(root).parent != os.Getpid() {
				return // the process has ended, and its id may have been reused
			}
			// The quick count includes a shared page once for each fork, so it may be too high.
			if room := limit - shared(); weigh(root, resident).memory > room {
				if whole := weigh(root, proportional); whole.memory > room {
					p.OverLimit()
					whole.culprit().kill()
				}
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

// A branch is a process with its descendants.
type branch struct {
	process  int
	memory   int64
	branches []branch
}

func resident(process int) int64 { return readStatus(process).memory }

// proportional is like resident, but divides each page among those that share it.
func proportional(process int) int64 {
	fields := readFields(process, "smaps_rollup")
	if _, ok := fields["Pss_Anon"]; !ok {
		return resident(process)
	}
	return int64(fields["Pss_Anon"]+fields["Pss_Shmem"]+fields["SwapPss"]) << 10
}

func weigh(process int, memory func(int) int64) branch {
	b := branch{process: process, memory: memory(process)}
	for _, child := range children(process) {
		c := weigh(child, memory)
		b.branches, b.memory = append(b.branches, c), b.memory+c.memory
	}
	return b
}

// culprit returns the heaviest child's branch, or all of b if its own process is
// heavier. So a worker that forks for several bundles loses only one of them.
func (b branch) culprit() branch {
	own, heaviest := b.memory, branch{}
	for _, c := range b.branches {
		if own -= c.memory; c.memory > heaviest.memory {
			heaviest = c
		}
	}
	if own >= heaviest.memory {
		return b
	}
	return heaviest
}

func (b branch) kill() {
	unix.Kill(b.process, unix.SIGKILL)
	for _, c := range b.branches {
		c.kill()
	}
}
