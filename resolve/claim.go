package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/problem"
)

// A Claim is a request for a target with what was observed of the bundle
// behind it. It lets a caller that inspects bundles itself ask the catalog.
type Claim struct {
	// Target and Mode are as in [competition]. With no Target it is inferred
	// from the slots; with no Mode any is accepted.
	Target string       `json:"target,omitempty"`
	Mode   catalog.Mode `json:"mode,omitempty"`
	// Slots are those implemented, in any order and with any repeats.
	Slots []string `json:"slots"`
	// Features are all those used, rebuild steps included. [catalog.FeatureEntry] is implied.
	Features []catalog.Feature `json:"features"`
}

// Resolve checks the claim against the options' catalog. The error is a
// [problem.List], whose problems have no places.
func (c Claim) Resolve(opts Options) (*Resolution, error) {
	r, list := c.check(orChosen(opts.Catalog, c.Target, c.Slots), func(p problem.Problem, _ subject) problem.Problem { return p })
	if len(list) > 0 {
		return nil, list
	}
	return r, nil
}

// A subject is the part of a claim that a problem is about; one field is set.
type subject struct {
	key     string // of [competition]
	slot    string
	feature catalog.Feature
}

const (
	patchPrefix   = "dep_patch:"
	unknownPrefix = "op_extra:"
	staleCatalog  = "if the competition has added it, this catalog may be out of date: update this program, or pass the current catalog with --catalog"
)

// buildSteps pairs each input that needs building with the step that builds it.
var buildSteps = [...]struct{ input, step catalog.Feature }{
	{patchPrefix, catalog.FeatureApplyDepPatch},
	{catalog.FeatureCUDASources, catalog.FeatureBuildCUDAExt},
	{catalog.FeatureCuteCubin, catalog.FeatureBuildCuteCubin},
}

func buildStep(cat *catalog.Catalog, feature catalog.Feature) (catalog.BuildStep, bool) {
	for _, step := range cat.Format().BuildSteps {
		if step.Feature == feature {
			return step, true
		}
	}
	return catalog.BuildStep{}, false
}

func indexInput(features []catalog.Feature, input catalog.Feature) int {
	return slices.IndexFunc(features, func(f catalog.Feature) bool {
		return f == input || input == patchPrefix && strings.HasPrefix(string(f), patchPrefix)
	})
}

// check returns the claim's faults, and its resolution if a target was found.
func (c Claim) check(cat *catalog.Catalog, place func(problem.Problem, subject) problem.Problem) (*Resolution, problem.List) {
	var list problem.List
	fail := func(about subject, p problem.Problem) { list = append(list, place(p, about)) }
	c.Slots, c.Features = ordered.Set(c.Slots), ordered.Set(append(slices.Clip(c.Features), catalog.FeatureEntry))

	target, found := c.findTarget(cat, fail)
	members := target.Members
	if found && cat.UsesAddresses() {
		members = c.Slots
		c.checkAddresses(cat, target, fail)
	} else if found {
		c.checkMembers(target, fail)
	}
	for _, f := range c.Features {
		switch key, unknown := strings.CutPrefix(string(f), unknownPrefix); {
		case f == catalog.FeatureSetup:
			fail(subject{feature: f}, problem.Errorf("setup_forbidden", "no target allows a setup hook").
				WithFix("remove it; work that is needed once belongs in prepare, or in the first call"))
		case unknown:
			fail(subject{feature: f}, problem.Errorf("feature_not_allowed", "the row has the unknown key %.60q, and no target allows one", key).WithFix("%s", unknownKeyFix(key)))
		case found && !target.Allows(f):
			fail(subject{feature: f}, problem.Errorf("feature_not_allowed", "%s does not allow the feature %s", target.ID, f).
				WithFix("do without it; the target allows %s", join(target.Features)))
		}
	}
	for _, pair := range buildSteps {
		step, known := buildStep(cat, pair.step)
		if !known {
			continue
		}
		script := strings.TrimPrefix(string(pair.step), "rebuild:") + ".py"
		switch i, hasStep := indexInput(c.Features, pair.input), slices.Contains(c.Features, pair.step); {
		case i >= 0 && !hasStep && step.Required:
			fail(subject{feature: c.Features[i]}, problem.Errorf("feature_incomplete", "%s needs the step %s", c.Features[i], pair.step).
				WithFix(`add {"type": "repo_python", "path": %q} to the list "steps" in rebuild.json`, script))
		case i < 0 && hasStep:
			fail(subject{feature: pair.step}, problem.Errorf("feature_incomplete", "the step %s has no %s to work on", script, strings.TrimSuffix(string(pair.input), ":")).
				WithFix("declare its input in the manifest, or remove the step"))
		}
	}
	if !found {
		return nil, list
	}
	return &Resolution{
		Rules: cat.Name(), Notice: cat.Notice(target.ID),
		Target: target.ID, Mode: target.Mode, Members: members, Features: c.Features, Inferred: c.Target == "",
	}, list
}

