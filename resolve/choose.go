package resolve

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
)

// A Change describes an optimisation before it is written.
type Change struct {
	// Slots are the narrowest slots or addresses that own the values that the change computes
	// differently. Work fused across two slots belongs to a slot that owns all
	// of it, where there is one.
	Slots []string `json:"slots"`
	// Outside describes each part of the change that no slot owns, such as
	// "scheduler batching".
	Outside []string `json:"outside,omitempty"`
	// Features are those that the implementation needs. An input and its rebuild
	// step imply each other. "torch", "triton", "cute" and "cuda" stand for what those languages need.
	Features []catalog.Feature `json:"features,omitempty"`
}

// A Choice is the one target that fits a change, or the reasons why none does.
type Choice struct {
	// Rules and Notice are as in a [Resolution].
	Rules       string `json:"rules"`
	Notice      string `json:"notice,omitempty"`
	Submittable bool   `json:"submittable"`
	// Target, Mode, Members and Features are set if the change is submittable.
	Target   string            `json:"target,omitempty"`
	Mode     catalog.Mode      `json:"mode,omitempty"`
	Members  []string          `json:"members,omitempty"`
	Features []catalog.Feature `json:"features,omitempty"`
	// Problems are the reasons if it is not, and otherwise warnings.
	Problems problem.List `json:"problems"`
}

// ChooseOptions says where a change would compete. A nil Catalog means the rule
// set that the change's names choose, and a nil Arena that set's default.
type ChooseOptions struct {
	Catalog *catalog.Catalog
	Arena   *catalog.Arena
}

// Choose follows the competition guide's decision procedure. The answer is one
// singleton target, one atomic target with all its members, or that the change
// is not submittable; never the closest slot.
func Choose(change Change, opts ChooseOptions) Choice {
	cat, arena := orChosen(opts.Catalog, "", change.Slots), opts.Arena
	if arena == nil {
		arena, _ = cat.Arena("")
	}
	var list problem.List
	for _, part := range change.Outside {
		list = append(list, problem.Errorf("outside_slots", "no slot owns this part of the change: %s", part).
			WithFix(`drop that part, or find a slot whose whole contract matches the change; "cacheon slots --json" says what each computes`))
	}
	if len(change.Slots) == 0 && len(list) > 0 {
		return Choice{Rules: cat.Name(), Problems: list}
	}
	features := withBuildSteps(cat, change.Features)
	r, err := Claim{Slots: change.Slots, Features: features}.Resolve(Options{Catalog: cat})
	faults, _ := errors.AsType[problem.List](err)
	for _, p := range faults {
		if p.Code == "target_unregistered" || p.Code == "feature_not_allowed" {
			p.Fix += widerTargets(cat, change.Slots, features)
		}
		list = append(list, p)
	}
	if target, ok := cat.TargetOf(change.Slots...); ok && arena.Refuses(target) != "" {
		list = append(list, problem.Errorf("target_closed", "the arena %s cannot measure %s: %s", arena.Name, target.ID, arena.Refuses(target)).
			WithFix("do not pay for a submission to it until the arena opens it"))
	}
	if len(list) > 0 {
		return Choice{Rules: cat.Name(), Problems: list}
	}
	if cat.UsesAddresses() {
		target, _ := cat.Target(r.Target)
		list = awaited(arena, target)
		for _, address := range r.Members {
			list = append(list, addressInArena(arena, catalog.Address(address))...)
		}
	}
	return Choice{Rules: r.Rules, Notice: r.Notice, Submittable: true, Target: r.Target, Mode: r.Mode, Members: r.Members, Features: r.Features, Problems: list}
}

// languages gives the feature that a kernel in each language needs.
var languages = map[string]catalog.Feature{
	"torch": catalog.FeatureEntry, "triton": catalog.FeatureEntry, "cute": catalog.FeatureEntry, "cuda": catalog.FeatureCUDASources,
}

func withBuildSteps(cat *catalog.Catalog, features []catalog.Feature) []catalog.Feature {
	features = slices.Clone(features)
	for i, f := range features {
		features[i] = cmp.Or(languages[strings.ToLower(string(f))], f)
	}
	for _, pair := range buildSteps {
		switch step, _ := buildStep(cat, pair.step); {
		case indexInput(features, pair.input) >= 0:
			if step.Required {
				features = append(features, pair.step)
			}
		case !slices.Contains(features, pair.step):
		case pair.input == patchPrefix:
			features = append(features, catalog.FeatureFlashInferPatch)
		default:
			features = append(features, pair.input)
		}
	}
	return features
}

// widerTargets names, a line each, the targets that allow the features and
// might own a change that its slots alone do not.
func widerTargets(cat *catalog.Catalog, slots []string, features []catalog.Feature) string {
	hints := ""
	for _, t := range cat.Targets() {
		if slices.ContainsFunc(features, func(f catalog.Feature) bool { return !t.Allows(f) }) || len(slots) == 0 {
			continue
		}
		if t.Mode == catalog.ModeAtomic && !slices.ContainsFunc(slots, func(s string) bool { return !slices.Contains(t.Members, s) }) {
			hints += "\n" + t.ID + " fits if the change truly couples, and you implement, all of " + join(t.Members)
		} else if slot, ok := cat.Slot(t.ID); ok && slices.ContainsFunc(slots, func(s string) bool { return slices.Contains(t.CompatibleWith, s) }) {
			hints += "\n" + t.ID + " fits if it owns the whole change: " + slot.Summary
		}
	}
	return hints
}
