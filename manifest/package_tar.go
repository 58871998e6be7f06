package manifest

import (
	"archive/tar"
	"bytes"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
)

const (
	tarBlock = 512
	// The kinds of header that archive/tar does not name.
	oldRegular = 0
	solarisPAX = 'X'
	// maxChain bounds the extension headers before one entry. Writers use at most three.
	maxChain = 32
)

// A tarReader names and frames entries as the validator's tarfile module does.
// Package archive/tar differs from it in many ways, so that one archive could
// hold one kernel for us and another for the validator. What depends on the
// version of Python, or on tarfile losing its place, is refused.
type tarReader struct {
	r                io.Reader
	body             int64 // bytes until the next header
	size, extensions int64
	headers          int
}

type tarHeader struct {
	name string
	kind byte
	size int64
}

// Read reads the body of the current header.
func (t *tarReader) Read(p []byte) (int, error) {
	if t.body == 0 {
		return 0, io.EOF
	}
	n, err := t.r.Read(p[:min(int64(len(p)), t.body)])
	t.body -= int64(n)
	if limit := t.count(n); limit != nil {
		return 0, limit
	} else if err == io.EOF && t.body > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// next returns the next entry with its extension headers applied, or io.EOF after a sound end.
func (t *tarReader) next() (tarHeader, error) {
	var names, sizes []string
	for chain := 0; chain <= maxChain; chain++ {
		h, err := t.header()
		if err == io.EOF && chain > 0 {
			return h, badPackage("", "the tar ends in an extension header that has no entry")
		} else if err != nil {
			return h, err
		} else if !isExtension(h.kind) {
			return t.entry(h, chain > 0, names, sizes)
		}
		body, err := io.ReadAll(t) // with its padding, which tarfile reads too
		if err != nil {
			return h, err
		}
		switch h.kind {
		case tar.TypeGNULongName:
			names = append(names, cString(body))
		case tar.TypeXHeader, tar.TypeXGlobalHeader, solarisPAX:
			records, doubt := paxRecords(body, h.kind == tar.TypeXGlobalHeader)
			if doubt != "" {
				return h, t.ambiguous(doubt)
			}
			if name, ok := records["path"]; ok {
				names = append(names, name)
			}
			if size, ok := records["size"]; ok {
				sizes = append(sizes, size)
			}
		}
	}
	return tarHeader{}, t.ambiguous("more than " + strconv.Itoa(maxChain) + " extension headers for one entry")
}

// entry applies the names and sizes that extension headers gave. The first name wins.
func (t *tarReader) entry(h tarHeader, extended bool, names, sizes []string) (tarHeader, error) {
	if h.kind == oldRegular {
		if h.kind = tar.TypeReg; strings.HasSuffix(h.name, "/") {
			if h.kind = tar.TypeDir; extended {
				return h, t.ambiguous("an entry that may be a file or a folder")
			}
		}
	}
	if len(names) > 0 {
		h.name = names[0]
	}
	for _, size := range sizes {
		if size != strconv.FormatInt(h.size, 10) {
			return h, t.ambiguous("two sizes for one entry")
		}
	}
	switch {
	case h.kind == tar.TypeGNUSparse:
		return h, t.ambiguous("a sparse file")
	case h.kind == tar.TypeDir && h.size > 0:
		return h, t.ambiguous("a folder with a size")
	}
	return h, nil
}

// ambiguous refuses a package that Python versions could unpack differently. If the
// validator is sure to refuse a later header anyway, that refusal is returned instead.
func (t *tarReader) ambiguous(what string) error {
	for {
		if _, err := t.header(); err == io.EOF {
			return problem.List{ownLimit("the tar holds %s, which tar readers unpack in different ways", what).
				WithFix("make the package with `cacheon pack`")}
		} else if err != nil {
			return err
		}
	}
}

func isExtension(kind byte) bool { return strings.IndexByte("xgXLK", kind) >= 0 }

// paxRecords returns the path and size that a PAX header sets, or else why it cannot be trusted.
func paxRecords(body []byte, global bool) (records map[string]string, doubt string) {
	records = map[string]string{}
	for rest := string(body); rest != "" && rest[0] != 0; {
		digits, _, _ := strings.Cut(rest, " ")
		n, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || len(digits) > 20 || int(n) > len(rest) || int(n) < len(digits)+4 || rest[n-1] != '\n' {
			return nil, "a malformed PAX record"
		}
		switch key, value, ok := strings.Cut(rest[len(digits)+1:n-1], "="); {
		case !ok || key == "":
			return nil, "a malformed PAX record"
		case strings.HasPrefix(key, "GNU.sparse."):
			return nil, "a sparse file"
		case key != "path" && key != "size":
		case global:
			return nil, "a global header that sets the " + key + " of other entries"
		default:
			records[key] = value
		}
		rest = rest[n:]
	}
	return records, ""
}

// header skips what is left of a body, and reads one raw header under the validator's limits.
func (t *tarReader) header() (h tarHeader, err error) {
	if _, err := io.Copy(io.Discard, t); err != nil {
		return h, err
	}
	var block [tarBlock]byte
	if err := t.readBlock(&block); err != nil {
		return h, err
	} else if block == [tarBlock]byte{} {
		return h, t.finish()
	}
	if t.headers++; t.headers > maxHeaders {
		return h, overLimit("", "the package has more than the limit of %d tar headers", maxHeaders)
	}
	h, ok := parseHeader(&block)
	if !ok {
		return h, badPackage("", "the file is compressed with gzip, but holds no sound tar")
	}
	if isExtension(h.kind) {
		if h.size > maxExtension {
			return h, overLimit("", "a tar extension record is larger than the limit of %d KiB", maxExtension>>10)
		}
		if t.extensions += h.size; t.extensions > maxExtensions {
			return h, overLimit("", "the tar extension records pass the limit of %d MiB in all", maxExtensions>>20)
		}
	}
	t.body = (h.size + tarBlock - 1) / tarBlock * tarBlock
	return h, nil
}

func parseHeader(block *[tarBlock]byte) (h tarHeader, ok bool) {
	// The mode, user, group, time and device numbers mean nothing here, but must be numbers.
	for _, field := range [][]byte{block[100:108], block[108:116], block[116:124], block[136:148], block[329:337], block[337:345]} {
		if _, ok := tarNumber(field); !ok {
			return h, false
		}
	}
	var unsigned, signed int64
	for i, c := range block {
		if 148 <= i && i < 156 {
			c = ' '
		}
		unsigned, signed = unsigned+int64(c), signed+int64(int8(c))
	}
	if sum, ok := tarNumber(block[148:156]); !ok || sum != unsigned && sum != signed {
		return h, false
	}
	h.name, h.kind = cString(block[:100]), block[156]
	// The prefix counts whatever the header's magic says. With it, an empty name would look like a folder's.
	if prefix := cString(block[345:500]); prefix != "" && h.name == "" {
		h.name = strings.TrimRight(prefix, "/")
	} else if prefix != "" {
		h.name = prefix + "/" + h.name
	}
	h.size, ok = tarNumber(block[124:136])
	return h, ok && h.size >= 0
}

func (t *tarReader) readBlock(block *[tarBlock]byte) error {
	if _, err := io.ReadFull(t.r, block[:]); err == io.EOF {
		return badPackage("", "the tar lacks its two end blocks, so it may be cut short")
	} else if err != nil {
		return err
	}
	return t.count(tarBlock)
}

func (t *tarReader) count(n int) error {
	if t.size += int64(n); t.size > maxStream {
		return overLimit("", "the package unpacks to more than the limit of %d bytes", maxStream)
	}
	return nil
}

// finish returns io.EOF if a second zero block follows the first, and then only zeros.
func (t *tarReader) finish() error {
	var block [tarBlock]byte
	err := t.readBlock(&block)
	buf, zeros := make([]byte, 16<<10), make([]byte, 16<<10)
	for data := block[:]; ; {
		if !bytes.Equal(data, zeros[:len(data)]) {
			return badPackage("", "the package has data after the end of its tar")
		} else if err != nil {
			return err
		}
		var n int
		n, err = t.r.Read(buf)
		if data = buf[:n]; t.count(n) != nil {
			return t.count(0)
		}
	}
}

func cString(field []byte) string {
	text, _, _ := bytes.Cut(field, []byte{0})
	return string(text)
}

// tarNumber reads a base-256 number, saturating far beyond every limit, or an
// octal one in any spelling that Python's int accepts.
func tarNumber(field []byte) (n int64, ok bool) {
	if field[0] == 0x80 || field[0] == 0xff {
		if field[0] == 0xff {
			n = -1
		}
		for _, c := range field[1:] {
			n = max(min(n<<8|int64(c), math.MaxInt32), math.MinInt32)
		}
		return n, true
	}
	text := strings.Trim(cString(field), " \t\n\v\f\r\x1c\x1d\x1e\x1f")
	if text == "" {
		return 0, true
	}
	sign := ""
	if text[0] == '+' || text[0] == '-' {
		sign, text = text[:1], text[1:]
	}
	if !strings.HasPrefix(text, "0o") && !strings.HasPrefix(text, "0O") && !strings.HasPrefix(text, "_") {
		text = "0o" + text
	}
	n, err := strconv.ParseInt(sign+text, 0, 64)
	return n, err == nil
}
