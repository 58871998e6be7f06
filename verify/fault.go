package verify

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/problem"
)

// A failure is the fault that best explains a request's end.
type failure struct {
	Fault
	// op is that of the step that failed.
	op Op
	// ranks are all those that failed in this same way.
	ranks []int
}

// request sends each rank its steps, under the time limit.
func (j *judge) request(ctx context.Context, build func(rank int) []Step) (*failure, error) {
	steps := make([][]Step, j.config.Ranks)
	for rank := range steps {
		steps[rank] = slices.Clone(build(rank))
		for i := range steps[rank] {
			if steps[rank][i].Timeout == 0 {
				steps[rank][i].Timeout = j.timeout
			}
		}
	}
	replies, err := j.session.Do(ctx, steps)
	if err != nil {
		return nil, err
	}
	if len(replies) != len(steps) {
		return nil, fmt.Errorf("the session answered for %d ranks of %d", len(replies), len(steps))
	}
	j.replies = replies
	var first *failure
	for rank, reply := range replies {
		for _, p := range reply.Warnings {
			if p.Severity = problem.Warning; !slices.Contains(j.row.Problems, p) && len(j.row.Problems) < 32 {
				j.row.Problems = append(j.row.Problems, p)
			}
		}
		j.ran.Add(reply.Ran)
		f := reply.Fault
		if f == nil {
			continue
		}
		j.ended = j.ended || f.Fatal
		if first == nil || precedence(f) > precedence(&first.Fault) {
			first = &failure{Fault: *f}
			if f.Step >= 0 && f.Step < len(steps[rank]) {
				first.op = steps[rank][f.Step].Op
			}
		}
		if f.Kind == first.Kind && f.Message == first.Message {
			first.ranks = append(first.ranks, rank)
		}
	}
	if first != nil {
		first.Fault = first.On(j.row.Machine)
		j.excuse(first)
	}
	return first, nil
}

// precedence ranks a cause above its effects: when one rank dies or raises, the
// others meet a closed connection, wait for ever, or are stopped.
func precedence(f *Fault) int {
	switch {
	case f.Kind == FaultAborted:
		return 0
	case f.Kind == FaultTimeout:
		return 1
	case f.Kind == FaultDied, f.Kind == FaultMemory:
		return 3
	}
	return 2
}

// describe turns a failure into a problem.
func (j *judge) describe(f *failure, stage string) problem.Problem {
	fault := f.Fault
	if f.op == OpCapture && (f.Kind == FaultRaised || f.Kind == FaultDevice) && f.Fix == "" {
		fault.Fix = "Under capture a kernel may not wait for the device or read it from the host, as .item(), .cpu() and synchronize() do."
	}
	if f.op == OpWarm {
		stage = "cuda graph warmup: "
	}
	if j.config.Ranks > 1 {
		stage = rankList(f.ranks) + ": " + stage
	}
	return fault.Problem(stage)
}

// On returns the fault as it counts on a machine. An interpreted kernel is so much
// slower than a compiled one that running out of time says nothing of it. Nor does
// running out of memory on a CPU, where the host holds what the arena's GPUs would.
func (f Fault) On(m Machine) Fault {
	if f.Kind == FaultTimeout && m.Interpreted != "" {
		f.Kind, f.Blame, f.Message = FaultUninterpreted, BlameInfrastructure, "the kernel hung, or is too slow to interpret: "+f.Message
		f.Fix = "Raise --timeout, or verify it on a GPU."
	}
	if f.Kind == FaultMemory && m.Device != CUDA {
		f.Blame, f.Fix = BlameInfrastructure, "Without a GPU, its tensors must fit in this machine's memory. Verify it on a GPU, or with more memory."
	}
	return f
}

// Problem returns the fault as an error at the bundle's innermost frame. Its message begins with stage.
func (f Fault) Problem(stage string) problem.Problem {
	what, fix := "kernel raised: ", ""
	switch f.Kind {
	case FaultLoad:
		what = "the kernel failed to load: "
	case FaultCompile:
		what = "the kernel does not compile: "
	case FaultRebound:
		what, fix = "", "Write through the tensor that was passed, as with out.copy_(...). Do not resize it or point it elsewhere."
		f.Message = fmt.Sprintf("'%s' no longer uses its validator-owned storage/tensor binding", f.Arg)
	case FaultDevice:
		what = "the device reported: "
	case FaultTimeout:
		what, fix = "the kernel hung: ", "If it is only slow, raise --timeout."
	case FaultDied:
		what = "the kernel's process died: "
	case FaultMemory:
		what = "the kernel's process "
	case FaultStrayLoad, FaultStrayStore:
		what, fix = "", "Mask it, above all in the last tile of a row and of the grid. On a GPU it meets other data, or stops the engine."
	case FaultUninterpreted:
		what, fix = "", "Verify it on a GPU."
	case FaultMissing, FaultTimer, FaultUnavailable, FaultAborted, unrun.Code:
		what = ""
	}
	p := problem.Errorf(string(f.Kind), "%s", stage+what+f.Message)
	var lines []string
	if f.Fix != "" {
		fix = f.Fix
	}
	if fix != "" {
		lines = append(lines, fix)
	}
	for i, frame := range f.Trace {
		if i == 0 {
			lines = append(lines, "In the bundle, innermost last:")
		}
		p.Path, p.Line = frame.Path, frame.Line
		lines = append(lines, strings.TrimRight(fmt.Sprintf("  %s:%d in %s: %s", frame.Path, frame.Line, frame.Function, frame.Text), ": "))
	}
	if output := strings.Split(strings.TrimSpace(f.Output), "\n"); output[0] != "" {
		lines = append(lines, "Its last output:")
		for _, line := range output[max(0, len(output)-8):] {
			lines = append(lines, fmt.Sprintf("  %.200s", line))
		}
	}
	p.Fix = strings.Join(lines, "\n")
	return p
}

func rankList(ranks []int) string {
	names := make([]string, len(ranks))
	for i, r := range ranks {
		names[i] = strconv.Itoa(r)
	}
	if len(ranks) == 1 {
		return "rank " + names[0]
	}
	return "ranks " + strings.Join(names, ", ")
}
