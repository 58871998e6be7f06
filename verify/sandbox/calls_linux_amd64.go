package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

const sysSemop, sysSemtimedop = unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP

// AMD64 keeps these older forms of calls, which the filter must treat like the newer ones.
const sysOpen, sysLink, sysUnlink = unix.SYS_OPEN, unix.SYS_LINK, unix.SYS_UNLINK

func olderAttributeCalls() []uint32 {
	return []uint32{unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}
}
