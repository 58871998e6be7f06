//go:build !wasm

package manifest

import "syscall"

const nonblock = syscall.O_NONBLOCK
