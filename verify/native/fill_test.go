package native

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/manifest/direct"
)

func TestFillsAreTorchs(t *testing.T) {
	data, err := os.ReadFile("testdata/fills.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")[2:]
	dtypes := strings.Fields(lines[0])[1:]
	for _, line := range lines[1:] {
		fields := strings.Fields(line)
		v := direct.Bool(fields[0] == "true")
		if i, err := strconv.ParseInt(fields[0], 10, 64); err == nil {
			v = direct.Int(i)
		} else if f, err := strconv.ParseFloat(fields[0], 64); err == nil {
			v = direct.Float(f)
		}
		for i, dtype := range dtypes {
			got := "E"
			if bits, width, ok := encodeElement(dtype, v); ok {
				got = hex.EncodeToString(binary.LittleEndian.AppendUint64(nil, bits)[:width])
			}
			if got != fields[1+i] {
				t.Errorf("%v as %s = %s, want %s", v, dtype, got, fields[1+i])
			}
		}
	}
}
