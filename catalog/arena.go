package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/internal/text/jsonfile"
	"github.com/cacheon-go/cacheon/problem"
)

// An Arena is a deployment in which submissions are measured. Its JSON is the
// short form that [ParseArena] reads. A text that is empty is not known.
type Arena struct {
	Name  string `json:"name"`
	Model string `json:"model"`
	// HubID names the model on Hugging Face, and ModelArchitecture is the class in its config.json.
	HubID             string `json:"hub_id,omitempty"`
	ModelArchitecture string `json:"model_architecture,omitempty"`
	// Quant is the format of the weights, such as "nvfp4", if they are quantised.
	Quant string `json:"quant,omitempty"`
	// Architecture is that of the GPU, such as "sm103".
	Architecture string `json:"architecture"`
	GPU          string `json:"gpu,omitempty"`
	DType        DType  `json:"dtype"`
	// WorldSize is the tensor-parallel size; that of decoding, where prefill has its own engines.
	WorldSize int `json:"world_size"`
	// SGLang is the engine's version.
	SGLang string `json:"sglang,omitempty"`
	// AuditFloor replaces the floor of the rule set's [Audit].
	AuditFloor Decimal `json:"audit_floor,omitempty"`

	// Closed maps each target that the arena cannot measure to the reason.
	Closed map[string]string `json:"closed"`
	// Only, if set, closes every target that it does not list.
	Only []string `json:"only,omitempty"`
	// Crowned lists the targets that have a winner, for [Target.Awaits]. Nil
	// means that this is not known, and an empty list that there is none.
	Crowned []string `json:"crowned,omitzero"`

	// Runs lists addresses that are known to run. NeverRuns maps those known not
	// to run to the reason, and Risky those where an honest bundle may fail.
	Runs      []Address          `json:"runs,omitempty"`
	NeverRuns map[Address]string `json:"never_runs,omitempty"`
	Risky     map[Address]string `json:"risky,omitempty"`

	// For an arena read from the validator's manifest: that manifest's digest,
	// and the digest of the fields as they were read.
	manifestDigest, fieldsDigest string
}

// DefaultArena returns the arena of [Default]: MiniMax-M3 as of 2026-08-20.
func DefaultArena() *Arena {
	a, _ := Default().Arena("")
	return a
}

// Arenas returns the set's arenas. The first is that of a bundle that names none.
func (c *Catalog) Arenas() []Arena { return cloneAll(c.spec.Arenas, Arena.clone) }

// Arena returns the arena with the name, or the default one for "". For a name
// that c does not know it reports false, and returns the default under that name.
func (c *Catalog) Arena(name string) (*Arena, bool) {
	if len(c.spec.Arenas) == 0 {
		return &Arena{Name: name}, false
	}
	i := slices.IndexFunc(c.spec.Arenas, func(a Arena) bool { return name == "" || a.Name == name })
	a := c.spec.Arenas[max(i, 0)].clone()
	a.Name = cmp.Or(name, a.Name)
	return &a, i >= 0
}

// Clone returns a copy of a that shares nothing with it.
func (a *Arena) Clone() *Arena { return new(a.clone()) }

func (a Arena) clone() Arena {
	a.Closed, a.NeverRuns, a.Risky = maps.Clone(a.Closed), maps.Clone(a.NeverRuns), maps.Clone(a.Risky)
	a.Only, a.Crowned, a.Runs = slices.Clone(a.Only), slices.Clone(a.Crowned), slices.Clone(a.Runs)
	return a
}

// Available reports whether the arena has left the target open.
func (a *Arena) Available(target string) bool {
	_, closed := a.Closed[target]
	return !closed && (len(a.Only) == 0 || slices.Contains(a.Only, target))
}

// Refuses says why the arena would not measure the target, because it is closed
// or awaits another's winner. It is empty if no such reason is known.
func (a *Arena) Refuses(t Target) string {
	switch reason, closed := a.Closed[t.ID]; {
	case closed:
		return cmp.Or(reason, closedWithoutReason)
	case !a.Available(t.ID):
		return "the arena takes only " + strings.Join(a.Only, " and ")
	case len(t.Awaits) > 0 && a.Crowned != nil && !slices.ContainsFunc(t.Awaits, func(id string) bool { return slices.Contains(a.Crowned, id) }):
		return "it is parked until the arena has crowned a bundle for " + strings.Join(t.Awaits, " or ")
	}
	return ""
}

// Profile returns Model if [ProfileOf] knows it, and otherwise "": slots are
// verified without a profile for any other model.
func (a *Arena) Profile() string {
	if slices.Contains(profileKeys(), a.Model) {
		return a.Model
	}
	return ""
}

// Equal reports whether a and b are the same in every field.
func (a Arena) Equal(b Arena) bool { return reflect.DeepEqual(a, b) }

