package reference

import (
	"maps"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
)

func TestRecipesGiveTheResultOfTheirWeights(t *testing.T) {
	d := definition(t, "moe.fused_experts_reduce", catalog.DefaultModel)
	shape := d.Extra(Config{})[0].Shape.and("num_tokens", 2, "num_experts", 35, "hidden", 1040, "inter", 256)
	for _, shape := range []Shape{shape, shape.and("alphas", true, "interleaved", true)} {
		c := must(d.Case(Config{Ranks: 2}, shape))
		ranks := c.Draw(7)
		want, recipes := must(c.Expect(t.Context(), ranks)), 0
		drawn := maps.Clone(ranks[1])
		for r, values := range ranks {
			for _, in := range c.Inputs {
				if recipe := in.Recipe(7, r); recipe != nil {
					values[in.Name], recipes = recipe, recipes+1
				}
			}
		}
		if got := must(c.Expect(t.Context(), ranks)); recipes != 8 || !got[0].Value.Equal(want[0].Value) {
			t.Errorf("%v: %d recipes give another result", shape, recipes)
		}
		ranks[1]["w2_weight"] = drawn["w2_weight"]
		if _, err := c.Expect(t.Context(), ranks); err == nil {
			t.Error("took drawn codes with the recipe of their scales")
		}
	}
}
