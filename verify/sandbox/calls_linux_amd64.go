package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

const sysSemop, sysSemtimedop = unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP

// These calls are older forms of those that every processor has.
const sysOpen, sysLink, sysUnlink = unix.SYS_OPEN, unix.SYS_LINK, unix.SYS_UNLINK

func olderAttributeCalls() []uint32 {
	return []uint32{unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}
}
