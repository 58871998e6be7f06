package memory

import (
	"context"
	"encoding/binary"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/zeebo/xxh3"
)

// byteSpan is what one core takes at a time when bytes are moved or hashed.
const byteSpan = 1 << 20

// spread runs a loop on all cores. It is for loops too short to need cancelling.
func spread(n, span int, f func(lo, hi int)) { _ = parallel.For(context.Background(), n, span, f) }

// Fill repeats a pattern whose length is a power of two.
func Fill(dst, pattern []byte) {
	spread(len(dst), byteSpan, func(lo, hi int) {
		part := dst[lo:hi]
		for n := copy(part, pattern); n < len(part); {
			n += copy(part[n:], part[:min(n, 16<<10)])
		}
	})
}

// Digest hashes data, and copies it to dst on the way unless dst is nil.
func Digest(data, dst []byte) uint64 {
	parts := make([]byte, 8*((len(data)+byteSpan-1)/byteSpan))
	spread(len(data), byteSpan, func(lo, hi int) {
		binary.LittleEndian.PutUint64(parts[lo/byteSpan*8:], xxh3.Hash(data[lo:hi]))
		if dst != nil {
			copy(dst[lo:hi], data[lo:hi])
		}
	})
	return xxh3.Hash(parts)
}
