package worker

import (
	"os"

	"golang.org/x/sys/unix"
)

// memoryFile returns anonymous memory of a sealed size: a child that could
// truncate it would crash the judge on its next read.
func memoryFile(size int) (*os.File, error) {
	fd, err := unix.MemfdCreate("cacheon", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	if err = f.Truncate(int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
