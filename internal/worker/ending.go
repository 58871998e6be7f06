package worker

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// ErrMemory is the status of a worker that the sandbox or the system killed to free memory.
var ErrMemory = errors.New("was killed for want of memory")

// vmstat holds Linux's count of the processes that it has killed to free memory.
var vmstat = "/proc/vmstat"

// memoryKills grows before each kill for memory that may have been of p or of a fork of it.
func (p *Process) memoryKills() int64 {
	text, _ := os.ReadFile(vmstat)
	_, rest, _ := strings.Cut(string(text), "\noom_kill ")
	var bySystem int64
	fmt.Sscan(rest, &bySystem)
	return bySystem + p.overLimit.Load()
}

// Ending is called before p or a fork of it starts. What it returns says how that
// process ended, given its exit status or its signal's number negated.
func (p *Process) Ending() func(code int) error {
	before := p.memoryKills()
	return func(code int) error {
		const sigkill = 9
		if code == -sigkill && p.memoryKills() > before {
			return ErrMemory
		}
		return errors.New(describeExit(code))
	}
}
