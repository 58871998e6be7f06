package sandbox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A socket is one that the supervisor made for a worker. The supervisor keeps
// its own descriptor until the socket listens or connects, to do that itself.
type socket struct {
	ours            int
	process, theirs int
	link            string // what /proc says of a descriptor for it
}

func descriptorLink(process, fd int) string {
	link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", process, fd))
	return link
}

func (s socket) closed() bool { return descriptorLink(s.process, s.theirs) != s.link }

// socket makes a Unix socket, or a TCP socket that is tied to loopback.
func (s *supervisor) socket(c *call, home *cell) error {
	family, kind, protocol := int(int32(c.args[0])), int(int32(c.args[1])), int32(c.args[2])
	tcp := (family == unix.AF_INET || family == unix.AF_INET6) && kind&typeMask == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP)
	if !tcp && family != unix.AF_UNIX {
		return unix.EPERM
	}
	home.unused = slices.DeleteFunc(home.unused, func(s socket) bool { return s.closed() && unix.Close(s.ours) == nil })
	if s.held() >= maxHeld {
		return unix.ENFILE
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	datagram := kind&typeMask != unix.SOCK_STREAM && kind&typeMask != unix.SOCK_SEQPACKET
	if tcp {
		err = unix.BindToDevice(fd, "lo") // undoing this takes a capability
	} else if datagram && !home.datagrams {
		err = unix.Shutdown(fd, unix.SHUT_WR) // a filter cannot see where a datagram is sent
	}
	if err != nil {
		unix.Close(fd)
		return err
	}
	made := socket{ours: fd, process: readStatus(int(c.thread)).process, link: descriptorLink(os.Getpid(), fd)}
	made.theirs, err = s.give(c, fd, uint64(kind))
	home.unused = append(home.unused, made)
	return err
}

// take returns the unused socket that a call names. The caller closes it.
func (c *cell) take(call *call) (socket, bool) {
	theirs := int(int32(call.args[0]))
	link := descriptorLink(int(call.thread), theirs)
	i := slices.IndexFunc(c.unused, func(s socket) bool { return s.link == link })
	if i < 0 {
		return socket{}, false
	}
	s := c.unused[i]
	c.unused = slices.Delete(c.unused, i, i+1)
	s.process, s.theirs = readStatus(int(call.thread)).process, theirs
	return s, true
}

func (c *cell) listen(call *call) error {
	s, ok := c.take(call)
	if !ok {
		return unix.EPERM
	}
	defer unix.Close(s.ours)
	if err := unix.Listen(s.ours, int(int32(call.args[1]))); err != nil {
		return err
	}
	address, err := unix.Getsockname(s.ours)
	if err != nil {
		return err
	}
	maps.DeleteFunc(c.listening, func(_ string, s socket) bool { return s.closed() })
	for _, name := range served(s.ours, address) {
		c.listening[name] = s
	}
	return nil
}

// served returns the addresses that lead to a listener. No other program can hold them meanwhile.
func served(fd int, address unix.Sockaddr) []string {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		if a.Addr == [4]byte{} {
			a.Addr = [4]byte{127, 0, 0, 1}
		}
	case *unix.SockaddrInet6:
		if a.Addr == [16]byte{} {
			a.Addr[15] = 1
			if only, err := unix.GetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY); err == nil && only == 0 {
				return append(served(fd, &unix.SockaddrInet4{Port: a.Port}), addressName(a))
			}
		}
	}
	return []string{addressName(address)}
}

func addressName(address unix.Sockaddr) string {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port)).String()
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port)).String()
	case *unix.SockaddrUnix:
		return "unix:" + a.Name
	}
	return ""
}

// parseAddress reads a struct sockaddr. It returns nil for one that no rank listens at.
func parseAddress(raw []byte) unix.Sockaddr {
	if len(raw) < 4 {
		return nil
	}
	port := int(binary.BigEndian.Uint16(raw[2:]))
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET && len(raw) >= 8:
		return &unix.SockaddrInet4{Port: port, Addr: [4]byte(raw[4:])}
	case family == unix.AF_INET6 && len(raw) >= 24:
		return &unix.SockaddrInet6{Port: port, Addr: [16]byte(raw[8:])}
	case family == unix.AF_UNIX && raw[2] == 0:
		return &unix.SockaddrUnix{Name: "@" + string(raw[3:])}
	case family == unix.AF_UNIX && raw[2] == '/':
		path, _, _ := bytes.Cut(raw[2:], []byte{0})
		return &unix.SockaddrUnix{Name: string(path)}
	}
	return nil
}

// connect connects a socket, if a process of the same cell listens at the address.
func (s *supervisor) connect(c *call, home *cell) error {
	address := parseAddress(c.read(c.args[1], min(c.args[2]&0xffffffff, unix.SizeofSockaddrAny)))
	if listener, ok := home.listening[addressName(address)]; !ok || address == nil || listener.closed() {
		return unix.ECONNREFUSED
	}
	from, ok := home.take(c)
	if !ok {
		return unix.EISCONN
	}
	select {
	case s.connecting <- struct{}{}:
	default:
		home.unused = append(home.unused, from)
		return unix.EAGAIN
	}
	go func() { // the listener may keep it waiting
		err := dial(from.ours, address)
		unix.Close(from.ours)
		<-s.connecting
		s.reply(c, err)
	}()
	return answered
}

func dial(fd int, address unix.Sockaddr) error {
	if a, ok := address.(*unix.SockaddrUnix); ok && strings.HasPrefix(a.Name, "/") {
		// The worker may have put a link to another socket in the place of its own.
		file, err := unix.Openat2(unix.AT_FDCWD, a.Name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			return unix.ECONNREFUSED
		}
		defer unix.Close(file)
		address = &unix.SockaddrUnix{Name: fmt.Sprint("/proc/self/fd/", file)}
	}
	return unix.Connect(fd, address)
}
