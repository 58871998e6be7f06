package runner_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/cacheon-go/cacheon/verify/python"
	"github.com/cacheon-go/cacheon/verify/runner"
)

// shared imports Torch once for all tests.
var shared *runner.Runner

func TestMain(m *testing.M) {
	native.ServeIfChild()
	var find python.FindOptions
	if interpreter, err := torchtest.Find(); err == nil {
		find.Path = interpreter.Path
	}
	shared = runner.New(runner.Options{Python: find})
	status := m.Run()
	if err := shared.Close(); err != nil {
		fmt.Println(err)
		status = 1
	}
	os.Exit(status)
}

func verifyBundle(t testing.TB, b *manifest.Bundle, opts verify.Options) *verify.Report {
	t.Helper()
	torchtest.Interpreter(t)
	r, err := shared.Verify(t.Context(), b, opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func show(r *verify.Report) string {
	var b strings.Builder
	for _, row := range r.Rows {
		fmt.Fprintln(&b, row)
	}
	fmt.Fprintf(&b, "%v\n%s parity=%s %s", r.Problems, r.Outcome, r.ParityOutcome, r.Graphs.Code)
	return b.String()
}
