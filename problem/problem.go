package problem

import (
	"fmt"
	"strings"
)

// Severity says whether a problem refuses its subject.
type Severity string

// The two severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Problem is one finding. Its strings may hold text from a bundle as it
// stands; [Problem.String] escapes them for a terminal.
type Problem struct {
	Severity Severity `json:"severity"`
	// Code names the kind of problem. Codes are stable; messages are not.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Path is slash-separated and relative to the bundle; empty if no file is at fault.
	Path string `json:"path"`
	// Lines and columns count from 1, and line 0 means the whole file. A column counts
	// the UTF-8 bytes of its line, without a byte order mark. The end is just past the
	// last byte. A problem found by running code may have only a line.
	Line      int `json:"line"`
	Column    int `json:"column,omitempty"`
	EndLine   int `json:"end_line,omitempty"`
	EndColumn int `json:"end_column,omitempty"`
	// Fix says what to do next. It may span lines.
	Fix string `json:"fix,omitempty"`
	// Edit is set where one change is certainly the fix; see [List.Apply].
	Edit Edit `json:"edit,omitzero"`
	// ValidatorRefuses marks a warning about something that this library reads
	// but the validator refuses, such as a byte order mark. [Problem.Stage] says when.
	ValidatorRefuses bool `json:"validator_refuses,omitempty"`
	// Extra marks a finding that goes beyond the validator's own checks, so
	// that [List.Parity] leaves it out.
	Extra bool `json:"extra,omitempty"`
}

// Errorf returns a problem of severity [Error] with no place.
func Errorf(code, format string, args ...any) Problem {
	return Problem{Severity: Error, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Warnf returns a problem of severity [Warning] with no place.
func Warnf(code, format string, args ...any) Problem {
	return Problem{Severity: Warning, Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithFix returns p with its next step set.
func (p Problem) WithFix(format string, args ...any) Problem {
	p.Fix = fmt.Sprintf(format, args...)
	return p
}

// String formats p on one line, without its fix, as
// "path:line:column: severity: message [code]". It is safe to print.
func (p Problem) String() string {
	var b strings.Builder
	if p.Path != "" {
		b.WriteString(p.Path)
		if p.Line > 0 {
			fmt.Fprintf(&b, ":%d", p.Line)
			if p.Column > 0 {
				fmt.Fprintf(&b, ":%d", p.Column)
			}
		}
		b.WriteString(": ")
	}
	fmt.Fprintf(&b, "%s: %s [%s]", p.Severity, p.Message, p.Code)
	return Escape(b.String())
}
