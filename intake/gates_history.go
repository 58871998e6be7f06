package intake

import (
	"context"
	"math"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/problem"
)

// fingerprint completes the checker's submission from what the gates have found.
func (c *checker) fingerprint() error {
	print, err := copydetect.Take(c.bundle)
	if err != nil {
		return err
	}
	c.submission.Fingerprint, err = print.MarshalBinary()
	return err
}

// prospect returns the submission that the bundle would be, and loads those related to it.
func (c *checker) prospect(ctx context.Context) (Submission, error) {
	if c.submission.ID != "" {
		return c.submission, nil
	}
	if err := c.fingerprint(); err != nil {
		return Submission{}, err
	}
	at := c.req.Arrival
	if at == (Arrival{}) {
		at.Block = math.MaxInt64
	}
	c.submission = c.newSubmission(waiting(Published, "")).Arrive(at)
	var err error
	if c.Related != nil {
		c.related, err = c.Related(ctx, c.submission)
	}
	return c.submission, err
}

func (c *checker) replay(ctx context.Context) (Gate, error) {
	if c.Related == nil {
		return notRun("no ledger was given", ""), nil
	}
	s, err := c.prospect(ctx)
	if err != nil {
		return Gate{}, err
	}
	all := c.Rules.Replay(append(slices.Clone(c.related), s))
	s = all[slices.IndexFunc(all, func(t Submission) bool { return t.ID == s.ID })]
	if s.DuplicateOf == "" {
		return judged("these bytes have not failed here", nil), nil
	}
	return judged(s.Detail, problem.List{problem.Errorf("duplicate_of", "these bytes have failed in this arena, so they would be failed as %s", s.Reason)}), nil
}

func (c *checker) copy(ctx context.Context) (Gate, error) {
	if c.Related == nil && len(c.Rules.Copies.Library) == 0 && len(c.Rules.Copies.References) == 0 {
		return notRun("no ledger or library was given", ""), nil
	}
	s, err := c.prospect(ctx)
	if err != nil {
		return Gate{}, err
	}
	found, err := c.Rules.findCopy(s, c.related)
	if err != nil {
		return Gate{}, err
	}
	g := judged(bothAnswers(c.Rules.Parity, string(found.Verdict), string(found.ParityVerdict)), c.view(found.Problems))
	if g.Status == GateFailed && c.req.Author == "" && c.Related != nil {
		g.Next = "if the earlier submission is your own, name yourself as the author; if not, submit your own work"
	}
	return g, nil
}
