package sandbox

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A supervisor answers the calls that a worker's filter holds back. Where the
// answer depends on the worker's memory or descriptors, which another of its
// threads could change, the supervisor makes the call itself. Nothing that it
// reads from a worker can widen what the worker may do.
type supervisor struct {
	listener *os.File
	ended    chan struct{}
	// connecting holds a token for each connection that is being made.
	connecting chan struct{}

	mu    sync.Mutex
	cells map[int]*cell // by the session id of a member
}

// A cell is the processes that may reach one another: the ranks of one bundle.
type cell struct {
	name uint64
	// datagrams allows Unix datagrams, which NCCL sends between GPUs.
	datagrams bool
	unused    []socket
	listening map[string]socket // by address
	shared    map[string]int    // descriptors of shared memory, by name
}

// A call is a struct seccomp_notif.
type call struct {
	id     uint64
	thread uint32
	_      uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// proceed is the answer that lets the kernel take a call as the worker made it.
const proceed = unix.Errno(1 << 16)

// answered is the answer to a call that has been, or will be, answered otherwise.
const answered = proceed + 1

func supervise(listener int) *supervisor {
	unix.SetNonblock(listener, true)
	s := &supervisor{
		listener: os.NewFile(uintptr(listener), "seccomp"), ended: make(chan struct{}),
		connecting: make(chan struct{}, 64), cells: map[int]*cell{},
	}
	go func() {
		defer close(s.ended)
		for c := s.next(); c != nil; c = s.next() {
			s.reply(c, s.decide(c))
		}
	}()
	return s
}

func (s *supervisor) close() {
	s.listener.Close()
	<-s.ended
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cells {
		c.empty()
	}
}

// next waits for a call. It returns nil once the supervisor is closed.
func (s *supervisor) next() *call {
	raw, err := s.listener.SyscallConn()
	c := new(call)
	if err != nil || raw.Read(func(fd uintptr) bool {
		for { // receiving blocks unless a call is waiting
			waiting := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(waiting, 0); err == unix.EINTR {
				continue
			}
			if waiting[0].Revents&(unix.POLLIN|unix.POLLERR) == 0 {
				return false
			}
			if waiting[0].Revents&unix.POLLIN == 0 {
				continue // a signal interrupted the poll
			}
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(c))); errno == 0 {
				return true
			}
		}
	}) != nil {
		return nil
	}
	return c
}

func (s *supervisor) control(request uintptr, arg unsafe.Pointer) (result int, err error) {
	err = unix.EBADF
	if raw, closed := s.listener.SyscallConn(); closed == nil {
		raw.Control(func(fd uintptr) {
			r, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(arg))
			if result, err = int(r), nil; errno != 0 {
				err = errno
			}
		})
	}
	return result, err
}

func (s *supervisor) reply(c *call, err error) { s.replyWith(c, 0, err) }

func (s *supervisor) replyWith(c *call, value int, err error) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id}
	switch errno, ok := err.(unix.Errno); {
	case err == nil:
		response.value = int64(value)
	case errno == answered:
		return
	case errno == proceed:
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case ok:
		response.errno = -int32(errno)
	default:
		response.errno = -int32(unix.EPERM)
	}
	for { // any other failure means that the caller has gone
		if _, err := s.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)); err != unix.EINTR {
			return
		}
	}
}

// give answers a call with a copy of a descriptor, and returns the copy's number.
func (s *supervisor) give(c *call, fd int, flags uint64) (int, error) {
	request := struct {
		id                              uint64
		flags, source, target, newFlags uint32
	}{id: c.id, source: uint32(fd), newFlags: uint32(flags & unix.O_CLOEXEC)}
	for {
		if theirs, err := s.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)); err != unix.EINTR {
			s.replyWith(c, theirs, err)
			return theirs, answered
		}
	}
}

// read returns up to size bytes of the caller's memory.
func (c *call) read(address, size uint64) []byte {
	memory, err := unix.Open(fmt.Sprintf("/proc/%d/mem", c.thread), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(memory)
	data := make([]byte, size)
	n, _ := unix.Pread(memory, data, int64(address))
	return data[:max(n, 0)]
}

func (s *supervisor) decide(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	session, err := unix.Getsid(int(c.thread))
	if err != nil {
		return err
	}
	if c.number == unix.SYS_PRCTL {
		s.join(session, c.args[1], c.args[2] != 0)
		return nil
	}
	if s.cells[session] == nil {
		s.join(session, 0, false)
	}
	switch home := s.cells[session]; c.number {
	case unix.SYS_SOCKET:
		return s.socket(c, home)
	case unix.SYS_LISTEN:
		return home.listen(c)
	case unix.SYS_CONNECT:
		return s.connect(c, home)
	case unix.SYS_OPENAT:
		return s.openShared(c, home)
	case unix.SYS_LINKAT:
		return home.linkShared(c.sharedName(1), c.sharedName(3))
	case sysLink:
		return home.linkShared(c.sharedName(0), c.sharedName(1))
	case unix.SYS_UNLINKAT:
		return home.unlinkShared(c.sharedName(1))
	case sysUnlink:
		return home.unlinkShared(c.sharedName(0))
	}
	// The rest name a process, or for kill a group, in their first argument.
	if commands(int(c.thread), int(int32(c.args[0]))) {
		return proceed
	}
	return unix.EPERM
}

// join puts a session into the cell of a name, or into one of its own if the name is 0.
func (s *supervisor) join(session int, name uint64, datagrams bool) {
	if alone := s.cells[session]; alone != nil && alone.name == 0 {
		alone.empty()
	}
	s.forgetEnded()
	for _, c := range s.cells {
		if c.name == name && name != 0 {
			s.cells[session] = c
			return
		}
	}
	s.cells[session] = &cell{name: name, datagrams: datagrams, listening: map[string]socket{}, shared: map[string]int{}}
}

// forgetEnded empties the cells whose members have all ended.
func (s *supervisor) forgetEnded() {
	living := map[*cell]bool{}
	for session, c := range s.cells {
		_, err := unix.Getsid(session)
		if living[c] = living[c] || err == nil; err != nil {
			delete(s.cells, session)
		}
	}
	for c, lives := range living {
		if !lives {
			c.empty()
		}
	}
}

// held returns how many descriptors the supervisor keeps for its worker.
func (s *supervisor) held() (n int) {
	counted := map[*cell]bool{}
	for _, c := range s.cells {
		if !counted[c] {
			counted[c], n = true, n+len(c.unused)+len(c.shared)
		}
	}
	return n
}

// maxHeld keeps a worker from using up this process's descriptors.
const maxHeld = 2048

func (c *cell) empty() {
	for _, s := range c.unused {
		unix.Close(s.ours)
	}
	for _, fd := range c.shared {
		unix.Close(fd)
	}
	c.unused = nil
	clear(c.shared)
}
