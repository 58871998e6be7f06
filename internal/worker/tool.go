package worker

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"time"
)

// RunTool runs a trusted program, such as an installer, in this process's
// environment and gives each line that it prints to line. The program inherits
// hold. It and its children end with ctx, or when this process dies.
func RunTool(ctx context.Context, args []string, hold *os.File, line func(string)) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = "/" // the working folder may be a bundle, from which "python -m" would import
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = w, w, []*os.File{hold}
	g, err := startGroup(cmd, "", func(cmd *exec.Cmd) (func(), error) { return func() {}, cmd.Start() })
	w.Close()
	if err != nil {
		return err
	}
	defer g.release()
	defer context.AfterFunc(ctx, g.kill)()
	for lines := bufio.NewScanner(r); lines.Scan(); {
		text := bytes.TrimSpace(lines.Bytes())
		if text = text[bytes.LastIndexByte(text, '\r')+1:]; len(text) > 0 { // the last state of a progress bar
			line(string(text))
		}
	}
	io.Copy(io.Discard, r) // after an overlong line
	<-g.exited
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return g.err
}

// Lock takes an exclusive lock on the file at path, which lasts until the
// returned file and its inherited copies are closed. If it has to wait, it
// calls waiting once.
func Lock(ctx context.Context, path string, waiting func()) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		ok, err := tryLock(f)
		if ok {
			return f, nil
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			f.Close()
			return nil, err
		}
		if first {
			waiting()
		}
		time.Sleep(50 * time.Millisecond)
	}
}
