package catalog

// A Qualification holds the terms on which a submission goes from intake to a win.
type Qualification struct {
	// Passes is how many PASS results qualify: 1 audited run, or an independent pair.
	Passes int `json:"passes"`
	// Screens says that the validator tries a bundle briefly before it measures it.
	Screens bool `json:"screens,omitempty"`
	// Crowns says that an arena keeps one winner for each target, and assembles
	// every later candidate on those winners.
	Crowns bool `json:"crowns,omitempty"`
	// DisclosureSeconds is how long after its result a bundle's source becomes
	// public; 0 if it never does. BlockSeconds turns that time into blocks.
	DisclosureSeconds int64 `json:"disclosure_seconds,omitempty"`
	BlockSeconds      int64 `json:"block_seconds,omitempty"`
}

// Qualification returns the rule set's terms. The zero Catalog has none.
func (c *Catalog) Qualification() Qualification {
	if c.spec.Qualification == nil {
		return Qualification{}
	}
	return *c.spec.Qualification
}

func (v *validator) checkQualification(q Qualification) {
	const year = 365 * 24 * 3600
	v.require(q.Passes == 1 || q.Passes == 2, "qualification: passes must be 1 or 2")
	v.require(0 <= q.DisclosureSeconds && q.DisclosureSeconds <= year, "qualification: disclosure_seconds must be from 0 to %d", year)
	v.require(q.DisclosureSeconds == 0 || 0 < q.BlockSeconds && q.BlockSeconds <= year, "qualification: disclosure_seconds needs block_seconds, from 1 to %d", year)
}
