//go:build linux && !amd64

package sandbox

import "golang.org/x/sys/unix"

// The only other processor that is contained is ARM64.
const auditArch = unix.AUDIT_ARCH_AARCH64

// These are written as numbers because package unix lacks their names on some processors.
const sysSemop, sysSemtimedop = 193, 192

// ARM64 lacks the older forms of calls, and no call has these numbers.
const sysOpen, sysLink, sysUnlink = lastCall + 1, lastCall + 2, lastCall + 3

func olderAttributeCalls() []uint32 { return nil }
