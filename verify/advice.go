package verify

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
)

// advice says how to declare a domain that some of the validator's shapes fit.
func (m misfit) advice() string {
	if i := slices.IndexFunc(m.reasons, func(r manifest.Mismatch) bool { return r.Got == nil }); i >= 0 {
		return m.absentField(m.reasons[i].Field)
	}
	return "Widen the domain until one of the slot's shapes fits."
}

// absentField says what to do about a limit on a field that the slot's calls lack, which never matches.
func (m misfit) absentField(field string) string {
	if last, ok := m.call.Call["last_dim"].(int); ok && m.call.Shape.Has(field) && m.call.Shape.Int(field) == last {
		return fmt.Sprintf("Write last_dim for %s: this slot's calls carry that size under that name.", field)
	}
	return fmt.Sprintf("Remove the limit on %s: this slot's calls carry only %s.", field, strings.Join(slices.Sorted(maps.Keys(m.call.Call)), ", "))
}

// refusalAdvice says what to do about a probe that the kernel refuses: how to serve an empty
// batch, or how a domain can leave out the probe's width and still admit the validator's
// shapes. It is empty if that width is one of theirs.
func (s *subject) refusalAdvice(probe call) string {
	if probe.Outputs[0].Len() == 0 {
		return "Launch nothing for an empty batch: CUDA refuses a grid with no blocks."
	}
	refused, ok := probe.Call["last_dim"].(int)
	var usual []int
	for _, shape := range s.def.Shapes {
		if c, err := s.def.Case(probe.Config, shape); err == nil && s.misfit(c).fits() {
			n, _ := c.Call["last_dim"].(int)
			usual = append(usual, n)
		}
	}
	if !ok || len(usual) == 0 || slices.Contains(usual, refused) {
		return ""
	}
	slices.Sort(usual)
	list := strings.ReplaceAll(fmt.Sprint(slices.Compact(usual)), " ", ", ")
	return fmt.Sprintf(`If the kernel is not meant for a last_dim of %d, list the sizes that it serves in its metadata, as in "capabilities": {"last_dim": %s}. Stock then serves the rest.`, refused, list)
}
