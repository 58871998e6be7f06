package remote

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/cacheon-go/cacheon/internal/worker"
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
// the host hangs up. The text of an error from open becomes the session's error.
func Serve(open func(setup verify.Setup, payload json.RawMessage) (Runner, error)) error {
	conn, err := worker.Host()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := serve(conn, open); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func serve(conn *worker.Conn, open func(verify.Setup, json.RawMessage) (Runner, error)) error {
	var h hello
	if _, err := conn.ReceiveRequest(&h); err != nil {
		return err
	}
	runner, err := open(h.Setup, h.Payload)
	if err != nil {
		return conn.Send(response{Error: err.Error()})
	}
	if err := conn.Send(response{Machine: new(runner.Machine())}); err != nil {
		return err
	}
	mapped := map[string]*worker.Memory{}
	var trouble error // a failure to map or unmap, reported in place of the next steps
	for {
		var req request
		file, err := conn.ReceiveRequest(&req)
		switch {
		case err != nil:
			return err
		case req.Map != nil:
			memory, err := worker.OpenMemory(file, req.Map.Size)
			if err == nil {
				mapped[req.Map.Buffer] = memory
				err = runner.Attach(req.Map.Buffer, memory.Data)
			}
			trouble = errors.Join(trouble, err)
		case req.Unmap != "":
			trouble = errors.Join(trouble, runner.Detach(req.Unmap))
			if memory := mapped[req.Unmap]; memory != nil {
				trouble = errors.Join(trouble, memory.Close())
			}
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

func takeSteps(conn *worker.Conn, runner Runner, steps []verify.Step) error {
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
