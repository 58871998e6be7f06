package lint

import (
	"encoding/json"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/lines"
	"github.com/cacheon-go/cacheon/problem"
)

type object = map[string]any

// WriteSARIF writes the report as a SARIF 2.1.0 log, with each edit as a fix.
// Paths start with folder, which is the bundle's as seen from the repository's root.
func (r *Report) WriteSARIF(w io.Writer, folder string) error {
	tables := lines.Tables{Files: r.Tree}
	var codes []string
	rules, results := []object{}, []object{}
	for _, p := range r.Problems {
		if !slices.Contains(codes, p.Code) {
			codes, rules = append(codes, p.Code), append(rules, sarifRule(p.Code))
		}
		file := object{"uri": uri(fileOf(p, folder))}
		location := object{"artifactLocation": file}
		if p.Line > 0 {
			location["region"] = sarifRegion(inCharacters(tables.Of(p.Path), p))
		}
		result := object{
			"ruleId": p.Code, "ruleIndex": slices.Index(codes, p.Code), "level": p.Severity,
			"message":   object{"text": sarifText.Replace(advice(p))},
			"locations": []object{{"physicalLocation": location}},
		}
		if e := p.Edit; e != (problem.Edit{}) {
			result["fixes"] = []object{{"artifactChanges": []object{{
				"artifactLocation": file,
				"replacements": []object{{
					"deletedRegion":   object{"byteOffset": e.Start, "byteLength": e.End - e.Start},
					"insertedContent": object{"text": e.Text, "binary": []byte(e.Text)},
				}},
			}}}}
		}
		results = append(results, result)
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(object{
		"$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool":       object{"driver": object{"name": "cacheon", "rules": rules}},
			"columnKind": "unicodeCodePoints",
			"results":    results,
			"properties": object{"rules": r.Rules},
		}},
	})
}

// sarifText keeps a bundle's text from being read as a link or a placeholder (SARIF 3.11.5 and 3.11.6).
var sarifText = strings.NewReplacer("](", "] (", "{", "{{", "}", "}}")

func sarifRule(name string) object {
	rule := object{"id": name}
	if code, ok := problem.Lookup(name); ok {
		rule["shortDescription"] = object{"text": sarifText.Replace(code.Meaning)}
	}
	return rule
}

func sarifRegion(p problem.Problem) object {
	region := object{"startLine": p.Line}
	if p.EndLine > 0 {
		region["startColumn"], region["endLine"], region["endColumn"] = p.Column, p.EndLine, p.EndColumn
	}
	return region
}

func uri(file string) string {
	u := url.URL{Path: file}
	if filepath.IsAbs(file) {
		u.Scheme, u.Path = "file", path.Join("/", file)
	}
	return u.String()
}
