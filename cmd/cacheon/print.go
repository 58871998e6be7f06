package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/cacheon-go/cacheon/problem"
	"golang.org/x/term"
)

// printf writes text for people. The caller escapes what came from outside, with problem.Escape.
func (a *app) printf(format string, args ...any) {
	a.clearProgress()
	_, err := fmt.Fprintf(a.stdout, format, args...)
	a.writeErr = cmp.Or(a.writeErr, err)
}

// printJSON writes v on one line. What could steer a terminal, such as U+009B or
// U+202E, is written as an escape, which encoding/json does only for ASCII.
func (a *app) printJSON(v any) {
	var text, safe strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	a.writeErr = cmp.Or(a.writeErr, enc.Encode(a.withRules(v)))
	for _, r := range text.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	a.printf("%s", safe.String())
}

// printProblems writes each problem and its fix, escaped.
func (a *app) printProblems(indent string, list problem.List) {
	for _, p := range list {
		colour := red
		if p.Severity == problem.Warning {
			colour = yellow
		}
		label := string(p.Severity) + ":"
		a.printf("%s%s\n", indent, strings.Replace(p.String(), label, a.paint(colour, label), 1))
		lead := "  fix: "
		for line := range strings.Lines(p.Fix) {
			a.printf("%s%s%s\n", indent, lead, problem.Escape(strings.TrimSuffix(line, "\n")))
			lead = "       "
		}
	}
}

// printTable writes rows in aligned columns, escaping every cell.
func (a *app) printTable(rows [][]string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = problem.Escape(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
	for line := range strings.Lines(text.String()) {
		a.printf("%s\n", strings.TrimRight(line, " \n"))
	}
}

// fail reports an error that prevents a decision.
func (a *app) fail(err error) {
	a.undecided()
	if a.json {
		a.notice = "" // there is no result for it to qualify
		list, _ := errors.AsType[problem.List](err)
		a.printJSON(map[string]any{"ok": false, "error": err.Error(), "problems": list})
		return
	}
	a.clearProgress()
	lead := "cacheon: "
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintf(a.stderr, "%s%s\n", lead, problem.Escape(strings.TrimSuffix(line, "\n")))
		lead = ""
	}
}

// progress shows what is going on, on one line of stderr that the next output
// replaces. Off a terminal it does nothing. It is safe for concurrent use.
func (a *app) progress(text string) {
	width, ok := terminalWidth(a.stderr)
	if !ok {
		return
	}
	a.progressMu.Lock()
	defer a.progressMu.Unlock()
	fmt.Fprintf(a.stderr, "\r\x1b[K%.*s", width-1, problem.Escape(text))
	a.progressShown = true
}

func (a *app) clearProgress() {
	a.progressMu.Lock()
	defer a.progressMu.Unlock()
	if a.progressShown {
		fmt.Fprint(a.stderr, "\r\x1b[K")
		a.progressShown = false
	}
}

type colour int

const (
	red    colour = 31
	green  colour = 32
	yellow colour = 33
)

// paint colours text if stdout is a terminal and NO_COLOR is not set.
func (a *app) paint(c colour, text string) string {
	if _, ok := terminalWidth(a.stdout); !ok || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, text)
}

func terminalWidth(w io.Writer) (width int, isTerminal bool) {
	f, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, false
	}
	width, _, err := term.GetSize(int(f.Fd()))
	return cmp.Or(width, 80), err == nil
}
