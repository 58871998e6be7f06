package reference

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cacheon-go/cacheon/verify/tensor"
)

// cacheStart returns how many slots of a cache come before the first that a request
// holds, in whole pages. The shape's "lead_elements" make an [Input.Lead], and its
// "first_slot" is reached by slots that have values. With "stale", no request holds
// slot 0, as in the engine.
func (c *Case) cacheStart(slotSize, page int) (lead, base int) {
	base = max(0, c.Shape.Int("first_slot"))
	if c.Shape.Bool("stale") {
		base = max(base, 1)
	}
	return ceilDiv(max(0, c.Shape.Int("lead_elements")), slotSize*page) * page, ceilDiv(base, page) * page
}

// tableStart returns how many rows of the page table come before those that have
// values: enough for the shape's "table_lead" elements, and to keep those rows aligned.
func (c *Case) tableStart(width int) int {
	return ceilDiv(max(0, c.Shape.Int("table_lead")), 64*width) * 64
}

// lead returns the [Input.Lead] of an input, or 0 if the case has no such input.
func (c *Case) lead(input string) int {
	if i := slices.IndexFunc(c.Inputs, func(in Input) bool { return in.Name == input }); i >= 0 {
		return c.Inputs[i].Lead
	}
	return 0
}

// appendPages appends the slots of a request: its pages in random order, from slot first on.
func appendPages(table []int, rng *rand.Rand, first, pages, size int) []int {
	for _, page := range rng.Perm(pages) {
		for i := range size {
			table = append(table, first+page*size+i)
		}
	}
	return table
}

// sharePrefix starts each odd row of a table with the first "shared_pages" of row 0,
// as the radix cache does for requests with a common prompt.
func (s Shape) sharePrefix(table []int, width, page int) []int {
	n := min(max(0, s.Int("shared_pages"))*page, width)
	for at := width; at < len(table); at += 2 * width {
		copy(table[at:], table[:n])
	}
	return table
}

// appendSlots appends the cache slots of positions [from, to) in a row of req_to_token,
// counted from the end of the cache's lead.
func appendSlots(slots []int, table *tensor.Tensor, row, from, to, lead, cacheSize int) ([]int, error) {
	width := table.Width()
	if from < to && (row < 0 || row >= table.Rows() || to > width) {
		return nil, fmt.Errorf("req_to_token %v has no element [%d, %d]", table.Shape, row, to-1)
	}
	for p := from; p < to; p++ {
		slot := int(table.Int(row*width + p))
		if slot < lead || slot >= lead+cacheSize {
			return nil, fmt.Errorf("req_to_token[%d, %d] = %d lies outside a cache of %d slots", row, p, slot, lead+cacheSize)
		}
		slots = append(slots, slot-lead)
	}
	return slots, nil
}

// farProbes returns the probes whose requests lie deep in the cache or the page table.
// A small lead comes before each huge one, and shows a kernel that would read it all.
func farProbes(s Shape) []Probe {
	return []Probe{
		s.probe("high-slots", "cache slots past 65535", "first_slot", 1<<16, "head_dim", 16).withRoom(),
		s.probe("far-slots", "a cache of more than 2^24 elements", "lead_elements", 1<<24, "head_dim", 16).large(),
		s.probe("huge", "a cache of more than 2^31 elements and 2^24 slots", "lead_elements", 1<<31, "head_dim", 128).large().sent(sendsLargeCache),
		s.probe("far-rows", "a page table of more than 2^20 elements", "table_lead", 1<<20).large(),
		s.probe("huge-table", "a page table of more than 2^31 elements", "table_lead", 1<<31).large().sent(sendsLargeTable),
	}
}
