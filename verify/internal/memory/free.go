package memory

import (
	"fmt"
	"os"
	"strings"
)

// Available returns the host memory that this process may still take, in
// bytes, or 0 where the system does not say.
func Available() int64 {
	number := func(path, after string) (n int64, ok bool) {
		data, _ := os.ReadFile(path)
		_, rest, _ := strings.Cut(string(data), after)
		_, err := fmt.Sscan(rest, &n)
		return n, err == nil
	}
	kib, _ := number("/proc/meminfo", "MemAvailable:")
	free := kib << 10
	if limit, ok := number("/sys/fs/cgroup/memory.max", ""); ok {
		used, _ := number("/sys/fs/cgroup/memory.current", "")
		free = min(free, limit-used)
	}
	return free
}
