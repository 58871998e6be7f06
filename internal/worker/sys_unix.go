//go:build linux || darwin

package worker

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Socket returns a connection and its far end, which the caller closes once a child has it.
func Socket() (*Conn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	conn, err := newConn(fds[0])
	if err != nil {
		unix.Close(fds[0])
		unix.Close(fds[1])
		return nil, nil, err
	}
	return conn, os.NewFile(uintptr(fds[1]), "worker"), nil
}

func newConn(fd int) (*Conn, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return &Conn{file: os.NewFile(uintptr(fd), "worker")}, nil
}

func sendFiles(socket *os.File, data []byte, files []*os.File) (n int, err error) {
	defer runtime.KeepAlive(files)
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Write(func(fd uintptr) bool {
		for {
			if n, err = unix.SendmsgN(int(fd), data, unix.UnixRights(fds...), nil, 0); err != unix.EINTR {
				return err != unix.EAGAIN
			}
		}
	}); err != nil {
		return 0, err
	}
	return n, os.NewSyscallError("sendmsg", err)
}

// receiveFile reads into data, and returns the descriptor that came with it, if any.
func receiveFile(socket *os.File, data []byte) (n int, file *os.File, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	var size int
	if err := raw.Read(func(fd uintptr) bool {
		for {
			if n, size, _, _, err = unix.Recvmsg(int(fd), data, control, 0); err != unix.EINTR {
				return err != unix.EAGAIN
			}
		}
	}); err != nil {
		return 0, nil, err
	}
	if err != nil {
		return 0, nil, os.NewSyscallError("recvmsg", err)
	}
	if n == 0 {
		return 0, nil, io.EOF
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) > 0 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) > 0 {
			file = os.NewFile(uintptr(fds[0]), "memory")
		}
	}
	return n, file, nil
}

// readNow reads a non-blocking descriptor, and reports whether more may come.
func readNow(fd uintptr, buf []byte) (n int, open bool) {
	for {
		if n, err := unix.Read(int(fd), buf); err != unix.EINTR {
			return max(n, 0), n > 0 || err == unix.EAGAIN
		}
	}
}

func setBlocking(f *os.File) error { return unix.SetNonblock(int(f.Fd()), false) }

func mapFile(f *os.File, size int) ([]byte, error) {
	data, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return data, os.NewSyscallError("mmap", err)
}

func unmap(data []byte) error { return os.NewSyscallError("munmap", unix.Munmap(data)) }

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func killGroup(pid int) { unix.Kill(-pid, unix.SIGKILL) }

// exitCode returns a process's exit status, or its signal's number negated.
func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return -int(status.Signal())
	}
	return state.ExitCode()
}

func describeExit(code int) string {
	if code >= 0 {
		return fmt.Sprintf("exited with status %d", code)
	}
	signal := syscall.Signal(-code)
	return fmt.Sprintf("was killed by %s (%v)", unix.SignalName(signal), signal)
}

func tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == unix.EWOULDBLOCK || err == unix.EINTR {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}
