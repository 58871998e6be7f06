package direct

import (
	"cmp"
	"slices"
)

// formPlans groups sound exports into plans and checks the rules that span exports.
func (a *Artifact) formPlans(exports []*Export) {
	slices.SortStableFunc(exports, func(x, y *Export) int { return cmp.Or(cmp.Compare(x.plan, y.plan), cmp.Compare(x.Step, y.Step)) })
	for _, e := range exports {
		if len(a.Plans) == 0 || a.Plans[len(a.Plans)-1].Name != e.plan {
			a.Plans = append(a.Plans, Plan{Name: e.plan, specializes: e.specializes})
		}
		p := &a.Plans[len(a.Plans)-1]
		p.Steps = append(p.Steps, e)
		a.checkResourceUse(e)
	}
	slices.SortStableFunc(a.Plans, func(x, y Plan) int { return cmp.Compare(len(y.specializes), len(x.specializes)) })
	for i := range a.Plans {
		p := &a.Plans[i]
		if p.checkOrder() {
			a.checkOutputs(p)
			a.checkResourcesExposed(p)
		}
		if i > 0 {
			checkFallback(&a.Plans[i-1], p)
		}
	}
}

// checkOrder checks the order of a plan's roles, and reports whether the plan has a
// run step.
func (p *Plan) checkOrder() bool {
	for i, e := range p.Steps[1:] {
		switch prev := p.Steps[i]; {
		case prev.Step == e.Step:
			e.at.get("step").errorf(codeLifecycle, "%q and %q are both step %d of plan %q; give each its own step", prev.Name, e.Name, e.Step, p.Name)
		case slices.Index(roles, string(prev.Role)) > slices.Index(roles, string(e.Role)):
			e.at.get("step").errorf(codeLifecycle, "the %s step %q follows the %s step %q; the order is init, prepare, reset, run, destroy", e.Role, e.Name, prev.Role, prev.Name)
		}
		if len(e.specializes) != len(p.specializes) || !implies(e.specializes, p.specializes) {
			e.at.get("specializes").errorf(codeSpecialization, "differs from that of %q; all steps of plan %q must agree", p.Steps[0].Name, p.Name)
		}
	}
	if !p.any(Run, func(*Export) bool { return true }) {
		p.Steps[0].at.errorf(codeLifecycle, "plan %q has no run step", p.Name)
		return false
	}
	return true
}

// any reports whether f holds for some step of the role; of any role if that is "".
func (p *Plan) any(role Role, f func(*Export) bool) bool {
	return slices.ContainsFunc(p.Steps, func(e *Export) bool { return (role == "" || e.Role == role) && f(e) })
}

func (e *Export) binds(source int) bool {
	return slices.ContainsFunc(e.bindings, func(b binding) bool { return b.exposes(source) })
}

func (e *Export) passes(source int) bool {
	return slices.ContainsFunc(e.bindings, func(b binding) bool { return b.exposes(source) && b.passed })
}

func (e *Export) fills(source int) bool {
	return slices.ContainsFunc(e.Fills, func(f Fill) bool { return f.Source == source })
}

func (e *Export) exposes(source int) bool { return e.binds(source) || e.fills(source) }

func (a *Artifact) checkOutputs(p *Plan) {
	at := p.Steps[slices.IndexFunc(p.Steps, func(e *Export) bool { return e.Role == Run })].at.get("bindings")
	for i, s := range a.Sources {
		switch {
		case !s.in("output"):
		case !p.any(Run, func(e *Export) bool { return e.exposes(i) }):
			at.errorf(codeLifecycle, "no run step of plan %q can write %s; bind it as a tensor or a device_ptr", p.Name, s.Name)
		case !p.any(Run, func(e *Export) bool { return e.passes(i) }):
			at.warnf(codeOutputUnused, "plan %q passes %s to no kernel, so no kernel can write it", p.Name, s.Name)
		}
	}
}

func (a *Artifact) checkResourcesExposed(p *Plan) {
	for _, r := range a.Resources {
		exposes := func(e *Export) bool { return e.exposes(r.Source) }
		switch {
		case !p.any("", exposes):
			r.at.errorf(codeLifecycle, "no step of plan %q binds or fills %s; every plan must use every resource", p.Name, r.Name)
		case r.Lifetime == LifetimePrepared && !(p.any(Prepare, exposes) && p.any(Run, func(e *Export) bool { return e.binds(r.Source) })):
			r.at.errorf(codeLifecycle, "plan %q must write %s in a prepare step and bind it in a run step", p.Name, r.Name)
		}
	}
}

func (a *Artifact) checkResourceUse(e *Export) {
	var first *Resource
	for _, source := range e.Uses {
		r := a.resourceAt(source)
		if r == nil {
			continue
		}
		workspace := r.Lifetime == LifetimeCall
		switch {
		case e.exposes(source) && (workspace && (e.Role == Init || e.Role == Destroy) || r.Lifetime == LifetimePrepared && e.Role == Reset):
			e.at.errorf(codeLifecycle, "a step of role %s may not bind or fill %s", e.Role, r.Name)
		case workspace && e.Role == Prepare:
			e.at.warnf(codeNeverRuns, "%s exists only during a call, so this prepare step fails when it runs; use a prepared or state resource", r.Name)
		}
		if first = cmp.Or(first, r); e.Role == Destroy && (first.Lifetime != r.Lifetime || first.scope != r.scope) {
			e.at.errorf(codeLifecycle, "%s and %s differ in lifetime or scope, so each needs its own destroy step", first.Name, r.Name)
		}
	}
}
