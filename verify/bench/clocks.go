package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Clocks is the state of the first visible GPU while it ran the candidate on
// its heaviest shape. It is only ever read, never set.
type Clocks struct {
	SM     int `json:"sm_mhz"`
	MaxSM  int `json:"max_sm_mhz"`
	Memory int `json:"memory_mhz"`
	// Throttled means that power or heat held the clock down, or that it was below 75% of its maximum.
	Throttled bool `json:"throttled"`
}

// slowdownReasons are NVML's bits for the power cap, hardware slowdown, both
// thermal slowdowns and the power brake.
const slowdownReasons = 0x4 | 0x8 | 0x20 | 0x40 | 0x80

// parseClocks returns nil for an answer that it cannot read, such as "[N/A]".
func parseClocks(line string) *Clocks {
	var c Clocks
	var reasons uint64
	if _, err := fmt.Sscanf(line, "%d, %d, %d, 0x%x", &c.SM, &c.MaxSM, &c.Memory, &reasons); err != nil {
		return nil
	}
	c.Throttled = reasons&slowdownReasons != 0 || 4*c.SM < 3*c.MaxSM
	return &c
}

// readClocks asks nvidia-smi while the lane keeps the GPU busy, since an idle GPU lowers its clocks.
func (r *Report) readClocks(ctx context.Context, l *lane) error {
	query, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	gpu, _, _ := strings.Cut(os.Getenv("CUDA_VISIBLE_DEVICES"), ",")
	cmd := exec.CommandContext(query, "nvidia-smi", "--id="+cmp.Or(strings.TrimSpace(gpu), "0"),
		"--query-gpu=clocks.sm,clocks.max.sm,clocks.mem,clocks_throttle_reasons.active", "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	if cmd.Err != nil {
		return nil
	}
	answer := make(chan *Clocks, 1)
	go func() {
		out, _ := cmd.Output()
		answer <- parseClocks(string(out))
	}()
	for len(answer) == 0 {
		if _, err := l.read(ctx); err != nil {
			return l.blame(err)
		}
	}
	if c := <-answer; c != nil && (r.Clocks == nil || !r.Clocks.Throttled) {
		if r.Clocks = c; c.Throttled {
			r.warnf(codeThrottled, "the GPU was throttled, at %d of %d MHz; both arms shared that, but the times are not its best", c.SM, c.MaxSM)
		}
	}
	return nil
}
