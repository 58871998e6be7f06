package nvrtc

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A CompileError says that the source does not compile.
type CompileError struct {
	Log         string       // all that the compiler printed
	Diagnostics []Diagnostic // the log's errors and warnings, in order
}

// A Diagnostic is one message of the compiler.
type Diagnostic struct {
	File     string `json:"file"`     // empty for a message of the assembler
	Line     int    `json:"line"`     // 0 if there is none
	Severity string `json:"severity"` // "error" or "warning"
	Message  string `json:"message"`
}

func (e *CompileError) Error() string { return "nvrtc: compilation failed:\n" + e.Log }

func compileError(log string) *CompileError {
	e := &CompileError{Log: log}
	// "k.cu(3): error: ...", "k.cu(3): warning #177-D: ...", or "ptxas error   : ...".
	message := regexp.MustCompile(`^(?:(\S.*?)\((\d+)\): |ptxas (?:[^;]*; )?)?(?:catastrophic )?(error|warning|fatal)(?: #[\w-]+)? *: (.*)$`)
	for line := range strings.Lines(log) {
		m := message.FindStringSubmatch(strings.TrimRight(line, "\r\n"))
		if m == nil {
			continue
		}
		d := Diagnostic{File: m[1], Severity: strings.Replace(m[3], "fatal", "error", 1), Message: m[4]}
		d.Line, _ = strconv.Atoi(m[2])
		e.Diagnostics = append(e.Diagnostics, d)
	}
	return e
}

// A status is an nvrtcResult.
type status int32

const (
	statusOutOfMemory   status = 1
	statusInvalidOption status = 5
	statusCompilation   status = 6
	statusBuiltins      status = 7
)

func (s status) Error() string {
	switch s {
	case statusOutOfMemory:
		return "out of memory"
	case statusInvalidOption:
		return "invalid option"
	case statusBuiltins:
		return "libnvrtc-builtins could not be loaded"
	}
	return fmt.Sprintf("NVRTC error %d", int32(s))
}
