package closure

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/internal/parallel"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// addCUDA checks the declared CUDA files, and lists them and their modules.
func (c *Closure) addCUDA(t *manifest.Tree, rows []manifest.Row) {
	declared := map[string]bool{}
	c.Native = map[string]string{}
	for _, row := range rows {
		for i, name := range row.CUDASources {
			declared[name] = true
			if pytext.Suffix(name) != ".cu" {
				continue
			}
			stem := strings.TrimSuffix(path.Base(name), ".cu")
			if other, ok := c.Native[stem]; ok && other != name {
				c.Other = append(c.Other, problem.Errorf(Code, "%s and %s would both build the module %s", other, name, stem).
					In(row.Place("cuda_sources", strconv.Itoa(i))).WithFix("rename one of them"))
			}
			c.Native[stem] = name
		}
	}
	c.CUDA = slices.Sorted(maps.Keys(declared))
	faults := make([]problem.List, len(c.CUDA))
	_ = parallel.For(context.Background(), len(c.CUDA), 8, func(lo, hi int) { // only a context can make it fail
		for i := lo; i < hi; i++ {
			faults[i] = checkIncludes(t, c.CUDA[i], declared)
		}
	})
	c.Other = append(c.Other, slices.Concat(faults...)...)
}

// checkIncludes checks a CUDA file's #include lines. It reads line by line, as the
// validator does, so an include inside a comment counts.
func checkIncludes(t *manifest.Tree, file string, declared map[string]bool) problem.List {
	var list problem.List
	data, _ := t.File(file)
	maxFindings := MaxFindings(t)
	// Only a line with a '#' or a '%' can be a directive, so the rest are passed over in bulk.
	hash, percent := -1, -1
	for number, at := 1, 0; len(list) < maxFindings; {
		if hash < at {
			hash = indexFrom(data, at, '#')
		}
		if percent < at {
			percent = indexFrom(data, at, '%')
		}
		if min(hash, percent) == len(data) {
			break
		}
		skipped := data[at : at+lastLineStart(data[at:min(hash, percent)])]
		number += strings.Count(skipped, "\n")
		line, count, rest := logicalLine(data[at+len(skipped):])
		if message, fix := includeFault(t, file, line, declared); message != "" {
			list = append(list, problem.Errorf(Code, "%s", message).At(file, number).WithFix("%s", fix))
		}
		number, at = number+count, len(data)-len(rest)
	}
	return list
}

// indexFrom returns the index of the first c at or after start, or len(s).
func indexFrom(s string, start int, c byte) int {
	if i := strings.IndexByte(s[start:], c); i >= 0 {
		return start + i
	}
	return len(s)
}

// lastLineStart returns where the last logical line of s starts.
func lastLineStart(s string) int {
	for {
		end := strings.LastIndexByte(s, '\n')
		if s = s[:max(end, 0)]; end < 0 || !strings.HasSuffix(strings.TrimSuffix(s, "\r"), `\`) {
			return end + 1
		}
	}
}

// logicalLine returns the first line joined to its continuations, and how many lines that took.
func logicalLine(data string) (line string, count int, rest string) {
	var joined strings.Builder
	for rest = data; ; {
		var ended bool
		line, rest, ended = strings.Cut(rest, "\n")
		count++
		head, continued := strings.CutSuffix(strings.TrimSuffix(line, "\r"), `\`)
		if continued && ended {
			joined.WriteString(head)
		} else if count == 1 {
			return line, count, rest
		} else {
			return joined.String() + line, count, rest
		}
	}
}

func includeFault(t *manifest.Tree, file, line string, declared map[string]bool) (message, fix string) {
	const blanks, spaces = " \t", " \t\r\v\f"
	const form = `write #include <name> or #include "name", followed at most by a comment; lines inside comments count too`
	line, digraph := strings.CutPrefix(strings.TrimLeft(line, blanks), "%:")
	if !digraph {
		var directive bool
		if line, directive = strings.CutPrefix(line, "#"); !directive {
			return "", ""
		}
	}
	line = strings.TrimLeft(line, blanks)
	operand := strings.TrimLeftFunc(line, func(r rune) bool {
		return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	})
	switch word := line[:len(line)-len(operand)]; {
	case word != "include" && word != "include_next":
		return "", ""
	case digraph || word == "include_next":
		return "the validator refuses #include_next and %:include", form
	}

	operand, system := strings.CutPrefix(strings.Trim(operand, spaces), "<")
	closer, quoted := ">", false
	if !system {
		operand, quoted = strings.CutPrefix(operand, `"`)
		closer = `"`
	}
	name, tail, closed := strings.Cut(operand, closer)
	tail = strings.Trim(tail, spaces)
	comment := tail == "" || strings.HasPrefix(tail, "//") || strings.HasPrefix(tail, "/*") && strings.HasSuffix(tail, "*/")
	switch {
	case !system && !quoted || !closed || !comment:
		return "the validator cannot tell which file this line includes", form
	case name == "" || path.IsAbs(name) || strings.ContainsAny(name, "\\\x00") || !utf8.ValidString(name):
		return "an included name must be a relative UTF-8 path with forward slashes", "give it from this file's folder, or from an include directory of the toolkit"
	case quoted:
		if message, fix, local := localIncludeFault(t, path.Join(path.Dir(file), name), declared); local {
			return message, fix
		}
	}
	if path.Clean(name) != name || name == "." || strings.HasPrefix(name+"/", "../") {
		return strconv.Quote(name) + ` is not in the bundle, and the name of an outside header may not have an empty, "." or ".." component`,
			"add and declare the header, or give its plain name"
	}
	return "", ""
}

// localIncludeFault judges a quoted include by the path that it has in the
// bundle. It reports false if the header is to be taken as an outside one.
func localIncludeFault(t *manifest.Tree, target string, declared map[string]bool) (message, fix string, local bool) {
	const declare = "name the header *.cuh, keep it in the bundle, and list it in cuda_sources"
	padded, suffix := "/"+target+"/", pytext.Suffix(target)
	_, exists := t.Lookup(target)
	switch {
	case strings.HasPrefix(padded, "/../"):
		return "the included file lies outside the bundle", declare, true
	case strings.Contains(padded, "/.git/") || strings.Contains(padded, "/__pycache__/") || suffix == ".pyc" || suffix == ".pyo" || strings.HasPrefix(path.Base(target), "._"):
		return "the included file " + target + " has a name that packages leave out", declare, true
	case !exists:
		return "", "", false
	case suffix == ".cu":
		return "the included file " + target + " is compiled by itself, and may not be included", "move the shared code into a .cuh file, and list that in cuda_sources", true
	case !declared[target]:
		return "the included file " + target + " is not declared", declare, true
	}
	return "", "", true
}
