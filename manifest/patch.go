package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/internal/text/document"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
)

// A Patch is a declared patch with the files that it changes.
type Patch struct {
	DepPatch
	Changes []Change `json:"changes"`
}

// A Change is the section of a patch for one file of the dependency.
type Change struct {
	Path string `json:"path"`
	// New says that the patch creates the file.
	New bool `json:"new"`
	// Line is where the section starts in the patch.
	Line int `json:"line"`
}

func readPatch(r *report, path, data string) []Change {
	const code = "patch_invalid"
	const fix = "make the patch with `git diff`, of changed and new text files that end in a newline"
	text, ok := r.text(code, path, data)
	if !ok || r.values > maxValues {
		return nil
	}
	p := patchParser{rest: document.UnixLines(text), seen: map[string]bool{}}
	p.next()
	if mail := strings.HasPrefix(p.text, "From ") || strings.HasPrefix(p.text, "From: "); mail {
		p.mail = true
		r.add(tolerated(code, "the patch has the mail header of `git format-patch`, which the validator refuses").At(path, 1).WithFix(fix))
	}
	if err := p.parse(); err != nil {
		r.add(syntaxProblem(code, path, data, &document.SyntaxError{Line: p.line, Message: err.Error(), Fix: fix}))
		return nil
	}
	if !r.keep(path, len(p.changes)) {
		return nil
	}
	return p.changes
}

// A patchParser reads a unified diff, one line ahead.
type patchParser struct {
	text, rest string // the current line, and those after it
	line       int
	end, mail  bool
	changes    []Change
	seen       map[string]bool
}

func (p *patchParser) next() {
	if p.end = p.rest == ""; !p.end {
		p.line++
	}
	p.text, p.rest, _ = strings.Cut(p.rest, "\n")
}

func (p *patchParser) at(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(p.text, prefix) })
}

func (p *patchParser) parse() error {
	for !p.end {
		switch {
		case p.mail && (p.at("From ", "From: ") || p.text == "-- " || p.text == "--"):
			for !p.end && !p.at("diff --git ") {
				p.next()
			}
		case p.text == "" || p.at("diff ", "index ", "new file mode", "old mode ", "new mode "):
			p.next()
		case p.at("--- "):
			if err := p.section(); err != nil {
				return err
			}
		case p.at("deleted file", "rename ", "copy ", "similarity ", "Binary files", "GIT binary"):
			return fmt.Errorf("a patch may only change and add text files, not delete, rename or copy one, or hold binary data: %.60q", p.text)
		case p.at(`\`):
			return errNoNewline
		default:
			return fmt.Errorf(`expected a line "--- a/PATH", or a longer hunk above, but found %.60q`, p.text)
		}
	}
	if len(p.changes) == 0 {
		return fmt.Errorf("the patch changes no file")
	}
	return nil
}

var errNoNewline = fmt.Errorf(`the "\ No newline at end of file" marker is not allowed`)

func (p *patchParser) section() error {
	name := func() string {
		name, _, _ := strings.Cut(p.text[len("--- "):], "\t")
		return pytext.Trim(name)
	}
	change, before := Change{Line: p.line}, name()
	if p.next(); !p.at("+++ ") {
		return fmt.Errorf(`a "+++ b/PATH" line must follow the "---" line`)
	}
	after := name()
	path, ok := strings.CutPrefix(after, "b/")
	change.Path, change.New = path, before == "/dev/null"
	switch {
	case after == "/dev/null":
		return fmt.Errorf("a patch may not delete a file")
	case !ok || !change.New && before != "a/"+path:
		return fmt.Errorf("the names must be a/PATH (or /dev/null) and b/PATH with one PATH, not %.100q and %.100q", before, after)
	case !isPlainPath(path) || strings.Contains(path, "\x00"):
		return fmt.Errorf(`the path %.100q has a backslash, a NUL, or an empty, "." or ".." component`, path)
	case p.seen[path]:
		return fmt.Errorf("the patch has two sections for %.100q", path)
	}
	p.seen[path], p.changes = true, append(p.changes, change)
	p.next()
	for hunks := 0; hunks == 0 || p.at("@@"); hunks++ {
		m := hunkHeader().FindStringSubmatch(p.text)
		if m == nil {
			return fmt.Errorf(`expected a hunk header such as "@@ -1,3 +1,4 @@", but found %.60q`, p.text)
		}
		if change.New && (hunks > 0 || lineCount(m[1]) != 0 || lineCount(m[2]) != 0) {
			return fmt.Errorf(`a new file must have one hunk, which starts "@@ -0,0"`)
		}
		if err := p.hunk(lineCount(m[2]), lineCount(m[3])); err != nil {
			return err
		}
	}
	return nil
}

var hunkHeader = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@`)
})

func lineCount(digits string) int {
	if digits == "" {
		return 1
	}
	n, _ := strconv.Atoi(digits) // saturates
	return n
}

func (p *patchParser) hunk(before, after int) error {
	header := p.line
	for p.next(); before > 0 || after > 0; p.next() {
		switch {
		case p.end || p.text != "" && !p.at(" ", "-", "+", `\`):
			return fmt.Errorf("the hunk at line %d has fewer lines than its header says", header)
		case p.at(`\`):
			return errNoNewline
		case p.at("-"):
			before--
		case p.at("+"):
			after--
		default:
			before, after = before-1, after-1
		}
		if before < 0 || after < 0 {
			return fmt.Errorf("the hunk at line %d does not have the lines that its header says", header)
		}
	}
	return nil
}

// isPlainPath reports whether a path has no backslash and no empty, "." or ".." component.
func isPlainPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return !strings.Contains(path, `\`)
}
