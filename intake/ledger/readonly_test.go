//go:build linux

package ledger_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/cacheon-go/cacheon/intake/internal/sample"
	"github.com/cacheon-go/cacheon/intake/ledger"
)

// count lists a ledger as a user whom file modes bind.
func count(path string) (int, error) {
	const nobody = 65534
	if os.Getuid() == 0 {
		if err := syscall.Setuid(nobody); err != nil {
			return 0, err
		}
	}
	l, err := ledger.OpenReadOnly(context.Background(), path)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	all, err := l.List(context.Background())
	return len(all), err
}

func TestAReadOnlyFolder(t *testing.T) {
	live := openFixture(t, version1(t))
	live.submit(rules, sample.Of(7).Request("newcomer", 0))
	for _, tt := range []struct {
		name, from string
		suffixes   []string
		want       string
	}{
		{"the first release's ledger", "testdata/v1.db", []string{""}, "5 <nil>\n"},
		{"a row that is only in the log", live.path, []string{"", "-wal"}, "6 <nil>\n"},
		{"the log with its index", live.path, []string{"", "-wal", "-shm"}, "6 <nil>\n"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "intake.db")
		for _, suffix := range tt.suffixes {
			os.Chmod(writeFile(t, path+suffix, must(os.ReadFile(tt.from+suffix))(t)), 0o444)
		}
		os.Chmod(filepath.Dir(dir), 0o755)
		os.Chmod(dir, 0o555)
		t.Cleanup(func() { os.Chmod(dir, 0o755) })
		if got, err := exec.Command(os.Args[0], "reader", path).CombinedOutput(); err != nil || string(got) != tt.want {
			t.Errorf("%s: %v: %s", tt.name, err, got)
		}
	}
}
