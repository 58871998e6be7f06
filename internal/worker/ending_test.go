//go:build linux

package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestEndingTellsTheSystemsKillsFromOthers(t *testing.T) {
	defer func(path string) { vmstat = path }(vmstat)
	vmstat = filepath.Join(t.TempDir(), "vmstat")
	count := func(n int) {
		if err := os.WriteFile(vmstat, fmt.Appendf(nil, "drop_slab 7\noom_kill %d\npgfault 9\n", n), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	count(3)
	ending := new(Process).Ending()
	if err := ending(-9); errors.Is(err, ErrMemory) {
		t.Errorf("SIGKILL with no new kill for memory: %v", err)
	}
	count(4)
	if err := ending(-9); !errors.Is(err, ErrMemory) {
		t.Errorf("SIGKILL after a kill for memory: %v", err)
	}
	if err := ending(-11); errors.Is(err, ErrMemory) {
		t.Errorf("SIGSEGV after a kill for memory: %v", err)
	}
}
