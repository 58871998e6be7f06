package reference

import (
	"fmt"
	"slices"
	"strings"
)

// Complete returns the slot's first shape with the given sizes in place of its
// own. A key that none of the slot's shapes has is an error.
func (d *Definition) Complete(given Shape) (shape Shape, err error) {
	var keys []string
	for _, p := range slices.Concat(d.Shapes...) {
		if !slices.Contains(keys, p.Key) {
			keys = append(keys, p.Key)
		}
	}
	if len(d.Shapes) > 0 {
		shape = d.Shapes[0]
	}
	for _, p := range given {
		if keys != nil && !slices.Contains(keys, p.Key) {
			return nil, fmt.Errorf("a shape of %s has no key %q; its keys are %s", d.Slot.ID, p.Key, strings.Join(keys, ", "))
		}
		shape = shape.With(p.Key, p.Value)
	}
	return shape, nil
}
