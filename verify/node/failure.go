package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/unrun"
	"github.com/cacheon-go/cacheon/internal/worker"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/internal/remote"
)

// A failure is the finding that stopped a serving.
type failure struct {
	problem.Problem
	// outcome is FAIL, or NO_DECISION if the cause is this machine or this model.
	outcome verify.Outcome
	// row is the index of the manifest's row, or -1 if no one row is at fault.
	row           int
	module, batch string
	saved         string
	notes         problem.List

	// certain means that the validator stops in the same way, so no rehearsal is needed.
	certain bool
	// misfit, if set, is how the failure might come from a bundle that is right for another model.
	misfit misfit
	lacks  []string
}

func (f *failure) Error() string { return f.Message }

// fail returns a failure of a call, which may be nil.
func (s *serving) fail(c *call, p problem.Problem) *failure {
	f := &failure{Problem: p, outcome: verify.Fail, row: -1, batch: s.batch.Name}
	var where []string
	if c != nil {
		f.row, f.module, where = c.Row, c.Module, []string{c.Module}
		if f.Path == "" {
			f.Path = s.rows[c.Row].Source
		}
		if c.Tuned != "" {
			f.Fix = strings.TrimLeft(f.Fix+fmt.Sprintf("\nAutotuned configurations take turns, and this call ran %.1000s.", c.Tuned), "\n")
		}
	}
	if s.batch.Name != "" {
		where = append(where, s.batch.String())
	}
	if where != nil {
		f.Message = strings.Join(where, ", ") + ": " + f.Message
	}
	return f
}

func (s *serving) wrongRow(c *call, m *miss) *failure {
	what := "the row errs"
	if m.alone {
		what = "that column alone errs"
	}
	p := problem.Errorf("node_wrong", "%s holds %.4g at row %d, column %d, where stock has %.4g; %s by %.3g, and honest arithmetic by at most %.3g (%d of %s wrong)",
		m.label, m.candidate.row(m.row)[m.column], m.row, m.column, m.stock.row(m.row)[m.column], what, m.error, m.limit, m.wrong, count(m.stock.rows, "row"))
	if math.IsNaN(m.error) {
		p.Fix = "Memory from torch.empty holds NaN here, so look for elements that nothing wrote."
	}
	f := s.fail(c, p)
	if !isMultiple(m.candidate.values, m.stock.values) {
		f.misfit = otherFunction
	} else {
		f.misfit = otherSize
	}
	return f
}

// isMultiple reports whether a is b times a number, which may be zero.
func isMultiple(a, b []float32) bool {
	var ab, aa, bb float64
	for i := range a {
		ab, aa, bb = ab+float64(a[i])*float64(b[i]), aa+float64(a[i])*float64(a[i]), bb+float64(b[i])*float64(b[i])
	}
	return !(ab*ab < 0.999*aa*bb)
}

func (s *serving) windowFailed(c *call, w Window, tensors []answered) *failure {
	label, worst := "the cache", ""
	if i := slices.IndexFunc(tensors, func(t answered) bool { return t.position == w.Position }); i >= 0 {
		t := tensors[i]
		errs := t.stock.errors(t.candidate)
		if row := slices.IndexFunc(errs, func(e float64) bool { return !(e <= w.Tolerance) }); row >= 0 {
			worst = fmt.Sprintf("; row %d errs by %.3g, most at column %d", row, errs[row], t.stock.worstColumn(t.candidate, row))
		}
		label = t.label
	}
	return s.fail(c, problem.Errorf("slot_audit_failed", "only %.1f%% of a window's rows of %s are within the audit's tolerance of %.3g, and it needs %.0f%%%s",
		100*w.Share, label, w.Tolerance, 100*s.policy.Share, worst))
}

func (s *serving) malformed(c *call, format string, args ...any) *failure {
	f := s.fail(c, problem.Errorf("node_result_malformed", format, args...).WithFix("%s", strings.TrimSpace("Return what stock returns. "+s.outline)))
	f.misfit = otherFunction
	return f
}

func (s *serving) strayWrite(c *call, at *stray) *failure {
	owner, rows := "token", "forward_batch.out_cache_loc"
	if isRecurrent(at.Buffer) {
		owner, rows = "request", "the batch's mamba_cache_indices"
	}
	return s.fail(c, problem.Errorf("node_cache_overwritten", "%s changed at row %d, column %d, which belongs to no %s of this batch", at.Buffer, at.Row, at.Column, owner).
		WithFix("Write only the rows at %s. The others are other requests'.", rows))
}

