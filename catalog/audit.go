package catalog

// An Audit holds the figures by which the validator grades a node's rows
// against stock's. A row's tolerance is min(Cap, max(Floor, Factor·q)), where q
// is a quantile of the errors that an honest twin of stock makes.
type Audit struct {
	Floor  float64 `json:"floor"`
	Cap    float64 `json:"cap"`
	Factor float64 `json:"factor"`
	// Quantile is taken over the twin's row errors in one call, and again over
	// the last History such values; q is the larger of the two.
	Quantile float64 `json:"quantile"`
	History  int     `json:"history"`
	// A window closes at WindowRows rows or more, and passes if Share of them are within tolerance.
	WindowRows int     `json:"window_rows"`
	Share      float64 `json:"share"`
	// MinWindows is how many windows each address needs for a decision.
	MinWindows int `json:"min_windows"`
}

// Audit returns the figures in force in an arena, which may be nil. They are
// zero for a rule set of slots, which has no audit.
func (c *Catalog) Audit(arena *Arena) Audit {
	if c.spec.Audit == nil {
		return Audit{}
	}
	audit := *c.spec.Audit
	if arena != nil && arena.AuditFloor != "" {
		audit.Floor = arena.AuditFloor.Float()
	}
	return audit
}
