package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
)

// A Filter keeps the submissions that match all of its fields that are set.
type Filter struct {
	// ID is a submission's whole ID.
	ID, Author, Target, Hash string
	// Arena is an arena's name or its digest, and Rules the name of a rule set.
	Arena, Rules string
	// Reason is a reason whole, or its code: the part before the first colon.
	Reason string
	// Statuses lists the statuses to keep.
	Statuses []intake.Status
}

// condition returns the filter as SQL, with its arguments. It needs only the tables of format 1.
func (f Filter) condition() (where string, args []any, err error) {
	terms := []string{"true"}
	add := func(value, term string) {
		if value != "" {
			terms, args = append(terms, term), append(args, value)
		}
	}
	add(f.ID, "id = lower(?)")
	add(f.Author, "author = ?")
	add(f.Target, "target = ?")
	add(f.Hash, "hash = lower(?)")
	if f.Arena != "" { // Format 1 kept only an arena's digest, from which the default one's name is known.
		old := catalog.DefaultArena()
		terms = append(terms, "? IN (arena, coalesce(state ->> 'arena_name', iif(arena = ?, ?, '')))")
		args = append(args, f.Arena, old.Digest(), old.Name)
	}
	add(f.Reason, "? IN (reason, substr(reason, 1, instr(reason, ':') - 1))")
	if f.Rules != "" {
		terms, args = append(terms, "coalesce(state ->> 'rules', ?) = ?"), append(args, catalog.Names()[0], f.Rules)
	}
	for _, status := range f.Statuses {
		if !slices.Contains(intake.Statuses(), status) {
			return "", nil, badRequest("status", "the status is %.40q; want one of %s", status, strings.Trim(fmt.Sprint(intake.Statuses()), "[]"))
		}
		args = append(args, string(status))
	}
	if n := len(f.Statuses); n > 0 {
		terms = append(terms, "status IN (?"+strings.Repeat(", ?", n-1)+")")
	}
	return strings.Join(terms, " AND "), args, nil
}

// A Query asks for one page of the submissions that match a filter.
type Query struct {
	Filter
	// After is the ID of the submission after which the page starts, such as [Page.Next].
	After string
	// Limit is the most submissions in the page; 0 means all.
	Limit int
}

// A Page holds submissions in arrival order.
type Page struct {
	Submissions []intake.Submission `json:"submissions"`
	// Next is the [Query.After] of the next page. It is empty on the last.
	Next string `json:"next,omitempty"`
}

// List returns all submissions in arrival order. [Ledger.Select] returns some.
func (l *Ledger) List(ctx context.Context) ([]intake.Submission, error) {
	page, err := l.Select(ctx, Query{})
	return page.Submissions, err
}

// Select returns a page of submissions. Paging repeats none while others write,
// and misses only one that turns up late, for a place that it has passed.
func (l *Ledger) Select(ctx context.Context, q Query) (Page, error) {
	if q.Limit < 0 {
		return Page{}, badRequest("limit", "the limit is %d; it cannot be negative", q.Limit)
	}
	return within(ctx, l, readOnly, func(t *txn) (page Page, _ error) {
		where, args, err := q.condition()
		if err != nil {
			return page, err
		}
		if q.After != "" {
			last, err := t.get(q.After)
			if err != nil {
				return page, err
			}
			where, args = where+" AND "+arrivesAfter, append(args, place(last)...)
		}
		limit := noLimit
		if q.Limit > 0 {
			limit = max(q.Limit, q.Limit+1) // One more shows whether a page follows; max survives an overflow.
		}
		page.Submissions, err = t.loadFirst(limit, where, args...)
		if q.Limit > 0 && len(page.Submissions) > q.Limit {
			page.Submissions, page.Next = page.Submissions[:q.Limit], page.Submissions[q.Limit-1].ID
		}
		return page, err
	})
}

// arrivesAfter is the condition that a row comes after the [place] of a submission.
const arrivesAfter = "(" + arrivalOrder + ") > (?, ?, ?, ?, ?)"

func place(s intake.Submission) []any {
	return []any{s.Arrival.Block, s.Arrival.Event, s.Arrival.Subindex, s.Author, s.Hash}
}
