package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"
)

func TestInterruptEndsTheWaitForInput(t *testing.T) {
	stdin, terminal := io.Pipe()
	defer terminal.Close()
	giveUp := time.AfterFunc(time.Minute, func() { terminal.Close() })
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		io.WriteString(terminal, "B,100\n")
		interrupt()
	}()
	var out strings.Builder
	status := run(ctx, []string{"bracket", "-"}, stdin, &out, &out)
	if !giveUp.Stop() || status != exitUndecided || out.String() != "cacheon: interrupted\n" {
		t.Errorf("status %d, after printing %q", status, &out)
	}
}
