package problem

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// A List holds the problems found in one subject. Its methods never change it.
type List []Problem

// Error formats the problems one a line.
func (l List) Error() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Err returns l, warnings included, if it holds an error, and otherwise nil.
func (l List) Err() error {
	if slices.ContainsFunc(l, func(p Problem) bool { return p.Severity == Error }) {
		return l
	}
	return nil
}

// Has reports whether some problem has the code.
func (l List) Has(code string) bool {
	return slices.ContainsFunc(l, func(p Problem) bool { return p.Code == code })
}

// Errors returns the problems of severity [Error].
func (l List) Errors() List { return l.only(Error) }

// Warnings returns the problems of severity [Warning].
func (l List) Warnings() List { return l.only(Warning) }

func (l List) only(s Severity) List {
	var out List
	for _, p := range l {
		if p.Severity == s {
			out = append(out, p)
		}
	}
	return out
}

// ForValidator returns l with every warning about something that the validator
// refuses, at any stage, made an error. It keeps our own findings, so it fails
// when either answer does. [List.Parity] gives the validator's answer alone.
func (l List) ForValidator() List {
	out := slices.Clone(l)
	for i := range out {
		if out[i].ValidatorRefuses {
			out[i].Severity = Error
		}
	}
	return out
}

// Strict returns l with every warning made an error.
func (l List) Strict() List {
	out := slices.Clone(l)
	for i := range out {
		out[i].Severity = Error
	}
	return out
}

// Sorted returns l ordered by place, then severity and code, without repeats.
func (l List) Sorted() List {
	out := slices.Clone(l)
	slices.SortStableFunc(out, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(out)
}

// MarshalJSON writes an empty list as [], never as null.
func (l List) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("[]"), nil
	}
	return json.Marshal([]Problem(l))
}
