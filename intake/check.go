package intake

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/runner"
)

// Options says how to check a bundle. The zero value checks it under its own
// rules and arena, with any Python that has Torch.
type Options struct {
	// Rules gives the catalog, the arena, Parity and the code to look for copies of.
	Rules Rules
	// Strict makes warnings fail their gate.
	Strict bool
	// Static leaves out the gates that run the bundle's code or a compiler.
	Static bool
	// Related returns the recorded submissions that may share code or bytes with
	// the one given; a ledger's method of that name serves. Without it, replays
	// and copies of other submissions are not looked for.
	Related func(context.Context, Submission) ([]Submission, error)
	// Runner runs the bundle's code. If it is nil, Check uses one with default options.
	Runner *runner.Runner
	// Verify adjusts the verify gate. Its dtype, model and world size default to
	// the arena's, and its Catalog, Arena, Parity, Strict and Progress are those here.
	Verify verify.Options
	// Progress is told what is about to run.
	Progress func(string)
}

// A Request names a bundle and says who sends it, and when.
type Request struct {
	// Path is a folder or a .tar.gz, and Body is the bytes of a .tar.gz, such as an
	// upload. The bundle is the first that is set of Bundle, Body and Path.
	Path   string
	Body   io.Reader
	Bundle *manifest.Bundle
	// Unseal is the validator's private key, which a sealed package needs.
	Unseal *manifest.Key
	// Hash, if set, is the content hash that the bundle must have.
	Hash string
	// Author is the miner. Nobody copies their own submissions.
	Author string
	// Arrival may be left zero for a ledger, or for Check, to mean after all others.
	Arrival Arrival
	// Payment is the caller's reference to the payment.
	Payment string
	// Key makes a request to a ledger safe to repeat.
	Key string
}

// A step is one gate, with the gates that must have passed before it can run.
type step struct {
	name  string
	run   func(*checker, context.Context) (Gate, error)
	needs []string
	next  string
}

// admissionGates run no bundle code and need no history.
func admissionGates() []step {
	return []step{
		{"package", (*checker).open, nil, "fix the files, then run `cacheon pack`"},
		{"resolve", (*checker).resolve, []string{"files"}, "fix the problems above; `cacheon resolve --parity` repeats this gate"},
		{"arena", (*checker).arena, []string{"target"}, "choose an open target or another arena; `cacheon targets` lists them"},
		{"scan", (*checker).scan, nil, "fix the findings above; `cacheon scan` repeats this gate"},
	}
}

func staticGates() []step {
	return append(admissionGates(), []step{
		{"replay", (*checker).replay, []string{"resolve"}, "fix what failed; the same bytes are not evaluated again"},
		{"copy", (*checker).copy, []string{"resolve"}, "submit your own work; `cacheon compare` shows what matches"},
	}...)
}

func allGates() []step {
	safe := []string{"package", "resolve", "scan"}
	return append(staticGates(), []step{
		{"compile", (*checker).compile, safe, "fix the kernel; `cacheon compile` repeats this gate"},
		{"verify", (*checker).verify, safe, "fix the kernel; `cacheon verify` shows every case"},
		{"graphs", (*checker).graphs, safe, "make the kernel safe to capture, for a domain that the arena runs"},
	}...)
}

// Check takes a bundle through every gate, cheapest first, and records nothing.
// It fails a bundle that the validator would fail, and also one that is wrong
// although the validator would not notice, unless Parity is set.
//
// Check runs the bundle's code, once the bundle has resolved and scanned clean.
// A faulty bundle gives a report; an error means that it could not be judged.
func Check(ctx context.Context, req Request, opts Options) (_ *Report, err error) {
	if err := opts.Verify.Validate(); err != nil {
		return nil, err
	}
	c := newChecker(req, opts)
	gates := allGates()
	if c.Static {
		gates, c.report.Static = staticGates(), true
	} else if c.Runner == nil {
		c.Runner = runner.New(runner.Options{Catalog: c.pinned.Catalog})
		defer func() { err = cmp.Or(err, c.Runner.Close()) }()
	}
	if err := c.pass(ctx, gates); err != nil {
		return nil, err
	}
	c.report.ArenaDigest = c.Rules.Arena.Digest()
	c.report.conclude()
	return &c.report, nil
}

// A checker carries one bundle through the gates. Each gate leaves what it made
// here for the next, so nothing is read, resolved or scanned twice.
type checker struct {
	Options
	pinned    manifest.Options // the catalog and arena that the caller gave, if any
	req       Request
	report    Report
	admitting bool // the gates run for Rules.Admit, not for Check

	tree       *manifest.Tree
	bundle     *manifest.Bundle
	unloadable problem.List      // why the tree is no bundle
	admission  *verify.Admission // made by the resolve gate, and read by all later ones
	inArena    problem.List      // what the arena gate is to report
	submission Submission
	related    []Submission
	predicted  problem.List // what the metadata says of graph proof
	violated   bool         // the scan found more than broken kernels
}

func newChecker(req Request, opts Options) *checker {
	pinned := manifest.Options{Catalog: opts.Rules.Catalog, Arena: opts.Rules.Arena}
	opts.Rules = opts.Rules.withDefaults()
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	c := &checker{Options: opts, pinned: pinned, req: req}
	c.adopt(opts.Rules.Catalog)
	return c
}

// adopt takes the rule set that applies to the bundle, with its default arena.
func (c *checker) adopt(rules *catalog.Catalog) {
	arena, _ := rules.Arena("")
	c.Rules.Catalog, c.Rules.Arena, c.report.Rules = rules, cmp.Or(c.pinned.Arena, arena), rules.Name()
}

// view returns problems as a gate takes them: what the validator would refuse is
// an error. Parity also leaves out the findings that are ours alone. An admission
// under Parity stops where the validator's intake does, before anything is built.
func (c *checker) view(list problem.List) problem.List {
	switch {
	case !c.Rules.Parity:
		return list.ForValidator()
	case c.admitting:
		return list.Parity(problem.StageCopy)
	}
	return list.Parity(problem.StageVerify)
}

const earlierFailed = "an earlier gate failed"

// pass runs each gate whose needs are met. A [problem.List] from a gate fails
// that gate; any other error ends the check.
func (c *checker) pass(ctx context.Context, gates []step) error {
	for _, g := range gates {
		result := notRun(earlierFailed, "")
		if !slices.ContainsFunc(g.needs, c.lacks) {
			c.Progress(g.name)
			var err error
			result, err = g.run(c, ctx)
			if c.Rules.Parity && !c.admitting {
				err = problem.Undecided(err)
			}
			if list, ok := errors.AsType[problem.List](err); ok {
				result, err = judged("", c.view(list)), nil
			}
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
		}
		result.Name = g.name
		c.report.Gates = append(c.report.Gates, result)
	}
	// Strictness comes last, so that a warning keeps no later gate from running.
	for i, g := range gates {
		result := &c.report.Gates[i]
		if c.Strict && len(result.Problems) > 0 && result.Status != GateNotRun {
			result.Status, result.Problems = GateFailed, result.Problems.Strict()
		}
		if result.Status == GateFailed {
			result.Next = cmp.Or(result.Next, g.next)
		}
	}
	return nil
}

// lacks reports whether a gate has not passed. Two names ask for less, so that one
// fault hides no other: "files" for a snapshot, and "target" for a known target.
func (c *checker) lacks(name string) bool {
	switch name {
	case "files":
		return c.tree == nil
	case "target":
		return c.report.Target == "" || c.admitting && c.lacks("resolve")
	}
	return c.report.Gate(name).Status != GatePassed
}
