package problem

import "slices"

// A Stage is a step of the validator's handling of a bundle. The stages compare
// in the order in which the validator takes them.
type Stage int

// The stages.
const (
	StageNone    Stage = iota // the validator does not act on it; only this library reports it
	StageLoad                 // it unpacks the package and reads the manifest
	StageResolve              // it decides which target the bundle claims
	StageScan                 // it applies the source policy
	StageCopy                 // it fingerprints the source and looks for earlier submissions
	StagePublish              // it hands the files to its workers
	StageBuild                // it builds the bundle into the engine
	StageVerify               // it runs the bundle
)

var stageNames = [...]string{"none", "load", "resolve", "scan", "copy", "publish", "build", "verify"}

// String returns the stage's name in lower case, such as "resolve".
func (s Stage) String() string {
	if s < 0 || int(s) >= len(stageNames) {
		return "unknown"
	}
	return stageNames[s]
}

// MarshalText writes the stage's name.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Stage returns the stage at which the validator acts on p. That is the stage
// of its code, unless p is extra or is a warning that the validator ignores.
func (p Problem) Stage() Stage {
	if p.Extra || p.Severity == Warning && !p.ValidatorRefuses {
		return StageNone
	}
	code, _ := Lookup(p.Code)
	return code.Stage
}

// Parity returns the validator's view of l when it has finished a stage. Extra
// problems are left out, and what it has refused by then is an error. What it
// would refuse only later is a plain warning, like any other advice.
func (l List) Parity(through Stage) List {
	out := slices.DeleteFunc(slices.Clone(l), func(p Problem) bool { return p.Extra })
	for i, p := range out {
		if p.ValidatorRefuses && p.Stage() <= through {
			out[i].Severity = Error
		} else {
			out[i].ValidatorRefuses = false
		}
	}
	return out
}
