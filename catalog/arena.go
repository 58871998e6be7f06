package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/internal/canonjson"
	"github.com/cacheon-go/cacheon/internal/jsonfile"
	"github.com/cacheon-go/cacheon/problem"
)

// An Arena is a deployment in which submissions are measured. Its JSON is the
// short form that [ParseArena] reads.
type Arena struct {
	Name         string `json:"name"`
	Model        string `json:"model"`
	Architecture string `json:"architecture"`
	DType        DType  `json:"dtype"`
	WorldSize    int    `json:"world_size"`
	// Closed maps each target that the arena cannot measure to the reason.
	Closed map[string]string `json:"closed"`

	// For an arena read from the validator's manifest: that manifest's digest,
	// and the digest of the fields as they were read.
	manifestDigest, fieldsDigest string
}

// DefaultArena returns the MiniMax-M3 arena as of 2026-08-20.
func DefaultArena() *Arena {
	return &Arena{
		Name: "minimax-m3-2026-08-20", Model: DefaultModel, Architecture: "sm103", DType: BFloat16, WorldSize: 4,
		Closed: map[string]string{
			"norm.rmsnorm":              "the served model normalises with GemmaRMSNorm, which this slot does not replace, so its kernel would never run",
			"attention.msa_block_score": "the pinned runtime has no adapter that installs this slot, so its kernel would never run",
		},
	}
}

// Available reports whether the arena measures the target.
func (a *Arena) Available(target string) bool {
	_, closed := a.Closed[target]
	return !closed
}

// Digest identifies the arena: any change to it makes a new one. It is the
// validator's own digest for an arena read from the validator's manifest and
// not changed since, and otherwise the digest of the fields.
func (a *Arena) Digest() string {
	fields := *a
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
	a.Architecture = strings.NewReplacer("sm_", "sm", "sm-", "sm").Replace(strings.ToLower(strings.TrimSpace(a.Architecture)))
	a.Name = strings.TrimSpace(a.Name)

	var c arenaCheck
	c.require(a.Name != "", "the arena needs a name")
	c.architecture("architecture", a.Architecture)
	dtype, err := ParseDType(string(a.DType))
	c.require(err == nil, "%v", err)
	a.DType = dtype
	_, err = ProfileOf(a.Model)
	c.require(err == nil, "%v", err)
	c.positive("world_size", a.WorldSize)
	for _, id := range slices.Sorted(maps.Keys(a.Closed)) {
		c.require(isID(id), "closed: %q is not a target ID", id)
		a.Closed[id] = cmp.Or(a.Closed[id], closedWithoutReason)
	}
	if c.faults != nil {
		return nil, c.faults
	}
	return a, nil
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
