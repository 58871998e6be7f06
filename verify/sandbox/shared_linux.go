package sandbox

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"
)

// The real /dev/shm holds other programs' memory and outlives a worker, so
// Landlock closes it. OpenMP, NCCL and semaphores need one, and each cell gets
// its own: names that the supervisor keeps for anonymous memory.

// sharedName returns the name in /dev/shm that an argument points to, if it does.
func (c *call) sharedName(arg int) string {
	path, _, _ := bytes.Cut(c.read(c.args[arg], 256), []byte{0})
	if name, ok := bytes.CutPrefix(path, []byte("/dev/shm/")); ok {
		return string(name)
	}
	return ""
}

func (s *supervisor) openShared(c *call, home *cell) error {
	name, flags := c.sharedName(1), c.args[2]
	fd, exists := home.shared[name]
	switch {
	case name == "":
		return proceed
	case exists && flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0:
		return unix.EEXIST
	case !exists && flags&unix.O_CREAT == 0:
		return unix.ENOENT
	case !exists && s.held() >= maxHeld:
		return unix.ENOSPC
	case !exists:
		var err error
		if fd, err = unix.MemfdCreate("shm", unix.MFD_CLOEXEC); err != nil {
			return err
		}
		home.shared[name] = fd
	}
	// The memory is opened again, not duplicated, so that each opener has its own offset.
	opened, err := unix.Open(fmt.Sprint("/proc/self/fd/", fd), unix.O_RDWR|unix.O_CLOEXEC|int(flags&(unix.O_TRUNC|unix.O_APPEND)), 0)
	if err != nil {
		return err
	}
	defer unix.Close(opened)
	_, err = s.give(c, opened, flags)
	return err
}

func (c *cell) linkShared(from, to string) error {
	fd, exists := c.shared[from]
	switch _, taken := c.shared[to]; {
	case !exists || to == "":
		return proceed
	case taken:
		return unix.EEXIST
	case len(c.shared) >= maxHeld:
		return unix.ENOSPC
	}
	fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		c.shared[to] = fd
	}
	return err
}

func (c *cell) unlinkShared(name string) error {
	fd, exists := c.shared[name]
	if !exists {
		return proceed
	}
	delete(c.shared, name)
	return unix.Close(fd)
}

// sharedMemory frees the shared memory of the cells that have ended, and returns the size of the rest.
func (s *supervisor) sharedMemory() (size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetEnded()
	counted := map[uint64]bool{}
	for _, c := range s.cells {
		for _, fd := range c.shared {
			var stat unix.Stat_t
			if unix.Fstat(fd, &stat) == nil && !counted[stat.Ino] {
				counted[stat.Ino], size = true, size+stat.Blocks*512
			}
		}
	}
	return size
}
