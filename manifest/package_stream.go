package manifest

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"math"
	"strconv"
)

// A compressedStream bounds a package's size, and keeps the error of its
// source apart from those of decoding.
type compressedStream struct {
	r    io.Reader
	size int64
	err  error
}

func (s *compressedStream) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	if s.size += int64(n); s.size > maxCompressed {
		n, err = 0, compressedTooLarge()
	}
	if err != nil && err != io.EOF {
		s.err = err
	}
	return n, err
}

func compressedTooLarge() error {
	return overLimit("", "the package is larger than the limit of %d MiB", maxCompressed>>20)
}

// A gzipStream reads gzip members as Python does, with zeros allowed after each.
type gzipStream struct {
	in     *bufio.Reader
	member gzip.Reader
	open   bool
}

func (s *gzipStream) Read(p []byte) (int, error) {
	for {
		if !s.open {
			for c := byte(0); c == 0; {
				var err error
				if c, err = s.in.ReadByte(); err != nil {
					return 0, err
				}
			}
			_ = s.in.UnreadByte() // cannot fail after ReadByte
			if err := s.member.Reset(s.in); err != nil {
				return 0, err
			}
			s.member.Multistream(false)
		}
		n, err := s.member.Read(p)
		if s.open = err != io.EOF; s.open {
			return n, err
		} else if n > 0 {
			return n, nil
		}
	}
}

const tarBlock = 512

// A tarStream passes a tar through while it checks what archive/tar does not
// show: the raw headers, the extension records and the end of the stream.
type tarStream struct {
	r                   io.Reader
	block               [tarBlock]byte
	header              []byte // the part of block still to be passed on
	body                int64  // bytes until the next header
	size, extensions    int64
	headers, zeroBlocks int
}

func (s *tarStream) Read(p []byte) (int, error) {
	if len(s.header) == 0 && s.body == 0 {
		if err := s.readHeader(); err != nil {
			return 0, err
		}
	}
	if len(s.header) > 0 {
		n := copy(p, s.header)
		s.header = s.header[n:]
		return n, nil
	}
	n, err := s.r.Read(p[:min(int64(len(p)), s.body)])
	s.body -= int64(n)
	if limit := s.count(n); limit != nil {
		return 0, limit
	}
	return n, err
}

func (s *tarStream) count(n int) error {
	if s.size += int64(n); s.size > maxStream {
		return overLimit("", "the package unpacks to more than the limit of %d bytes", maxStream)
	}
	return nil
}

func (s *tarStream) readHeader() error {
	if _, err := io.ReadFull(s.r, s.block[:]); err != nil {
		return err
	}
	s.header = s.block[:]
	if s.block == [tarBlock]byte{} {
		s.zeroBlocks++
		return s.count(tarBlock)
	}
	if s.zeroBlocks > 0 {
		return dataAfterEnd()
	}
	if s.headers++; s.headers > maxHeaders {
		return overLimit("", "the package has more than the limit of %d tar headers", maxHeaders)
	}
	size, ok := tarNumber(s.block[124:136])
	if !ok {
		return badPackage("", "the file is compressed with gzip, but holds no sound tar")
	}
	switch s.block[156] {
	case 'x', 'g', 'X', 'L', 'K':
		if size > maxExtension {
			return overLimit("", "a tar extension record is larger than the limit of %d KiB", maxExtension>>10)
		}
		if s.extensions += size; s.extensions > maxExtensions {
			return overLimit("", "the tar extension records pass the limit of %d MiB in all", maxExtensions>>20)
		}
	}
	s.body = (size + tarBlock - 1) / tarBlock * tarBlock
	return s.count(tarBlock)
}

// finish checks that two zero blocks ended the tar, and that only zeros follow.
func (s *tarStream) finish() error {
	if s.zeroBlocks < 2 {
		return badPackage("", "the tar lacks its two end blocks, so it may be cut short")
	}
	buf, zeros := make([]byte, 16<<10), make([]byte, 16<<10)
	for {
		n, err := s.r.Read(buf)
		if !bytes.Equal(buf[:n], zeros[:n]) {
			return dataAfterEnd()
		} else if limit := s.count(n); limit != nil {
			return limit
		} else if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func dataAfterEnd() error { return badPackage("", "the package has data after the end of its tar") }

// tarNumber reads a header's octal or base-256 number, saturating far above every limit.
func tarNumber(field []byte) (n int64, ok bool) {
	if field[0] == 0x80 {
		for _, c := range field[1:] {
			n = min(n<<8|int64(c), math.MaxInt32)
		}
		return n, true
	}
	field, _, _ = bytes.Cut(field, []byte{0})
	u, err := strconv.ParseUint("0"+string(bytes.TrimSpace(field)), 8, 63)
	return int64(u), err == nil
}
