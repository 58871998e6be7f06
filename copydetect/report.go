package copydetect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/copydetect/internal/parity"
	"github.com/cacheon-go/cacheon/problem"
)

// A Verdict is the answer to "does this bundle hold someone else's work?"
type Verdict string

// The verdicts.
const (
	Clean    Verdict = "clean"
	Advisory Verdict = "advisory" // something is shared; for a person to read
	Copy     Verdict = "copy"     // safe to fail unattended
)

func (v Verdict) rank() int {
	switch v {
	case Copy:
		return 2
	case Advisory:
		return 1
	}
	return 0
}

// A Report holds two answers: ours with its evidence, and the validator's.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Reason is "copy_of:<Owner>", "resembles:<Owner>", "derived" or "original"; "not_checked"
	// if an entry has no fingerprint.
	Reason string `json:"reason"`
	// Owner is the ID of the earliest entry copied, or of the one built on or most resembled.
	// A file of the validator's library is "validator_reference:library-<file>".
	Owner string `json:"owner,omitempty"`
	// Share is how much of the owner's own work was found, from 0 to 1.
	Share float64 `json:"share"`
	// Similarity is that of the bundle and the owner's; see [Similarity]. [Compare] always gives it.
	Similarity float64 `json:"similarity"`
	// Work says where the bundle's code comes from.
	Work    Work    `json:"work"`
	Matches []Match `json:"matches"`

	// ParityVerdict is Copy if the validator would fail the bundle, and Advisory
	// if it would only record a shared fragment or skeleton.
	ParityVerdict Verdict `json:"parity_verdict"`
	// ParityReason is the validator's "copy_of:<ParityOwner>", or empty.
	ParityReason string `json:"parity_reason,omitempty"`
	ParityOwner  string `json:"parity_owner,omitempty"`
	// ParityRule names the test that fails the bundle: "exact_delta_identity",
	// "normalized_delta_identity", "symmetric_delta_containment" or "library_fragment".
	ParityRule string `json:"parity_rule,omitempty"`

	// Problems says both answers in words, with what to change.
	Problems problem.List `json:"problems"`
}

// Derived is the reason for a bundle that holds disclosed work and adds enough of its own.
const Derived = "derived"

// Work divides the steps that a bundle's entries can reach. The shares add up to 1, unless
// there are no steps.
type Work struct {
	// New is the author's own, from this submission or an earlier one.
	New       float64 `json:"new"`
	Inherited float64 `json:"inherited"`
	Public    float64 `json:"public"`
	// From divides Inherited among the entries that had it first, in order of arrival.
	From []Source `json:"from"`
}

// A Source is an entry that some of a bundle's code comes from.
type Source struct {
	ID        string  `json:"id"`
	Author    string  `json:"author,omitempty"`
	Share     float64 `json:"share"`
	Disclosed bool    `json:"disclosed"`
}

// String formats the shares, as in "62% new, 30% inherited (30% from a1), 8% public".
func (w Work) String() string {
	var from []string
	for _, s := range w.From {
		from = append(from, fmt.Sprintf("%.0f%% from %s", 100*s.Share, s.ID))
	}
	text := fmt.Sprintf("%.0f%% new, %.0f%% inherited", 100*w.New, 100*w.Inherited)
	if len(from) > 0 {
		text += " (" + strings.Join(from, ", ") + ")"
	}
	return fmt.Sprintf("%s, %.0f%% public", text, 100*w.Public)
}

// A Match pairs a definition of the owner with the one that holds it.
type Match struct {
	Earlier Place `json:"earlier"`
	Later   Place `json:"later"`
	// Steps is the size of the earlier definition, less what is public or a third
	// party's. Shared is how many of those steps the later one has.
	Steps  int `json:"steps"`
	Shared int `json:"shared"`
	// Weight and Evidence are Steps and Shared with each step weighed by how rare it is: 1 if
	// no public project holds it, and 0 if many do.
	Weight   float64 `json:"weight"`
	Evidence float64 `json:"evidence"`
}

// A Place is a definition's lines, both counted from 1 and included.
type Place struct {
	Path      string `json:"path"`
	Name      string `json:"name"`
	FirstLine int    `json:"first_line"`
	LastLine  int    `json:"last_line"`
}

