package sandbox

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sets of Landlock's rights to files.
const (
	resolveUnix = 1 << 16 // to reach a socket by its path
	mayList     = unix.LANDLOCK_ACCESS_FS_READ_DIR
	mayRead     = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | mayList
	mayUse      = mayRead | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	ofFiles     = mayUse &^ mayList // the rights that a rule for one file can hold
)

// The versions of Landlock that brought what the sandbox uses.
const (
	withRefer       = 2 // Linux 5.19
	withTruncate    = 3 // Linux 6.2
	withScopes      = 6 // Linux 6.12
	withResolveUnix = 9
)

// A ruleset is one layer of Landlock. Layers only ever take rights away.
type ruleset struct {
	// Handled holds the rights that are denied where no rule grants them.
	Handled uint64 `json:"handled"`
	Scoped  uint64 `json:"scoped"`
	// Rules holds the rights to each path and to what lies beneath it.
	Rules map[string]uint64 `json:"rules"`
}

func landlockVersion() (int, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, fmt.Errorf("this kernel has no Landlock, which takes Linux 5.13 or later (%v)", errno)
	}
	return int(version), nil
}

func newRuleset(version int) ruleset {
	r := ruleset{Handled: unix.LANDLOCK_ACCESS_FS_REFER - 1, Rules: map[string]uint64{}}
	for since, right := range map[int]uint64{withRefer: unix.LANDLOCK_ACCESS_FS_REFER, withTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE, withResolveUnix: resolveUnix} {
		if version >= since {
			r.Handled |= right
		}
	}
	if version >= withScopes {
		r.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	return r
}

func (r ruleset) grant(rights uint64, paths ...string) {
	for _, path := range paths {
		r.Rules[path] |= rights & r.Handled
	}
}

// enforce restricts the calling thread, and whatever it starts. With pin it
// leaves the paths under /proc open, as a rule there lasts only while the kernel
// remembers the entry.
func (r ruleset) enforce(pin bool) error {
	attr := struct{ files, ports, scoped uint64 }{files: r.Handled, scoped: r.Scoped}
	set, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(set))
	for path, rights := range r.Rules {
		flags := unix.O_PATH | unix.O_CLOEXEC
		pinned := pin && strings.HasPrefix(path, "/proc/")
		if pinned {
			flags = unix.O_PATH
		}
		fd, err := unix.Open(path, flags, 0)
		if err != nil {
			continue // what this user cannot reach needs no rule
		}
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat); stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			rights &= ofFiles
		}
		rule := struct {
			rights uint64
			fd     int32
		}{rights, int32(fd)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, set, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		if !pinned {
			unix.Close(fd)
		}
		if errno != 0 {
			return &os.PathError{Op: "landlock_add_rule", Path: path, Err: errno}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, set, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// dropPrivileges leaves the calling thread no way to gain rights, and of root's
// only that of reading what Landlock allows, whoever owns it.
func dropPrivileges() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	kept := sets[0].Permitted & (1 << unix.CAP_DAC_READ_SEARCH)
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}
