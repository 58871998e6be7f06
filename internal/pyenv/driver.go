package pyenv

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// A driver describes the machine's first NVIDIA GPU. The zero value means that there is none.
type driver struct {
	gpu, version string
}

func findDriver(ctx context.Context) driver {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader").Output()
	first, _, _ := strings.Cut(string(out), "\n")
	if version, gpu, ok := strings.Cut(first, ", "); ok && err == nil {
		return driver{strings.TrimSpace(gpu), version}
	}
	return driver{}
}

// leastDriver returns the oldest driver that runs a release of CUDA, or 0 for one that is not known.
func leastDriver(cuda string) int {
	return map[string]int{"11": 450, "12": 525, "13": 580}[major(cuda)]
}

// runs reports whether the driver runs programs of a CUDA release, such as "13" or "12.8".
func (d driver) runs(cuda string) bool {
	number, err := strconv.Atoi(major(d.version))
	return err == nil && cuda != "" && number >= leastDriver(cuda)
}

func major(version string) string {
	first, _, _ := strings.Cut(version, ".")
	return first
}
