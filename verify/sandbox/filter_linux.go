package sandbox

import (
	"encoding/binary"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// lastCall is the newest system call that the filter was written for. Later
// ones, which Landlock may not govern, appear not to exist.
const lastCall = 462

// joinOption is a prctl option that no kernel has. With it a fork tells the
// supervisor which cell it belongs to.
const joinOption = 0x63656c6c

// The actions that a filter can take on a call.
const (
	allow   = unix.SECCOMP_RET_ALLOW
	ask     = unix.SECCOMP_RET_USER_NOTIF
	pretend = unix.SECCOMP_RET_ERRNO // the call succeeds and does nothing
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// A filter is a seccomp program. Its first rule that matches a call decides.
type filter []unix.SockFilter

// A condition holds if the low half of an argument, under a mask, has a value.
type condition struct{ arg, mask, value uint32 }

func is(arg, value uint32) condition { return condition{arg, ^uint32(0), value} }
func has(arg, bits uint32) condition { return condition{arg, bits, bits} }

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func answer(action uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_RET, K: action} }

func skipUnless(test uint16, value uint32, count int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jf: uint8(count)}
}

func newFilter() filter {
	const number, arch = 0, 4 // offsets in struct seccomp_data
	return filter{
		load(arch), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: auditArch, Jt: 1}, answer(absent),
		load(number), skipUnless(unix.BPF_JGT, lastCall, 1), answer(absent),
	}
}

// when adds a rule for one call, if all the conditions hold.
func (f *filter) when(action, call uint32, conditions ...condition) {
	*f = append(*f, load(0), skipUnless(unix.BPF_JEQ, call, 3*len(conditions)+1))
	for i, c := range conditions {
		mask := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: c.mask}
		*f = append(*f, load(16+8*c.arg), mask, skipUnless(unix.BPF_JEQ, c.value, 3*(len(conditions)-1-i)+1))
	}
	*f = append(*f, answer(action))
}

func (f *filter) always(action uint32, calls ...uint32) {
	for _, call := range calls {
		f.when(action, call)
	}
}

// program allows whatever no rule matched, and returns the bytes that the kernel takes.
func (f filter) program() []byte {
	code, _ := binary.Append(nil, binary.NativeEndian, append(slices.Clip(f), answer(allow)))
	return code
}

// baseFilter closes the ways round Landlock that no worker needs.
func baseFilter(version int) filter {
	f := newFilter()
	// Libraries fall back from these to calls whose arguments a filter can see.
	f.always(absent, unix.SYS_CLONE3, unix.SYS_OPENAT2, unix.SYS_IO_URING_SETUP, unix.SYS_PIDFD_SEND_SIGNAL)
	f.always(refuse,
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_PERF_EVENT_OPEN,
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_BPF, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_FANOTIFY_INIT,
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, sysSemop, sysSemtimedop, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK, unix.SYS_IOPRIO_SET)
	f.when(refuse, unix.SYS_CLONE, has(0, unix.CLONE_NEWUSER))
	f.when(refuse, unix.SYS_CLONE, has(0, unix.CLONE_PARENT))

	// Landlock lets any file's mode, owner and times be changed. Linkers and copies
	// change those of their own files, and work as well if nothing happens.
	// But Python's touch creates a file only if it fails to set the time to now.
	f.when(pretend, unix.SYS_UTIMENSAT, is(1, 0))
	f.when(refuse, unix.SYS_UTIMENSAT, is(2, 0))
	f.always(pretend, olderAttributeCalls()...)
	f.always(pretend, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR)
	const setFileAttributes, setOwner = 0x401c5820, 0x8901 // FS_IOC_FSSETXATTR, FIOSETOWN
	for _, request := range []uint32{unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, setFileAttributes, setOwner, unix.SIOCSPGRP, unix.TIOCSTI} {
		f.when(refuse, unix.SYS_IOCTL, is(1, request))
	}
	// A descriptor's owner receives its signals, so setting the owner could signal another process.
	f.when(refuse, unix.SYS_FCNTL, is(1, unix.F_SETOWN))
	f.when(refuse, unix.SYS_FCNTL, is(1, unix.F_SETOWN_EX))
	if version < withTruncate {
		f.always(refuse, unix.SYS_TRUNCATE)
		for _, mode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} { // neither asks for the right to write
			f.when(refuse, sysOpen, condition{1, unix.O_ACCMODE | unix.O_TRUNC, mode | unix.O_TRUNC})
			f.when(refuse, unix.SYS_OPENAT, condition{2, unix.O_ACCMODE | unix.O_TRUNC, mode | unix.O_TRUNC})
		}
	}

	// TCP Fast Open connects without a call to connect.
	f.when(refuse, unix.SYS_SENDTO, has(3, unix.MSG_FASTOPEN))
	f.when(refuse, unix.SYS_SENDMSG, has(2, unix.MSG_FASTOPEN))
	f.when(refuse, unix.SYS_SENDMMSG, has(3, unix.MSG_FASTOPEN))
	f.when(allow, unix.SYS_SOCKETPAIR, is(0, unix.AF_UNIX), ofType(unix.SOCK_STREAM))
	f.when(allow, unix.SYS_SOCKETPAIR, is(0, unix.AF_UNIX), ofType(unix.SOCK_SEQPACKET))
	f.always(refuse, unix.SYS_SOCKETPAIR)
	// This is how a library finds the loopback interface.
	f.when(allow, unix.SYS_SOCKET, is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE))

	f.when(allow, unix.SYS_SETPRIORITY, is(0, unix.PRIO_PROCESS), is(1, 0))
	f.always(refuse, unix.SYS_SETPRIORITY)
	for _, call := range tuningCalls() {
		f.when(allow, call, is(0, 0))
	}
	return f
}