func (d *definition) place() Place { return Place{d.path, d.Name, d.First, d.Last} }

// libraryRule is our name for the validator's test against its library.
const libraryRule = "library_fragment"

// unchecked is the result when a fingerprint is missing, which must not read as clean.
func unchecked() Report {
	return Report{Verdict: Advisory, ParityVerdict: Advisory, Reason: "not_checked", Matches: []Match{}, Work: Work{From: []Source{}},
		Problems: problem.List{problem.Errorf("fingerprint_missing", "an entry has no fingerprint, so nothing was compared")}}
}

// explain fills in the reasons and problems from the verdicts.
func (r *Report) explain(opts *Options) {
	if r.Verdict != Clean && r.Reason != Derived {
		r.Problems = append(r.Problems, r.finding())
	}
	if r.ParityVerdict == Copy {
		r.ParityReason = "copy_of:" + r.ParityOwner
		if opts.Parity || r.Verdict != Copy { // Otherwise our own finding already fails the bundle.
			r.Problems = append(r.Problems, r.validatorFinding())
		}
	}
	if opts.Parity {
		r.keepValidatorsAnswer()
	}
	if opts.Strict {
		r.Problems = r.Problems.Strict()
	}
	switch r.Verdict {
	case Copy:
		r.Reason = "copy_of:" + r.Owner
	case Advisory:
		if r.Reason != Derived {
			r.Reason = "resembles:" + r.Owner
		}
	default:
		r.Reason = "original"
	}
	if r.Matches == nil {
		r.Matches = []Match{}
	}
	if r.Work.From == nil {
		r.Work.From = []Source{}
	}
}

// keepValidatorsAnswer makes r the parity view. Our evidence stays only if it is about the same owner.
func (r *Report) keepValidatorsAnswer() {
	r.Verdict, r.Reason, r.Problems = r.ParityVerdict, "", r.Problems.Parity(problem.StageCopy)
	if r.Owner != r.ParityOwner {
		r.Owner, r.Share, r.Matches = r.ParityOwner, 0, nil
	}
}

// finding states our verdict, at the largest match.
func (r *Report) finding() problem.Problem {
	m := r.Matches[0]
	p := problem.Warnf("copy_advisory", "%s resembles %s in %s (%d of %d steps), which does not prove a copy",
		m.Later.Name, m.Earlier.Name, r.Owner, m.Shared, m.Steps)
	if r.Verdict == Copy {
		p = problem.Errorf("copy", "%s holds %s from %s (%d of %d steps)", m.Later.Name, m.Earlier.Name, r.Owner, m.Shared, m.Steps).
			WithFix("replace the matching definitions with your own work; if they are public, name their source as public code")
		if slices.ContainsFunc(r.Work.From, func(s Source) bool { return s.ID == r.Owner && s.Disclosed }) {
			p.Message += ", and the bundle adds too little to that disclosed work"
			p.Fix = "add work of your own that an entry reaches; new names, constants, rewrites and public code do not count"
		}
	}
	p.Extra = true
	return p.At(m.Later.Path, m.Later.FirstLine)
}

// validatorFinding states why the validator would fail the bundle, and what to change.
func (r *Report) validatorFinding() problem.Problem {
	var why, fix string
	switch r.ParityRule {
	case parity.Exact:
		why, fix = "the two have the same files and rows", "submit code of your own"
	case parity.Normalized:
		why = "their Python is the same apart from layout and comments, and that test ignores CUDA sources and patches"
		fix = "write the Python your own way, even if it is only a launcher"
	case parity.Containment:
		why = "every file and top-level definition of one is also in the other, public or not"
		fix = "remove or rewrite the starter or helper that you kept unchanged; if yours is the smaller bundle, add your own work"
	default:
		why, fix = "it holds a file or definition of the validator's library", "import the library instead of holding its text"
	}
	p := problem.Warnf("validator_copy", "the validator would fail this bundle as a copy of %s: %s", r.ParityOwner, why).WithFix("%s", fix)
	p.ValidatorRefuses = true
	return p
}
