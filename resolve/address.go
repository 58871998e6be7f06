package resolve

import (
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/problem"
)

// checkAddresses refuses addresses that the target does not hold, and those
// that overlap. Each is reported against the first that it overlaps.
func (c Claim) checkAddresses(cat *catalog.Catalog, target catalog.Target, fail func(subject, problem.Problem)) {
	if len(c.Slots) == 0 {
		fail(subject{}, problem.Errorf("address_invalid", "no address is named").WithFix("%s", rootsFix(cat, target, "")))
	}
	var valid []catalog.Address
	faults := 0
	for _, slot := range c.Slots {
		address := catalog.Address(slot)
		p, refused := addressFault(cat, target, address)
		if !refused {
			if i := slices.IndexFunc(valid, address.Overlaps); i >= 0 {
				p, refused = problem.Errorf("address_overlap", "%s and %s overlap: one could name the same module as the other, or a module inside it", valid[i], address).
					WithFix("keep the wider one alone, and call the narrower code from its entry"), true
			}
			valid = append(valid, address)
		}
		if refused {
			fail(subject{slot: slot}, p)
			if faults++; faults == maxListed {
				return
			}
		}
	}
}

func addressFault(cat *catalog.Catalog, target catalog.Target, address catalog.Address) (problem.Problem, bool) {
	const code = "address_invalid"
	if err := address.Check(); err != nil {
		return problem.Errorf(code, "%v", err).WithFix("join names with single dots, as in model.layers.3.mlp; a star stands for any one name"), true
	}
	first, _, nested := strings.Cut(string(address), ".")
	switch kind := cat.KindOf(address); {
	case !target.Holds(address):
		return problem.Errorf(code, "%s is under no root of the target %s", address, target.ID).WithFix("%s", rootsFix(cat, target, address)), true
	case nested && (kind == catalog.Cache || kind == catalog.QueueOrder):
		return problem.Errorf(code, "%s has nothing below it, so %s names nothing", first, address).WithFix("write slot = %q", first), true
	case kind == catalog.Object && (!nested || strings.Contains(string(address), "*")):
		return problem.Errorf(code, "%s must be the whole path of one object of the scheduler, with no star", address).WithFix("write a row for each class or method"), true
	}
	return problem.Problem{}, false
}

// rootsFix says where an address that the target does not hold might belong.
func rootsFix(cat *catalog.Catalog, target catalog.Target, address catalog.Address) string {
	if other, ok := cat.TargetOf(string(address)); ok {
		return "it belongs to the target " + other.ID + ", and a bundle asks for one target; submit it as a bundle of its own"
	}
	if near := spell.Nearest(string(address), target.Roots); near != "" {
		return "write " + near
	}
	return "name one of these, or something below one: " + join(target.Roots)
}

// explainNoTarget says why no target follows from the claim's addresses.
func (c Claim) explainNoTarget(cat *catalog.Catalog, fail func(subject, problem.Problem)) {
	const code = "target_unregistered"
	const list = `"cacheon slots --rules current" lists the roots`
	if len(c.Slots) == 0 {
		fail(subject{}, problem.Errorf(code, "no address is named").WithFix(list))
		return
	}
	held := true
	for _, slot := range c.Slots {
		if cat.KindOf(catalog.Address(slot)) == "" {
			p, elsewhere := inOtherRules(cat, slot)
			if !elsewhere {
				p = problem.Errorf(code, "%.130q is under no root of any target", slot).WithFix("%s; %s", list, staleCatalog)
			}
			held = false
			fail(subject{slot: slot}, p)
		}
	}
	if held {
		fail(subject{slot: c.Slots[len(c.Slots)-1]}, problem.Errorf(code, "no single target follows from the addresses %.400s", join(c.Slots)).
			WithFix("submit one bundle for each target, and name it in [competition]"))
	}
}
