//go:build !linux && !darwin

package sandbox

import (
	"fmt"
	"os/exec"
	"runtime"
)

func start(Policy, *exec.Cmd) (func(), error) {
	return nil, unavailable(fmt.Errorf("there is none for %s", runtime.GOOS))
}

func launch(_ Policy, cmd *exec.Cmd) (func(), error) { return func() {}, cmd.Start() }

// Narrow does nothing on this system.
func Narrow() error { return nil }

func machineMemory() int64 { return 0 }
