package stats

import "fmt"

// An ErrorClass says which input an [Error] refuses.
type ErrorClass string

// The classes of error.
const (
	BadPolicy       ErrorClass = "policy"       // a threshold or another setting is out of range
	BadRate         ErrorClass = "rate"         // a rate is missing, zero, negative or not finite
	BadWindows      ErrorClass = "windows"      // a read has too few windows, or an impossible one
	BadConditioning ErrorClass = "conditioning" // the conditioning of B and C cannot be compared
	BadReads        ErrorClass = "reads"        // the reads are not those that the schedule takes
	BadFile         ErrorClass = "file"         // a file is malformed or ambiguous
)

// An Error is a refused input. It is never a verdict on the candidate.
type Error struct {
	Class ErrorClass `json:"class"`
	// Line is the line of the file at fault, or 0.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// Error returns the message, after its line if it has one.
func (e *Error) Error() string {
	if e.Line > 0 {
		return fmt.Sprintf("line %d: %s", e.Line, e.Message)
	}
	return e.Message
}

func errorf(class ErrorClass, line int, format string, args ...any) error {
	return &Error{class, line, fmt.Sprintf(format, args...)}
}
