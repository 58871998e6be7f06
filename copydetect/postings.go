package copydetect

import "slices"

// postings maps keys to entries, in order of arrival. Most keys have one entry,
// which is held in place of a list.
type postings struct {
	// slots holds an entry's number, or the complement of an index in lists.
	slots map[int64]int32
	lists [][]int32
}

// add posts an entry, and keeps only the first limit of the key's entries.
func (p *postings) add(key int64, entry int32, limit int, arrival func(a, b int32) int) {
	slot, ok := p.slots[key]
	if !ok {
		if p.slots == nil {
			p.slots = map[int64]int32{}
		}
		p.slots[key] = entry
		return
	}
	if slot >= 0 {
		p.lists = append(p.lists, append(make([]int32, 0, 2), slot))
		slot = ^int32(len(p.lists) - 1)
		p.slots[key] = slot
	}
	list := p.lists[^slot]
	at := len(list)
	if arrival(list[at-1], entry) >= 0 {
		if at, ok = slices.BinarySearchFunc(list, entry, arrival); ok {
			return
		}
	}
	if at < limit {
		p.lists[^slot] = slices.Insert(list[:min(len(list), limit-1)], at, entry)
	}
}

func (p *postings) get(key int64) []int32 {
	slot, ok := p.slots[key]
	switch {
	case !ok:
		return nil
	case slot >= 0:
		return []int32{slot}
	}
	return p.lists[^slot]
}
