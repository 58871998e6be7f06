package cuda

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// checkImage refuses an image that is shorter than its headers say. The driver
// is given no length, so it would read past the end of a truncated file.
func checkImage(image []byte) error {
	switch {
	case len(image) == 0:
		return errors.New("the image is empty")
	case bytes.HasPrefix(image, []byte("\x7fELF")) && !wholeELF(image):
		return errors.New("the CUBIN is truncated, or is not a little-endian 64-bit ELF file")
	case bytes.HasPrefix(image, []byte("\x50\xed\x55\xba")) && !wholeFatbin(image):
		return errors.New("the fatbin is truncated")
	case bytes.HasPrefix(image, []byte("\xb1\x43\x62\x46")):
		return errors.New("the image is a fatbin wrapper, which holds an address in another process")
	}
	return nil
}

func within(image []byte, offset, size uint64) bool {
	return offset <= uint64(len(image)) && size <= uint64(len(image))-offset
}

func wholeFatbin(image []byte) bool {
	le := binary.LittleEndian
	return len(image) >= 16 && within(image, uint64(le.Uint16(image[6:])), le.Uint64(image[8:]))
}

func wholeELF(image []byte) bool {
	const (
		headerSize, sectionSize = 64, 64
		lastStandardType        = 19 // NVIDIA's own types include some that, like noBits, take no room
		noBits                  = 8
	)
	if len(image) < headerSize || image[4] != 2 || image[5] != 1 {
		return false
	}
	le := binary.LittleEndian
	segments, sections := le.Uint64(image[32:]), le.Uint64(image[40:])
	count := uint64(le.Uint16(image[60:]))
	if !within(image, segments, uint64(le.Uint16(image[54:]))*uint64(le.Uint16(image[56:]))) || !within(image, sections, count*sectionSize) {
		return false
	}
	for i := range count {
		s := image[sections+i*sectionSize:]
		if kind := le.Uint32(s[4:]); kind != 0 && kind != noBits && kind <= lastStandardType && !within(image, le.Uint64(s[24:]), le.Uint64(s[32:])) {
			return false
		}
	}
	return true
}
