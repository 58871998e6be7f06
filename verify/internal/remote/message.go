package remote

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
)

// hello is the first frame that a child gets.
type hello struct {
	Setup   verify.Setup    `json:"setup"`
	Rank    int             `json:"rank"`
	Payload json.RawMessage `json:"payload"`
}

// A request is any later frame to a child. One field is set.
type request struct {
	Map   *verify.Region `json:"map,omitempty"`
	Unmap string         `json:"unmap,omitempty"`
	Steps []verify.Step  `json:"steps,omitempty"`
}

// A response is a frame from a child. One field is set.
type response struct {
	Machine *verify.Machine `json:"machine,omitempty"`
	Error   string          `json:"error,omitempty"`
	Begin   *int            `json:"begin,omitempty"`
	Reply   *verify.Reply   `json:"reply,omitempty"`
}

// Limits on what a reply may put into a report.
const (
	maxText     = 4000
	maxFrames   = 32
	maxWarnings = 32
)

// CheckFault refuses a worker's fault of an unknown kind, and trims any other.
func CheckFault(f *verify.Fault) error {
	switch f.Kind {
	case verify.FaultLoad, verify.FaultMissing, verify.FaultCompile, verify.FaultRaised, verify.FaultRebound, verify.FaultTimer,
		verify.FaultDevice, verify.FaultTimeout, verify.FaultDied, verify.FaultAborted, verify.FaultUnavailable,
		verify.FaultStrayLoad, verify.FaultStrayStore, verify.FaultUninterpreted:
	default:
		return fmt.Errorf("%w: an unknown kind of fault", worker.ErrProtocol)
	}
	if f.Blame != verify.BlameInfrastructure {
		f.Blame = verify.BlameCandidate
	}
	f.Message, f.Arg, f.Fix, f.Output = clip(f.Message), clip(f.Arg), clip(f.Fix), ""
	f.Trace, f.Uses = trimTrace(f.Trace), f.Uses[:min(len(f.Uses), maxFrames)]
	for i, name := range f.Uses {
		f.Uses[i] = clip(name)
	}
	return nil
}

// checkReply refuses a reply that does not fit the steps, and trims one that does.
func checkReply(reply *verify.Reply, steps []verify.Step) error {
	done := len(steps)
	if f := reply.Fault; f != nil {
		if f.Step < 0 || f.Step >= len(steps) {
			return fmt.Errorf("%w: a fault in step %d of %d", worker.ErrProtocol, f.Step, len(steps))
		}
		if err := CheckFault(f); err != nil {
			return err
		}
		done = f.Step
	}
	if reply.Tuned = clip(reply.Tuned); reply.Stray != nil {
		if err := CheckFault(reply.Stray); err != nil {
			return err
		}
	}
	times := reply.Times
	for _, step := range steps[:done] {
		if step.Op != verify.OpTime {
			continue
		}
		if len(times) == 0 || len(times[0]) != step.Count || slices.ContainsFunc(times[0], func(t float64) bool { return t < 0 }) {
			return fmt.Errorf("%w: wrong timing samples", worker.ErrProtocol)
		}
		times = times[1:]
	}
	if len(times) > 0 {
		return fmt.Errorf("%w: timing samples that no step asked for", worker.ErrProtocol)
	}
	reply.Warnings = reply.Warnings[:min(len(reply.Warnings), maxWarnings)]
	for i, w := range reply.Warnings {
		reply.Warnings[i] = problem.Problem{Severity: problem.Warning, Code: clip(w.Code), Message: clip(w.Message), Fix: clip(w.Fix)}
		if fs.ValidPath(w.Path) {
			reply.Warnings[i] = reply.Warnings[i].At(clip(w.Path), max(w.Line, 0))
		}
	}
	return nil
}

func trimTrace(trace []verify.Frame) []verify.Frame {
	trace = slices.DeleteFunc(trace, func(f verify.Frame) bool { return !fs.ValidPath(f.Path) || f.Line < 0 })
	trace = trace[max(0, len(trace)-maxFrames):]
	for i, f := range trace {
		trace[i] = verify.Frame{Path: clip(f.Path), Line: f.Line, Function: clip(f.Function), Text: clip(f.Text)}
	}
	return trace
}

func clip(s string) string {
	if len(s) <= maxText {
		return s
	}
	return strings.ToValidUTF8(s[:maxText], "") + "..."
}
