package runner_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/internal/cudatest"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
)

func TestLauncherHidesFilesFromNVRTC(t *testing.T) {
	cudatest.NVRTC(t)
	private := t.TempDir()
	sandbox := []string{"bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", private}
	if out, err := exec.Command(sandbox[0], append(sandbox[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("bubblewrap does not work here: %v %s", err, out)
	}
	file := filepath.Join(private, "key.h")
	if err := os.WriteFile(file, []byte("#error swordfish\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	source := fstest.MapFS{"k.cu": {Data: fmt.Appendf(nil, "#include %q\n", file)}}
	for want, launcher := range map[string][]string{"swordfish": nil, "open source file": sandbox} {
		r := runner.New(runner.Options{Launcher: launcher})
		defer r.Close()
		report, err := r.CompileCUDA(t.Context(), source, "k.cu", python.CompileOptions{Architecture: "sm90"})
		if err != nil || len(report.Problems) != 1 || !strings.Contains(report.Problems[0].Message, want) {
			t.Errorf("with the launcher %q, got %+v, %v; want %q", launcher, report, err, want)
		}
	}
}