func (s *serving) sideEffect(what, how string) *failure {
	return s.fail(s.previous, problem.Errorf("node_side_effect", "after this node had answered, %s %s", what, how).
		WithFix("The bundle changed something that the engine still needed. Look for a kept buffer that is reused while an earlier result lives in it, and for a write to an argument that stock leaves alone."))
}

func (s *serving) diverged() *failure {
	return s.sideEffect("the engine", "called other modules than it does with stock")
}

func (s *serving) broke() *failure {
	return s.fail(s.current, problem.Errorf(string(verify.FaultDied), "the bundle's process %v", worker.ErrProtocol))
}

// blame turns a fault of the candidate's worker into a failure, and finds out by experiment whose it is.
func (s *serving) blame(ctx context.Context, f *fault) error {
	if s.unloaded {
		return s.unserved(ctx, errors.New(f.Message))
	}
	s.ran.Add(f.Ran)
	c := s.current
	if c == nil {
		c = s.previous
	}
	switch name := fmt.Sprintf("%.200s", f.Message); f.Kind {
	case "node_method_replaced":
		return s.fail(c, problem.Errorf("node_method_replaced", "the bundle replaced %s", name).
			WithFix("Leave the methods of modules and of their classes alone. To replace a child, give it a row of its own."))
	case "node_weights_changed":
		return s.fail(c, problem.Errorf("node_weights_changed", "the bundle changed the model's weight %s", name).
			WithFix("Repack or quantise a copy, and return it from prepare. The audit's stock reads these weights too."))
	}

	stage := map[string]string{"prepare": "in prepare, "}[f.During]
	if f.During == "engine" {
		stage, f.Fix = "in the engine, after this node had answered, ", s.outline
	}
	output, refused := f.Output, f.Kind == codeCapture && s.capturing
	if refused {
		f.Kind = verify.FaultRaised
	}
	if remote.CheckFault(&f.Fault) != nil {
		return s.broke()
	}
	if f.Output = output; refused {
		f.Kind = codeCapture
		return s.fail(c, f.Problem(stage))
	}
	if f.starved {
		f.Kind = verify.FaultMemory
	}
	remote.Blame(&f.Fault, func(facility string) string { return s.try(ctx, facility) })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	f.Fault = f.On(s.machine)
	failed := s.fail(c, f.Problem(stage))
	failed.lacks, failed.certain = f.Lacks, f.During == "load" || f.Kind == verify.FaultTimeout
	if f.Blame == verify.BlameInfrastructure {
		failed.outcome = verify.NoDecision
	} else if p, ok := unrun.Refusal(s.bundle, s.arena, s.covered(), failed.Path, failed.Line); ok {
		failed.Problem, failed.outcome = p, verify.NoDecision
	} else if f.Kind == verify.FaultRaised {
		failed.misfit = otherInterface
	} else if s.otherRelease(f) {
		failed.outcome, failed.Code = verify.NoDecision, string(verify.FaultUnavailable)
		failed.Fix = fmt.Sprintf("This is SGLang %s, and the arena's is %s. Name a Python that has that release with --python.", s.served.SGLang, cmp.Or(s.arena.SGLang, "not known"))
	}
	return failed
}

// otherRelease reports whether the bundle failed to import a part of SGLang that the arena's release may have.
func (s *serving) otherRelease(f *fault) bool {
	if f.Kind != verify.FaultLoad || len(f.Trace) == 0 || s.arena.SGLang == s.served.SGLang {
		return false
	}
	words := strings.Fields(f.Trace[len(f.Trace)-1].Text)
	return len(words) > 1 && (words[0] == "from" || words[0] == "import") && strings.HasPrefix(words[1]+".", "sglang.")
}

func (s *serving) covered() unrun.Run {
	return unrun.Run{Rows: s.rows, Record: s.ran, Architecture: cmp.Or(s.machine.Architecture, s.machine.Interpreted), Captured: s.capturing}
}

// try returns how a facility fails in a fresh worker that loads no bundle, or "" if it works.
func (t *trial) try(ctx context.Context, facility string) string {
	fresh, err := t.fork(ctx, nil, map[string]any{"role": "trial", "facility": facility})
	if err == nil {
		defer fresh.close()
		_, err = fresh.trusted(ctx, startLimit)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// unserved reports that SGLang failed with no bundle in its process.
func (t *trial) unserved(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	device := map[bool]string{false: "CPU", true: "GPU"}[t.machine.Device == verify.CUDA]
	return unservedError{problem.List{unusable(t.model.name, "cannot be served on this %s: %.3000v", device, err)}}
}

// An unservedError says that stock SGLang cannot run a model here. Its addresses may still be checked.
type unservedError struct{ problem.List }

func (e unservedError) Unwrap() error { return e.List }
