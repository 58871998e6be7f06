package sandbox

import (
	"os"
	"os/exec"
	"slices"
	"strings"
)

// system returns the machine's software, and its description of its hardware.
// It names parts of /usr and /etc, as other parts hold applications and secrets.
func system() []string {
	paths := matching(`/bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /opt/rh /opt/cuda /opt/nvidia
		/usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share /usr/*-linux-gnu
		/usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/libexec /usr/local/include /usr/local/cuda* /usr/local/nvidia
		/etc/ld.so.* /etc/alternatives /etc/localtime /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/gai.conf
		/etc/os-release /etc/mime.types /etc/python3* /etc/nccl.conf /etc/ssl/certs /etc/ssl/openssl.cnf
		/sys/devices /sys/bus /sys/class /sys/module /sys/kernel/mm`)
	for _, file := range matching("/etc/ld.so.conf /etc/ld.so.conf.d/*.conf") {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, "/") {
				paths = append(paths, strings.TrimSpace(line))
			}
		}
	}
	return paths
}

// machineFacts are the parts of /proc that describe no process.
const machineFacts = `/proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version
	/proc/filesystems /proc/devices /proc/modules /proc/driver /proc/sys/vm /proc/sys/kernel`

// devices returns the devices that a worker may read and write.
func devices() []string {
	// CUDA makes this device on first use, with a set-user-ID program that a worker cannot run.
	if nodes := matching("/dev/nvidiactl /dev/nvidia-uvm"); slices.Equal(nodes, []string{"/dev/nvidiactl"}) {
		exec.Command("nvidia-modprobe", "-u", "-c=0").Run()
	}
	return matching("/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/nvidia* /dev/dxg")
}
