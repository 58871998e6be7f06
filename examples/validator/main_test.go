package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/internal/torchtest"
	"github.com/google/go-cmp/cmp"
)

func sandboxWorks(t *testing.T) {
	args := strings.Fields(sandbox + " true")
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Skipf("bubblewrap does not work here: %v %s", err, out)
	}
}

func TestValidate(t *testing.T) {
	t.Setenv("CACHEON_PYTHON", torchtest.Interpreter(t).Path)
	if _, err := exec.LookPath("bwrap"); err == nil {
		sandboxWorks(t)
	}
	folder, file := t.TempDir(), filepath.Join(t.TempDir(), "intake.db")
	for name, example := range map[string]string{"alice": "silu_torch", "bob@1": "silu_wrong", "bob@2": "silu_wrong", "carol": "rmsnorm_torch"} {
		if err := os.CopyFS(filepath.Join(folder, name), os.DirFS("../bundles/"+example)); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if err := validate(t.Context(), folder, file); err != nil {
			t.Fatal(err)
		}
	}
	l, err := ledger.OpenReadOnly(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	all, err := l.List(t.Context())
	var got []string
	for _, s := range all {
		code, _, _ := strings.Cut(s.Reason, ":")
		got = append(got, s.Author+" "+code)
	}
	if diff := cmp.Diff([]string{"alice screen_promoted", "bob screen_rejected", "bob duplicate_of", "carol target_unavailable"}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestSandbox(t *testing.T) {
	sandboxWorks(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, script := range []string{"test -w .", fmt.Sprintf(": </dev/tcp/127.0.0.1/%d", listener.Addr().(*net.TCPAddr).Port)} {
		if exec.Command("bash", "-c", script).Run() != nil {
			continue // it proves nothing where it fails outside the sandbox too
		}
		args := append(strings.Fields(sandbox), "bash", "-c", script)
		if exec.Command(args[0], args[1:]...).Run() == nil {
			t.Errorf("%q succeeded in the sandbox", script)
		}
	}
}
