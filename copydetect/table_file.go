package copydetect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
)

// A table's file is its magic, the format version, the number of entries, the entries in a Rice
// code, and a checksum. An entry is the gap from the last key, whose high bits are in unary,
// and then its count in unary. That takes about 11 bits.
const (
	tableMagic  = "cacheon-step-table"
	tableHeader = len(tableMagic) + 1 + 4
)

var errNoTable = errors.New("copydetect: not a table of public steps, or a damaged one")

// lowBits returns how many bits of a gap are written as they are.
func lowBits(entries int) int { return max(keyBits-bits.Len(uint(entries)), 0) }

// MarshalBinary returns the table with its format version and a checksum.
func (t *Table) MarshalBinary() ([]byte, error) {
	b := binary.LittleEndian.AppendUint32(append([]byte(tableMagic), formatVersion), uint32(len(t.entries)))
	written := 0
	write := func(value uint32, width int) {
		for i := range width {
			if written%8 == 0 {
				b = append(b, 0)
			}
			b[len(b)-1] |= byte(value>>i&1) << (written % 8)
			written++
		}
	}
	low, last := lowBits(len(t.entries)), uint32(0)
	for _, e := range t.entries {
		gap := e>>countBits - last
		write(0, int(gap>>low))
		write(gap<<1|1, low+1)
		write(1<<(e%mostHeld), int(e%mostHeld)+1)
		last += gap
	}
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), nil
}

// UnmarshalBinary reads what MarshalBinary wrote. On an error t is unchanged.
func (t *Table) UnmarshalBinary(data []byte) error {
	end := len(data) - 4
	if end < tableHeader || !bytes.HasPrefix(data, []byte(tableMagic)) {
		return errNoTable
	}
	if version := data[len(tableMagic)]; version != formatVersion {
		return fmt.Errorf("%w %d", ErrVersion, version)
	}
	r, n := bitReader{data: data[tableHeader:end]}, binary.LittleEndian.Uint32(data[tableHeader-4:])
	if crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) || uint64(n) > 4*uint64(len(r.data)) {
		return errNoTable
	}
	entries, low, key := make([]uint32, n), lowBits(int(n)), uint64(0)
	for i := range entries {
		gap := r.zeros() << low
		gap |= r.take(low)
		count := r.zeros()
		if key += gap; key >= 1<<keyBits || count >= mostHeld || gap == 0 && i > 0 || r.short {
			return errNoTable
		}
		entries[i] = uint32(key<<countBits | count)
	}
	*t = *newTable(entries)
	return nil
}

// A bitReader reads from the low bit of each byte up. Past the end it sets short.
type bitReader struct {
	data  []byte
	bits  uint64
	have  int
	short bool
}

func (r *bitReader) take(width int) (value uint64) {
	for ; r.have <= 56 && len(r.data) > 0; r.data, r.have = r.data[1:], r.have+8 {
		r.bits |= uint64(r.data[0]) << r.have
	}
	if width > r.have {
		r.short = true
		return 0
	}
	value, r.bits, r.have = r.bits&(1<<width-1), r.bits>>width, r.have-width
	return value
}

// zeros counts the bits before the next 1, and reads that too.
func (r *bitReader) zeros() (n uint64) {
	for r.bits == 0 && !r.short {
		n, r.have = n+uint64(r.have), 0
		r.take(0)
		r.short = r.have == 0
	}
	run := bits.TrailingZeros64(r.bits)
	r.take(run + 1)
	return n + uint64(run)
}
