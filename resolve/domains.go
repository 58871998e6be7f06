package resolve

import (
	"slices"
	"strings"
	"sync"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
)

// checkDomains refuses rows that serve no call, and rows of one slot that
// share one. Each row is reported against the first that it overlaps.
func checkDomains(rows []manifest.Row) problem.List {
	var list problem.List
	earlier := map[string][]int{}
	// Most bundles have one row for each slot, and never need the index.
	near := sync.OnceValue(func() func(later, earlier int) bool { return mayMeet(rows) })
	for i := range rows {
		row := &rows[i]
		if len(list) >= maxListed {
			break
		}
		if row.Domain.Empty() {
			list = append(list, explainEmpty(row)...)
			continue
		}
		for _, j := range earlier[row.Slot] {
			if other := &rows[j]; near()(i, j) && !row.Domain.Disjoint(other.Domain) {
				call, _ := row.Domain.Intersect(other.Domain).Example()
				list = append(list, problem.Errorf("variant_overlap", "the variants %.200q (line %d) and %.200q of %.200s both match the call %.1000s", other.Variant, other.Place().Line, row.Variant, row.Slot, call).
					In(row.Place()).
					WithFix("limit both on one field, to values that do not meet; ranges include both ends, and no variant is a fallback"))
				break
			}
		}
		earlier[row.Slot] = append(earlier[row.Slot], i)
	}
	return list
}

func explainEmpty(row *manifest.Row) problem.List {
	var list problem.List
	var done []string
	constraints := row.Domain.Constraints()
	for _, c := range constraints {
		if !row.Domain.Set(c.Field).Empty() || slices.Contains(done, c.Field) {
			continue
		}
		done = append(done, c.Field)
		var demands []string
		fix := "make these agree on at least one value"
		at := row.Place(c.Key)
		for _, d := range constraints {
			if d.Field != c.Field {
				continue
			}
			demand := d.Key + ": " + d.String()
			switch {
			case d.Key == "capabilities":
				at = row.MetadataPlace(d.Key, d.Field)
			case d.Key == "graph_safe":
				fix = `add "graph_safe": true at the top level of the metadata, if the kernel can be captured`
			case d.Implied:
				demand = "with no top-level quant: dense"
				fix = `list the same formats in a top-level "quant" key of the metadata too, as in "quant": ["nvfp4"]`
			case row.MetadataPath != "" && (d.Key == "dtypes" || d.Key == "architectures") && len(d.Predicate.Texts) == 0:
				demand = "the " + d.Key + " of the manifest and of " + row.MetadataPath + " have nothing in common"
			}
			demands = append(demands, demand)
		}
		list = append(list, problem.Errorf("domain_empty", "the variant %q of %s serves no call, since no %s fits (%.400s)", row.Variant, row.Slot, c.Field, strings.Join(demands, "; ")).
			In(at).WithFix("%s", fix))
	}
	return list
}
