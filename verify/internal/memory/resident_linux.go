package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Touched returns the share of the pages of a new shared mapping that any process
// has read or written. It is 1 where the system does not say.
func Touched(mapping []byte) float64 {
	pages := make([]byte, len(mapping)/os.Getpagesize())
	if len(pages) == 0 {
		return 1
	}
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(pages)*os.Getpagesize()), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return 1
	}
	touched := 0
	for _, page := range pages {
		touched += int(page & 1)
	}
	return float64(touched) / float64(len(pages))
}
