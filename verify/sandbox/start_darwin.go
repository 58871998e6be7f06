package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const sandboxExec = "/usr/bin/sandbox-exec"

func system() []string {
	return matching(`/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer /Library/Frameworks
		/Applications/Xcode.app /bin /sbin /usr/bin /usr/sbin /usr/lib /usr/libexec /usr/share /var/db/dyld /var/db/timezone /etc/hosts
		/opt/homebrew/Cellar /opt/homebrew/lib /usr/local/Cellar /usr/local/lib /opt/local/lib`)
}

// baseProfile denies all that it does not name.
const baseProfile = `(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.version") (sysctl-name "kern.hostname") (sysctl-name "kern.argmax") (sysctl-name "kern.usrstack64") (sysctl-name "kern.maxfilesperproc"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data (literal "/dev/null"))
`

// groupProfile lets ranks meet. A profile cannot tell their ports from others on loopback.
const groupProfile = `(allow network-bind network-inbound (local tcp "localhost:*"))
(allow network-outbound (remote tcp "localhost:*"))
`

func allowing(operations, kind string, paths []string) (rules string) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, path := range paths {
		rules += fmt.Sprintf("(allow %s (%s \"%s\"))\n", operations, kind, quote.Replace(path))
	}
	return rules
}

func (p Policy) profile() string {
	read, list := p.readable()
	return baseProfile + allowing("file-read*", "subpath", read) + allowing("file-read*", "literal", list)
}

func start(p Policy, cmd *exec.Cmd) (func(), error) {
	profile := p.profile()
	if err := tryCanary(profile); err != nil {
		return nil, unavailable(err)
	}
	if p.Forks {
		plan, _ := json.Marshal(map[string]string{"profile": profile, "group_profile": groupProfile})
		cmd.Env = append(cmd.Environ(), planVariable+"="+string(plan))
	} else {
		profile += allowing("file-read*", "literal", resolved([]string{cmd.Path}))
		profile += allowing("file-read* file-write*", "subpath", resolved(append([]string{cmd.Dir}, p.Write...)))
		cmd.Path, cmd.Args = sandboxExec, slices.Concat([]string{sandboxExec, "-p", profile, cmd.Path}, cmd.Args[1:])
	}
	return launch(p, cmd)
}

// tryCanary checks that a program runs under a profile, and cannot read a file outside it.
func tryCanary(profile string) error {
	canary, err := newCanary()
	if err != nil {
		return err
	}
	defer os.Remove(canary)
	out, err := exec.Command(sandboxExec, "-p", profile, "/bin/sh", "-c", `/bin/cat /dev/null && ! /bin/cat "$0" 2>/dev/null`, canary).CombinedOutput()
	if err != nil {
		return errors.New(strings.TrimSpace(fmt.Sprintf("sandbox-exec failed its trial (%v) %s", err, out)))
	}
	return nil
}

// launch only limits memory, since the launcher may be a sandbox and macOS cannot nest them.
func launch(p Policy, cmd *exec.Cmd) (func(), error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.Memory = p.MemoryLimit()
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(500 * time.Millisecond); ; {
			select {
			case <-stopping:
				return
			case <-tick:
			}
			if largest, total := weigh(cmd.Process.Pid); p.Memory > 0 && total > p.Memory {
				p.OverLimit()
				unix.Kill(largest, unix.SIGKILL)
			}
		}
	}()
	return func() { close(stopping); <-stopped }, nil
}

func machineMemory() int64 {
	total, _ := unix.SysctlUint64("hw.memsize")
	return int64(total)
}

// weigh returns the largest of a child and its descendants, and their resident bytes together.
func weigh(root int) (largest int, total int64) {
	out, _ := exec.Command("/bin/ps", "-axo", "pid=,ppid=,rss=").Output()
	children, sizes := map[int][]int{}, map[int]int64{}
	for row := range slices.Chunk(strings.Fields(string(out)), 3) {
		if len(row) == 3 {
			pid, _ := strconv.Atoi(row[0])
			parent, _ := strconv.Atoi(row[1])
			sizes[pid], _ = strconv.ParseInt(row[2], 10, 64)
			children[parent] = append(children[parent], pid)
		}
	}
	if !slices.Contains(children[os.Getpid()], root) {
		return 0, 0
	}
	largest = root
	for queue := []int{root}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		if total += sizes[queue[0]] << 10; sizes[queue[0]] > sizes[largest] {
			largest = queue[0]
		}
	}
	return largest, total
}

// Narrow does nothing on macOS, where a worker starts as narrow as it can be.
func Narrow() error { return nil }