func (c Claim) findTarget(cat *catalog.Catalog, fail func(subject, problem.Problem)) (catalog.Target, bool) {
	const code = "target_unregistered"
	if c.Mode == "system" {
		fail(subject{key: "mode"}, problem.Errorf(code, `the mode "system" is no longer a way to compete`).
			WithFix(`ask for a registered target with its own mode; "cacheon targets" lists them`))
		return catalog.Target{}, false
	}
	if c.Target != "" {
		target, ok := cat.Target(c.Target)
		if p, elsewhere := inOtherRules(cat, c.Target); !ok && elsewhere {
			fail(subject{key: "target"}, p)
		} else if !ok {
			fail(subject{key: "target"}, problem.Errorf(code, "the target %.100q is not in the catalog, which may be out of date", c.Target).WithFix("%s", unknownIDFix(cat, c.Target)))
		} else if c.Mode != "" && c.Mode != target.Mode {
			fail(subject{key: "mode"}, problem.Errorf("mode_mismatch", "%s has the mode %q, not %q", target.ID, target.Mode, c.Mode).WithFix("write mode = %q", target.Mode))
		}
		return target, ok
	}
	target, ok := cat.TargetOf(c.Slots...)
	if cat.UsesAddresses() {
		if !ok {
			c.explainNoTarget(cat, fail)
		}
		return target, ok
	}
	known := true
	for _, slot := range c.Slots {
		if _, ok := cat.Slot(slot); !ok {
			known = false
			p, elsewhere := inOtherRules(cat, slot)
			if !elsewhere {
				p = problem.Errorf(code, "the slot %.100q is not in the catalog, which may be out of date", slot).WithFix("%s", unknownIDFix(cat, slot))
			}
			fail(subject{slot: slot}, p)
		}
	}
	switch {
	case len(c.Slots) == 0:
		fail(subject{}, problem.Errorf(code, "no slot is named, and every target is made of slots").WithFix(`"cacheon slots" lists them`))
	case !ok && known:
		fail(subject{slot: c.Slots[len(c.Slots)-1]}, problem.Errorf(code, "no target has exactly the slots %s", join(c.Slots)).
			WithFix("submit one bundle for each slot; several slots are one target only where the catalog registers them together"))
	}
	return target, ok
}

func (c Claim) checkMembers(target catalog.Target, fail func(subject, problem.Problem)) {
	var missing []string
	for _, member := range target.Members {
		if !slices.Contains(c.Slots, member) {
			missing = append(missing, member)
		}
	}
	for _, slot := range c.Slots {
		if !slices.Contains(target.Members, slot) {
			fail(subject{slot: slot}, problem.Errorf("members_mismatch", "the slot %.100q is not a member of the target %s", slot, target.ID).
				WithFix("write rows only for %s, or ask for another target", join(target.Members)))
		}
	}
	if len(missing) > 0 {
		fail(subject{key: "target"}, problem.Errorf("members_mismatch", "the target %s needs a row for %s", target.ID, join(missing)).
			WithFix("implement every member, or ask for the target of the slots that you do implement"))
	}
}

// inOtherRules explains a target, slot or address that only another built-in rule set has.
func inOtherRules(cat *catalog.Catalog, name string) (problem.Problem, bool) {
	other := catalog.For(name, []string{name}, nil)
	_, isTarget := other.Target(name)
	if !isTarget && other.KindOf(catalog.Address(name)) == "" || other.UsesAddresses() == cat.UsesAddresses() {
		return problem.Problem{}, false
	}
	p := problem.Errorf("target_unregistered", "%.130q belongs to the rules %s, and the rules %s do not have it", name, other.Name(), cat.Name())
	if other.Retired() {
		return p.WithFix("the competition has retired it; replace the module that computes it, by an address such as model.layers.*.mlp"), true
	}
	return p.WithFix("judge the bundle with --rules %s", other.Name()), true
}

func unknownIDFix(cat *catalog.Catalog, id string) string {
	var ids []string
	for _, t := range cat.Targets() {
		ids = append(ids, t.ID)
	}
	// A name without its family, such as "silu_and_mul", or a part of one.
	if whole := slices.DeleteFunc(slices.Clone(ids), func(name string) bool { return len(id) < 3 || !strings.Contains(name, id) }); len(whole) > 0 && !slices.Contains(whole, id) {
		return "write the full name: " + strings.Join(whole, " or ")
	}
	if near := spell.Nearest(id, ids); near != "" && near != id {
		return fmt.Sprintf("write %q; or, %s", near, staleCatalog)
	}
	return `"cacheon targets" lists the targets and their slots; ` + staleCatalog
}

func unknownKeyFix(key string) string {
	rowKeys := []string{"variant", "prepare", "dtypes", "architectures", "metadata", "base_kernel", "override_point", "cuda_sources", "aot_exports", "artifact_resources"}
	if slices.Contains(rowKeys, key) {
		return "remove it; these rules have retired the key"
	}
	if near := spell.Nearest(key, rowKeys); near != "" {
		return "write " + near + "; keys are case-sensitive"
	}
	return "remove it, or move it to the metadata file; a key after [[ops]] belongs to that row"
}

func join[T ~string](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = string(v)
	}
	return strings.Join(texts, ", ")
}