const typeMask = 0xf // a socket's type without its flags

func ofType(kind uint32) condition { return condition{1, typeMask, kind} }

// tuningCalls change the process that their first argument names, which is the caller if it is 0.
func tuningCalls() []uint32 {
	return []uint32{unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR}
}

// supervisedFilter sends to the supervisor the calls that a filter cannot judge.
func supervisedFilter(version int) []byte {
	f := baseFilter(version)
	f.always(ask, unix.SYS_SOCKET, unix.SYS_LISTEN, unix.SYS_CONNECT)
	f.always(ask, tuningCalls()...)
	if version < withScopes {
		// Go's runtime stops its threads, the supervisor's too, with this signal. Other programs ignore it.
		f.when(allow, unix.SYS_TGKILL, is(2, uint32(unix.SIGURG)))
		f.always(ask, unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO)
	}
	f.when(ask, unix.SYS_PRCTL, is(0, joinOption))
	// These calls may name a file in /dev/shm, which the supervisor provides.
	const byName = unix.AT_FDCWD & 0xffffffff
	f.when(ask, unix.SYS_OPENAT, is(0, byName), condition{2, unix.O_ACCMODE, unix.O_RDWR})
	f.when(ask, unix.SYS_LINKAT, is(0, byName))
	f.when(ask, unix.SYS_UNLINKAT, is(0, byName))
	f.always(ask, sysLink, sysUnlink)
	return f.program()
}

// narrowedFilter keeps a fork in the cell that it has joined.
func narrowedFilter() []byte {
	f := newFilter()
	f.when(refuse, unix.SYS_PRCTL, is(0, joinOption))
	return f.program()
}

// launchedFilter is for a worker under a launcher, which has no supervisor. It
// connects to nothing, unless it has ranks to reach.
func launchedFilter(version int, group bool) []byte {
	f := baseFilter(version)
	f.always(refuse, unix.SYS_PRLIMIT64)
	if !group {
		f.when(allow, unix.SYS_SOCKET, is(0, unix.AF_UNIX), ofType(unix.SOCK_STREAM))
		f.when(allow, unix.SYS_SOCKET, is(0, unix.AF_UNIX), ofType(unix.SOCK_SEQPACKET))
		f.always(refuse, unix.SYS_SOCKET, unix.SYS_CONNECT)
	}
	return f.program()
}

// install puts the calling thread under a filter, and returns the listener if flags ask for one.
func install(program []byte, flags uintptr) (int, error) {
	header := unix.SockFprog{Len: uint16(len(program) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