// Digest identifies the arena: any change to it makes a new one, except to what
// it has crowned and what is known of its addresses and its model's class. It is
// the validator's own digest for an arena read from the validator's manifest and
// not changed since, and otherwise the digest of the fields.
func (a *Arena) Digest() string {
	fields := *a
	fields.Crowned, fields.Runs, fields.NeverRuns, fields.Risky, fields.ModelArchitecture = nil, nil, nil, nil, ""
	if fields.Closed == nil {
		fields.Closed = map[string]string{}
	}
	digest := canonjson.MustDigest("cacheon-go.arena", fields)
	if digest == a.fieldsDigest {
		return a.manifestDigest
	}
	return digest
}

// String returns "name@digest".
func (a *Arena) String() string { return a.Name + "@" + a.Digest() }

// ParseArena reads an arena from JSON, either the validator's arena manifest or
// the short form:
//
//	{"name": "lab", "architecture": "sm90", "world_size": 2, "closed": {"norm.rmsnorm": "why"}}
//
// A model, architecture, dtype or world size that the file does not state is
// that of [DefaultArena]. The error is a problem.List with the code arena_invalid.
func ParseArena(data []byte) (*Arena, error) {
	var keys map[string]json.RawMessage
	if err := jsonfile.Decode(data, &keys, "arena_invalid"); err != nil {
		return nil, err
	}
	if keys["runtime"] != nil || keys["schema_version"] != nil {
		return parseArenaManifest(data)
	}
	a := DefaultArena()
	a.Name, a.Closed = "", map[string]string{}
	if err := jsonfile.Decode(data, a, "arena_invalid"); err != nil {
		return nil, err
	}
	faults := a.normalise()
	if a.Architecture == "" {
		faults = append(faults, problem.Errorf("arena_invalid", "architecture is empty; want a GPU architecture such as sm90 or sm103"))
	}
	// Any model name is allowed, but a near miss of a profile's key would silently turn the profile off.
	if a.Profile() == "" && slices.ContainsFunc(profileKeys(), func(key string) bool { return strings.HasPrefix(foldName(key), foldName(a.Model)) }) {
		_, err := ProfileOf(a.Model)
		faults = append(faults, problem.Errorf("arena_invalid", "%v", err))
	}
	if faults != nil {
		return nil, faults
	}
	return a, nil
}

// foldName drops the case and the punctuation of a model's name.
func foldName(s string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(s))
}

// normalise respells a's values and returns its faults.
func (a *Arena) normalise() problem.List {
	a.Architecture = strings.NewReplacer("sm_", "sm", "sm-", "sm").Replace(strings.ToLower(strings.TrimSpace(a.Architecture)))
	a.Name = strings.TrimSpace(a.Name)

	var c arenaCheck
	c.require(a.Name != "", "the arena needs a name")
	if a.Architecture != "" {
		c.architecture("architecture", a.Architecture)
	}
	dtype, err := ParseDType(string(cmp.Or(a.DType, BFloat16)))
	c.require(err == nil, "%v", err)
	a.DType = dtype
	c.positive("world_size", a.WorldSize)
	if a.AuditFloor != "" {
		a.AuditFloor, err = a.AuditFloor.canonical()
		c.require(err == nil && 0 < a.AuditFloor.Float() && a.AuditFloor.Float() < 1, "audit_floor must be a number between 0 and 1, such as 0.15")
	}
	if a.Closed == nil {
		a.Closed = map[string]string{}
	}
	for id, reason := range a.Closed {
		a.Closed[id] = cmp.Or(reason, closedWithoutReason)
	}
	for _, id := range slices.Concat(slices.Sorted(maps.Keys(a.Closed)), a.Only, a.Crowned) {
		c.require(isID(id), "%q is not a target ID", id)
	}
	for _, address := range slices.Concat(a.Runs, slices.Sorted(maps.Keys(a.NeverRuns)), slices.Sorted(maps.Keys(a.Risky))) {
		err := address.Check()
		c.require(err == nil, "%v", err)
	}
	return c.faults
}

const closedWithoutReason = "the arena lists it as closed"

// An arenaCheck collects the faults of an arena file.
type arenaCheck struct{ faults problem.List }

func (c *arenaCheck) require(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, problem.Errorf("arena_invalid", format, args...))
	}
}

func (c *arenaCheck) positive(key string, n int) {
	c.require(n >= 1, "%s must be a whole number, at least 1", key)
}

func (c *arenaCheck) architecture(key, s string) {
	number, ok := strings.CutPrefix(s, "sm")
	if n := len(number); n > 0 && 'a' <= number[n-1] && number[n-1] <= 'z' {
		number = number[:n-1]
	}
	ok = ok && 2 <= len(number) && len(number) <= 3 && strings.Trim(number, "0123456789") == ""
	c.require(ok, "%s is %q; want a GPU architecture such as sm90 or sm103", key, s)
}
