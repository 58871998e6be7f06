package manifest

import (
	"bufio"
	"compress/gzip"
	"io"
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
