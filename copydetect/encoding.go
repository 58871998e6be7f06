package copydetect

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect/internal/flow"
)

// formatVersion must change whenever the encoding changes, or the way that any hash is
// computed. Version 1 had only the literal reading, and version 3 appends the normal one. The
// normal reading of version 2 had other hashes, so that is read as version 1.
const (
	formatVersion = 3
	printMagic    = "cfp"
	unusedFlag    = 0x40 // beside a definition's role
	unreachedFlag = 0x10
	linkedFlag    = 0x20
	outlinedFlag  = 0x08
	indexFormat   = "cacheon-copy-index"
)

// ErrVersion is wrapped by the error for a fingerprint, index or table that a later release
// wrote. Those of earlier releases are read.
var ErrVersion = errors.New("copydetect: unknown format version")

var errDamaged = errors.New("copydetect: not a fingerprint, or a damaged one")

// MarshalBinary returns the fingerprint with its format version and a checksum.
func (p *Fingerprint) MarshalBinary() ([]byte, error) {
	if p.version1 {
		return p.encode(1), nil
	}
	return p.encode(formatVersion), nil
}

// Identity returns bytes that are the same for the same bundle in every release, as the
// binary form is not. They are a fingerprint in the first format.
func (p *Fingerprint) Identity() []byte { return p.encode(1) }

// readingsIn returns how many readings a version holds.
func readingsIn(version byte) byte { return min(version, 2) }

func (p *Fingerprint) encode(version byte) []byte {
	b := append([]byte(printMagic), version)
	number := func(n int) { b = binary.AppendUvarint(b, uint64(n)) }
	text := func(s string) { number(len(s)); b = append(b, s...) }
	number(len(p.parity.Slots))
	for _, slot := range p.parity.Slots {
		text(slot)
	}
	for _, hashes := range [][]uint64{{p.parity.Exact, p.parity.Normalized}, p.parity.Fragments, p.parity.Skeletons} {
		number(len(hashes))
		for _, h := range hashes {
			b = binary.LittleEndian.AppendUint64(b, h)
		}
	}
	var lists [][]definition
	for _, r := range p.readings[:readingsIn(version)] {
		lists = append(lists, r.defs, r.wholes)
	}
	for _, defs := range lists {
		number(len(defs))
		for i, d := range defs {
			if i > 0 && d.path == defs[i-1].path {
				d.path = ""
			}
			text(d.path)
			text(d.Name)
			flags := int(d.Role)
			if d.unused {
				flags |= unusedFlag
			}
			if d.unreached {
				flags |= unreachedFlag
			}
			if d.Linked != nil {
				flags |= linkedFlag
			}
			if d.Outlines != nil {
				flags |= outlinedFlag
			}
			for _, n := range []int{d.First, d.Last, flags, len(d.Steps)} {
				number(n)
			}
			for _, s := range slices.Concat(d.Steps, d.Linked, d.Outlines) {
				b = binary.LittleEndian.AppendUint32(b, s)
			}
		}
	}
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// UnmarshalBinary reads what MarshalBinary wrote. On an error p is unchanged.
func (p *Fingerprint) UnmarshalBinary(data []byte) error {
	const header, trailer = len(printMagic) + 1, 4
	if len(data) < header+trailer || !bytes.HasPrefix(data, []byte(printMagic)) {
		return errDamaged
	}
	version := data[header-1]
	if version < 1 || version > formatVersion {
		return fmt.Errorf("%w %d", ErrVersion, version)
	}
	end := len(data) - trailer
	if crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return errDamaged
	}
	r := reader{data: data[header:end]}
	q := Fingerprint{version1: version < formatVersion}
	for range r.count(1) {
		q.parity.Slots = append(q.parity.Slots, r.text())
	}
	whole := r.hashes()
	q.parity.Fragments, q.parity.Skeletons = r.hashes(), r.hashes()
	for f := range readingsIn(version) {
		q.readings[f] = reading{r.definitions(), r.definitions()}
	}
	if q.version1 {
		q.readings[normal] = reading{}
	}
	if r.bad || len(r.data) > 0 || len(whole) != 2 || !slices.IsSorted(q.parity.Fragments) || !slices.IsSorted(q.parity.Skeletons) {
		return errDamaged
	}
	q.parity.Exact, q.parity.Normalized = whole[0], whole[1]
	*p = q
	return nil
}

// MarshalText returns the binary form in base64, which is also how JSON holds a fingerprint.
func (p *Fingerprint) MarshalText() ([]byte, error) {
	data, err := p.MarshalBinary()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText reads what MarshalText wrote.
func (p *Fingerprint) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return errDamaged
	}
	return p.UnmarshalBinary(data)
}

// A reader decodes a fingerprint. After the first malformed value it returns only zeros, so a
// caller need check just once, at the end.
type reader struct {
	data []byte
	bad  bool
}

func (r *reader) number() int {
	n, size := binary.Uvarint(r.data)
	if r.bad = r.bad || size <= 0 || n >= 1<<31; r.bad {
		return 0
	}
	r.data = r.data[size:]
	return int(n)
}

// count reads a number of items, which must fit in what is left at size bytes each.
func (r *reader) count(size int) int {
	n := r.number()
	if r.bad = r.bad || n > len(r.data)/size; r.bad {
		return 0
	}
	return n
}

func (r *reader) take(n int) (b []byte) {
	b, r.data = r.data[:n], r.data[n:]
	return b
}

func (r *reader) text() string { return string(r.take(r.count(1))) }

func (r *reader) hashes() (hashes []uint64) {
	for range r.count(8) {
		hashes = append(hashes, binary.LittleEndian.Uint64(r.take(8)))
	}
	return hashes
}

func (r *reader) steps(n int) []uint32 {
	steps := make([]uint32, n)
	for i := range steps {
		steps[i] = binary.LittleEndian.Uint32(r.take(4))
	}
	return steps
}

func (r *reader) definitions() (defs []definition) {
	path := ""
	for n := r.count(6); n > 0 && !r.bad; n-- {
		if next := r.text(); next != "" {
			path = next
		}
		d := flow.Definition{Name: r.text(), First: r.number(), Last: r.number()}
		flags := r.number()
		size := r.count(4 * (1 + bits.OnesCount(uint(flags&(linkedFlag|outlinedFlag)))))
		d.Role, d.Steps = flow.Role(flags&^(unusedFlag|unreachedFlag|linkedFlag|outlinedFlag)), r.steps(size)
		if flags&linkedFlag != 0 {
			d.Linked = r.steps(size)
		}
		if flags&outlinedFlag != 0 {
			d.Outlines = r.steps(size)
		}
		r.bad = r.bad || !slices.IsSorted(d.Steps)
		defs = append(defs, newDefinition(path, d))
		defs[len(defs)-1].unused, defs[len(defs)-1].unreached = flags&unusedFlag != 0, flags&unreachedFlag != 0
	}
	return defs
}
