package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/problem"
)

// Admit reads a bundle and takes it through the gates that run none of its code
// and need no history. It returns the submission and all that the gates found.
// To complete its disposition, pass the submission through [Rules.Settle], and then
// through [Rules.Decide] or its halves, [Rules.Copy] and [Rules.Replay].
//
// A refused bundle is a disposition. An error means that nothing was decided; it
// is a [*RequestError] if the request is at fault.
func (r Rules) Admit(ctx context.Context, req Request) (Submission, problem.List, error) {
	req.Hash = strings.ToLower(strings.TrimSpace(req.Hash))
	if err := req.check(); err != nil {
		return Submission{}, nil, err
	}
	c := newChecker(req, Options{Rules: r})
	c.admitting = true
	if err := c.pass(ctx, admissionGates()); err != nil {
		return Submission{}, nil, err
	}
	var problems problem.List
	for _, g := range c.report.Gates {
		problems = append(problems, g.Problems...)
	}

	switch {
	case problems.Has(problem.LibraryLimit):
		return c.newSubmission(unjudged(problems)), problems, nil
	case c.lacks("package"):
		return c.newSubmission(failed("fetch:"+firstError(c.report.Gate("package").Problems), "")), problems, nil
	case c.lacks("resolve"):
		return c.newSubmission(failed("manifest:"+firstError(c.report.Gate("resolve").Problems), "")), problems, nil
	}

	own, queued, names := waiting(Published, ""), true, c.refusedNames()
	if problems.Has(ArenaUnknown) {
		own.Reason = ArenaUnknown
	}
	if target, _ := c.Rules.Catalog.Target(c.report.Target); c.Rules.Arena.Crowned == nil {
		c.submission.Awaits = target.Awaits
	}
	switch {
	case c.lacks("arena"):
		own, queued = unavailable(c.report.Target, c.refusedTarget()), false
	case len(names) > 0 && r.Parity: // otherwise the caller's transport decides
		own, queued = failed("publication_source:"+firstError(names), ""), false
	case c.lacks("scan") && (c.violated || !r.Parity): // the validator meets a broken kernel only when it runs it
		own = failed(screenRejected, c.report.Gate("scan").Problems.Errors()[0].String())
	}
	for _, p := range names {
		if !r.Parity {
			p.Severity, p.ValidatorRefuses = problem.Warning, true
		}
		problems = append(problems, p)
	}
	if queued || !r.Parity {
		err := c.fingerprint()
		unreadable, _ := errors.AsType[problem.List](err)
		switch problems = append(problems, unreadable...); {
		case err != nil && unreadable == nil:
			return Submission{}, nil, err
		case unreadable.Has(problem.LibraryLimit) && own.Status == Published:
			own = unjudged(unreadable)
		case err != nil && own.Status == Published: // passing it would let a copy through unchecked
			own = failed(screenRejected, unreadable[0].String())
		}
	}
	s := c.newSubmission(own)
	if s.rejectedUnscreened() { // a copy or a replay would come first
		s.Disposition = waiting(Published, "")
	}
	return s, problems, nil
}

// unavailable parks a submission whose target the arena will not measure.
func unavailable(target, why string) Disposition {
	return Disposition{Status: Expired, Decision: NoDecision, Reason: "target_unavailable:" + target, Detail: why}
}

// unjudged ends a submission that exceeds one of this library's limits. It is not a FAIL,
// because the validator has no such limit. It is not a hold either, because releasing a hold
// would skip the gates.
func unjudged(list problem.List) Disposition {
	p := list[slices.IndexFunc(list, func(p problem.Problem) bool { return p.Code == problem.LibraryLimit })]
	return Disposition{Status: Expired, Decision: NoDecision, Reason: p.Code, Charged: true, Detail: p.String()}
}

// refusedNames returns a problem for each name that the validator's workers may not receive.
func (c *checker) refusedNames() (list problem.List) {
	for _, f := range c.tree.Files() {
		if p, refused := publish.Name(f.Path); refused {
			list = append(list, p)
		}
	}
	return list.Sorted()
}

func (c *checker) newSubmission(own Disposition) Submission {
	s := c.submission
	s.Author, s.Payment, s.Target, s.Arena = c.req.Author, c.req.Payment, c.report.Target, c.Rules.Arena.Digest()
	s.Rules, s.Terms, s.ArenaName = c.Rules.Catalog.Name(), c.Rules.Catalog.Qualification(), c.Rules.Arena.Name
	s.Hash, s.Own = cmp.Or(c.req.Hash, c.report.Hash), own
	return s.conclude(own).Arrive(c.req.Arrival)
}

// firstError describes the first error of a list that has one, as "code: place: message".
func firstError(list problem.List) string {
	p := list.Errors()[0]
	if p.Path != "" {
		p.Message = p.Path + ": " + p.Message
	}
	return fmt.Sprintf("%s: %.300s", p.Code, problem.Escape(p.Message))
}
