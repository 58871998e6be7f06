package resolve

import (
	"strings"

	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// checkRewrites warns of sources that no longer parse once the validator's
// build has moved them into a package of its own.
func checkRewrites(b *manifest.Bundle, rows []manifest.Row, sources *closure.Closure) problem.List {
	var list problem.List
	for _, row := range rows {
		for key, name := range map[string]string{"entry": row.Entry, "prepare": row.Prepare} {
			if pyast.IsKeyword(name) && len(row.AOTExports) == 0 && row.OverridePoint == "" {
				list = append(list, problem.Warnf(buildRefused, "the validator's build imports the %s by name, and %s is a Python keyword", key, name).
					In(row.Place(key)).WithFix("name a function of the source"))
			}
		}
	}
	for _, name := range sources.Python {
		file, err := closure.Parse(b.Tree, name)
		if err != nil {
			continue
		}
		for _, stmt := range file.Imports {
			if word := clauseBefore(file, stmt); word != "" && len(list) < maxListed && splits(b.Tree, name, stmt, sources.Native) {
				list = append(list, problem.Warnf(buildRefused, "the validator's build splits this import in two and repeats the \"%s:\" before it, which does not parse", word).
					In(closure.Place(name, file, stmt)).WithFix("put the import on a line of its own"))
			}
		}
	}
	return list
}

// clauseBefore returns try, else or finally if stmt follows that clause's colon on one line.
func clauseBefore(file *pyast.File, stmt *pyast.Node) string {
	before, ok := strings.CutSuffix(strings.TrimRight(file.Source[:stmt.Pos], " \t"), ":")
	if !ok {
		return ""
	}
	before = strings.TrimRight(before, " \t")
	if word := before[strings.LastIndexAny(before, " \t\f\r\n")+1:]; word == "try" || word == "else" || word == "finally" {
		return word
	}
	return ""
}

// splits reports whether the validator's build rewrites an import as several
// statements. The import is in the file whose path is from.
func splits(t *manifest.Tree, from string, stmt *pyast.Node, native map[string]string) bool {
	several := stmt.Count(pyast.Items) > 1
	if stmt.Is(pyast.ImportFrom) {
		_, isModule := closure.Module(t, from, stmt.Text)
		return several && !isModule && len(closure.Imports(t, from, stmt)) > 0
	}
	for alias := range stmt.Children(pyast.Items) {
		_, local := closure.Module(t, from, alias.Text)
		if several && (local || native[alias.Text] != "") || local && alias.AsName() == "" && strings.Contains(alias.Text, ".") {
			return true
		}
	}
	return false
}
