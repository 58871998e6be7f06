package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A status is what /proc says of a thread's process. It is zero if the thread has gone.
type status struct {
	process, parent int
	// memory counts the resident bytes that no file on a disk backs.
	memory int64
}

func readStatus(thread int) status {
	fields := readFields(thread, "status")
	return status{fields["Tgid"], fields["PPid"], int64(fields["RssAnon"]+fields["RssShmem"]+fields["VmSwap"]) << 10}
}

// readFields returns the numbers in a file of /proc whose lines are "Name: number".
func readFields(thread int, file string) map[string]int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", thread, file))
	fields := map[string]int{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name], _ = strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(value), " kB"))
	}
	return fields
}

// numbered returns the entries of a folder of /proc that are processes or threads.
func numbered(dir string) (ids []int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func children(process int) (ids []int) {
	for _, thread := range numbered(fmt.Sprintf("/proc/%d/task", process)) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", process, thread))
		for field := range strings.FieldsSeq(string(text)) {
			if id, err := strconv.Atoi(field); err == nil && id > 0 {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// commands reports whether the target of a signal or a setting is the thread's own process or a descendant
// of it. As for kill, a negative target is a group, all of which must be.
func commands(thread, target int) bool {
	caller := readStatus(thread).process
	descends := func(id int) bool {
		s := readStatus(id)
		for s.process != caller && s.parent != 0 {
			s = readStatus(s.parent)
		}
		return s.process == caller && caller != 0
	}
	if target >= -1 {
		return target > 0 && descends(target)
	}
	members := 0
	for _, id := range numbered("/proc") {
		if group, err := unix.Getpgid(id); err == nil && group == -target {
			if members++; !descends(id) {
				return false
			}
		}
	}
	return members > 0
}
