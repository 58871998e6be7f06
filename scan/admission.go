package scan

import (
	"github.com/cacheon-go/cacheon/internal/closure"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
)

type place struct {
	path         string
	line, column int
}

// placesOf returns the places at which the validator already refuses something, so
// that one defect is not reported under two codes.
func placesOf(findings []Finding) map[place]bool {
	places := map[place]bool{}
	for _, f := range findings {
		if f.Kind == Violation && !f.Extra {
			places[place{f.Path, f.Line, f.Column}] = true
		}
	}
	return places
}

// closureFindings returns what the validator's intake refuses in the import closure,
// except at places that already have a violation.
func closureFindings(c *closure.Closure, known []Finding) (findings []Finding) {
	places := placesOf(known)
	add := func(p problem.Problem) {
		if !places[place{p.Path, p.Line, p.Column}] && !places[place{path: p.Path}] {
			p.ValidatorRefuses = false
			findings = append(findings, violation(p))
		}
	}
	for _, p := range c.Dynamic {
		p.Code = "dynamic-code"
		add(p)
	}
	for _, p := range c.Other {
		add(p)
	}
	return findings
}

// resolveFindings turns the problems of resolution into findings. Whether a bundle
// fits its target is not part of the scan's verdict, so those refusals become
// warnings.
func resolveFindings(b *manifest.Bundle, known []Finding) (findings []Finding) {
	r, err := resolve.Bundle(b, resolve.Options{})
	list, _ := err.(problem.List)
	if err == nil {
		list = r.Problems
	}
	places := placesOf(known)
	for _, p := range list {
		switch {
		case p.Code == "source_invalid", p.Code == "tree_invalid" && places[place{path: p.Path}]:
		case p.Code == "tree_invalid" && !leftOutOfPackage(manifest.Entry{Path: p.Path}):
			findings = append(findings, violation(p))
		case p.Severity == problem.Error:
			p.Message, p.ValidatorRefuses = "intake will refuse the bundle: "+p.Message, true
			findings = append(findings, warning(p))
		case p.ValidatorRefuses && p.Stage() <= problem.StageScan:
			findings = append(findings, violation(p))
		default:
			findings = append(findings, warning(p))
		}
	}
	return findings
}
