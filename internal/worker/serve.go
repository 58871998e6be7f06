package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/cacheon-go/cacheon/verify"
)

// A Runner takes one rank's steps inside a child. [Serve] calls it from one goroutine.
type Runner interface {
	Machine() verify.Machine
	// Attach gives the runner a shared buffer before the first step that names it.
	Attach(name string, host []byte) error
	// Detach comes before the buffer is unmapped.
	Detach(name string) error
	// Step takes one step. Serve fills in the index of its fault; the host keeps the time.
	Step(step verify.Step) verify.Reply
}

// Serve is the main loop of a child that [Launch] started. It returns nil when
// the host hangs up. An error from open becomes the session's error, by its text.
func Serve(open func(setup verify.Setup, payload json.RawMessage) (Runner, error)) error {
	conn, err := newConn(3)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := serve(conn, open); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func serve(conn *Conn, open func(verify.Setup, json.RawMessage) (Runner, error)) error {
	var h hello
	if _, err := conn.receiveRequest(&h); err != nil {
		return err
	}
	runner, err := open(h.Setup, h.Payload)
	if err != nil {
		return conn.Send(response{Error: err.Error()})
	}
	if err := conn.Send(response{Machine: new(runner.Machine())}); err != nil {
		return err
	}
	mapped := map[string][]byte{}
	var trouble error // with a buffer, since the last reply
	for {
		var req request
		file, err := conn.receiveRequest(&req)
		switch {
		case err != nil:
			return err
		case req.Map != nil:
			data, err := mapFile(file, req.Map.Size)
			file.Close()
			if err == nil {
				mapped[req.Map.Buffer] = data
				err = runner.Attach(req.Map.Buffer, data)
			}
			trouble = errors.Join(trouble, err)
		case req.Unmap != "":
			trouble = errors.Join(trouble, runner.Detach(req.Unmap), unmap(mapped[req.Unmap]))
			delete(mapped, req.Unmap)
		case trouble != nil:
			fault := &verify.Fault{Kind: verify.FaultUnavailable, Blame: verify.BlameInfrastructure, Message: trouble.Error(), Fatal: true}
			if err := conn.Send(response{Reply: &verify.Reply{Fault: fault}}); err != nil {
				return err
			}
		default:
			if err := takeSteps(conn, runner, req.Steps); err != nil {
				return err
			}
		}
	}
}

func takeSteps(conn *Conn, runner Runner, steps []verify.Step) error {
	var all verify.Reply
	for i, step := range steps {
		if err := conn.Send(response{Begin: &i}); err != nil {
			return err
		}
		reply := runner.Step(step)
		all.Warnings = append(all.Warnings, reply.Warnings...)
		if all.Fault = reply.Fault; all.Fault != nil {
			all.Fault.Step = i
			break
		}
		all.Times = append(all.Times, reply.Times...)
	}
	return conn.Send(response{Reply: &all})
}

// receiveRequest decodes the host's next frame into v, and returns the file that came with it.
func (c *Conn) receiveRequest(v any) (*os.File, error) {
	var first [1]byte
	_, file, err := receiveFile(c.file, first[:])
	if err == nil {
		err = readFrame(io.MultiReader(bytes.NewReader(first[:]), c.file), math.MaxUint32, v)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("reading a request: %w", err)
	}
	return file, nil
}
