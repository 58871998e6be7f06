package intake

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/internal/text/canonjson"
)

// Settings returns, by name, the parts of the rules that hold for all submissions
// alike: parity, retry_limit, age_limit, and a digest each of public (with its
// tables), library and references. A store should keep them and refuse a call that brings others.
//
// The catalog and the arena are not among them. They bear only on the submission
// that they admit, so one store may hold submissions of several.
func (r Rules) Settings() (map[string]string, error) {
	r = r.withDefaults()
	var references []string
	for _, e := range r.Copies.References {
		if e.Fingerprint == nil {
			continue
		}
		references = append(references, fmt.Sprintf("%x %x", e.ID, e.Fingerprint.Identity()))
	}
	public := codeDigests(r.Copies.Public)
	for _, table := range r.Copies.Tables {
		if table != nil {
			public = append(public, table.Digest())
		}
	}
	return map[string]string{
		"parity":      strconv.FormatBool(r.Parity),
		"retry_limit": strconv.Itoa(r.RetryLimit),
		"age_limit":   strconv.FormatInt(r.AgeLimit, 10),
		"public":      digestOfSet(public),
		"library":     digestOfSet(codeDigests(r.Copies.Library)),
		"references":  digestOfSet(references),
	}, nil
}

func codeDigests(all []*copydetect.Code) (digests []string) {
	for _, code := range all {
		if code != nil {
			digests = append(digests, code.Digest())
		}
	}
	return digests
}

func digestOfSet(members []string) string {
	if len(members) == 0 {
		return "none"
	}
	return canonjson.MustDigest("cacheon-go.setting", slices.Compact(slices.Sorted(slices.Values(members))))
}
