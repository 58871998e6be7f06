package resolve

import (
	"math/big"

	"github.com/cacheon-go/cacheon/manifest"
)

// mayMeet returns a test of two rows, by index with the later first, that is false
// only if they share no call. It looks each listed value up once, so that rows
// with long lists need not be compared in pairs.
func mayMeet(rows []manifest.Row) func(later, earlier int) bool {
	// A row's lists come from the manifest and from a metadata file, which rows may share.
	var own, files []manifest.Domain
	fileOf, numbers := make([]int, len(rows)), map[string]int{}
	for i, row := range rows {
		own = append(own, manifest.NewDomain(row.Op, manifest.Metadata{}))
		if _, seen := numbers[row.MetadataPath]; !seen {
			numbers[row.MetadataPath], files = len(files), append(files, manifest.NewDomain(manifest.Op{}, row.Metadata))
		}
		fileOf[i] = numbers[row.MetadataPath]
	}
	ownApart, filesApart := apart(own), apart(files)
	return func(later, earlier int) bool {
		a, b := fileOf[later], fileOf[earlier]
		return ownApart[later].Bit(earlier) == 0 && filesApart[max(a, b)].Bit(min(a, b)) == 0
	}
}

// apart returns, for each domain, a bit for each earlier one that lists only other values of a field that both list.
func apart(domains []manifest.Domain) []big.Int {
	type value struct {
		field, text string
		count       int
	}
	result := make([]big.Int, len(domains))
	listers, holders := map[string]*big.Int{}, map[value]*big.Int{}
	for i, d := range domains {
		for _, c := range d.Constraints() {
			// The rules that hold when nothing is declared depend on the whole row.
			if c.Implied || len(c.Predicate.Counts)+len(c.Predicate.Texts) == 0 {
				continue
			}
			var meeting big.Int
			hold := func(v value) {
				if holders[v] == nil {
					holders[v] = new(big.Int)
				}
				meeting.Or(&meeting, holders[v].SetBit(holders[v], i, 1))
			}
			for _, n := range c.Predicate.Counts {
				hold(value{field: c.Field, count: n})
			}
			for _, text := range c.Predicate.Texts {
				hold(value{field: c.Field, text: text})
			}
			if listers[c.Field] == nil {
				listers[c.Field] = new(big.Int)
			}
			result[i].Or(&result[i], meeting.AndNot(listers[c.Field], &meeting))
			listers[c.Field].SetBit(listers[c.Field], i, 1)
		}
	}
	return result
}
