package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/internal/publish"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/problem"
)

// Admit reads a bundle and takes it through the gates that run none of its code
// and need no history. It returns the submission and all that the gates found.
// Pass the submission through [Rules.Decide], or through [Rules.Copy] and then
// [Rules.Replay], to complete its disposition.
//
// A refused bundle is a disposition. An error means that the request is
// malformed, or that the path could not be read.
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
	switch {
	case c.lacks("arena"):
		target := c.report.Target
		own, queued = Disposition{Status: Expired, Decision: NoDecision, Reason: "target_unavailable:" + target, Detail: c.refusedTarget()}, false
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

// maxText bounds the caller's strings in a request.
const maxText = 1024

func (req Request) check() error {
	switch {
	case strings.TrimSpace(req.Author) == "":
		return errors.New("a submission needs an author")
	case req.Author != strings.TrimSpace(req.Author):
		return fmt.Errorf("the author %q has white space around it, which would make it another miner", req.Author)
	case req.Hash != "" && !canonjson.IsDigest(req.Hash):
		return fmt.Errorf("the hash %.80q is not 64 hex digits", req.Hash)
	case min(req.Arrival.Block, req.Arrival.Event, req.Arrival.Subindex) < 0:
		return errors.New("an arrival position cannot be negative")
	}
	for _, text := range []string{req.Author, req.Payment, req.Key} {
		if len(text) > maxText || !utf8.ValidString(text) {
			return fmt.Errorf("an author, payment or key must be UTF-8 text of at most %d bytes", maxText)
		}
	}
	return nil
}

func (c *checker) newSubmission(own Disposition) Submission {
	s := c.submission
	s.Author, s.Payment, s.Target, s.Arena = c.req.Author, c.req.Payment, c.report.Target, c.Rules.Arena.Digest()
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
