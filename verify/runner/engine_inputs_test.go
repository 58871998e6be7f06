package runner_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/gputest"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
)

func TestGroupInAWiderWorld(t *testing.T) {
	const own = "    parts = [torch.empty_like(x) for _ in range(%s)]\n    dist.all_gather(parts, x, group=group)\n"
	gather := func(size string) string { return strings.Replace(own, "%s", size, 1) }
	for name, test := range map[string]struct {
		body string
		want verify.Outcome
	}{
		"remembers global ranks": {reduceBody + "    run.first = getattr(run, 'first', dist.get_global_rank(group, 0))\n    dist.broadcast(out, run.first, group)", verify.Pass},
		"broadcasts from rank 0": {reduceBody + "    dist.broadcast(out, 0, group)", verify.Fail},
		"world's size":           {gather("dist.get_world_size()") + "    out.copy_(sum(parts))", verify.Fail},
		"world's rank":           {gather("group.size()") + "    out.copy_(x + parts[dist.get_rank() ^ 1])", verify.Fail},
		"world's barrier":        {reduceBody + "    dist.barrier()", verify.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := verifyBundle(t, inline(t, allReduce, "", "{}", reduceHeader+test.body), verify.Options{Device: verify.CPU, Case: "subgroup"})
			if r.Outcome != test.want {
				t.Errorf("want %s:\n%s", test.want, show(r))
			}
		})
	}
}

// decodeWith returns a decode kernel that reads the rows of a cache with an expression.
func decodeWith(rows string) string {
	return `import torch
def rows(cache, slots):
    return ` + rows + `
def run(q, k, v, table, lengths, pool, ids, out, scale, size):
    for b in range(len(q)):
        at = (ids[0, b][ids[0, b] >= 0][:, None] * size + torch.arange(size, device=q.device)).flatten()
        slots = table[pool[b], at[at < lengths[b]]]
        out[b] = (q[b].float() @ rows(k, slots).float().T * scale).softmax(-1) @ rows(v, slots).float()`
}

func checkHugeCache(t *testing.T, device verify.Device) {
	for rows, want := range map[string]verify.Outcome{
		"cache[slots.long(), 0]":         verify.Pass,
		"cache[slots.float().long(), 0]": verify.Fail,
		"cache.view(-1)[slots[:, None] * cache.shape[2] + torch.arange(cache.shape[2], device=slots.device)]": verify.Fail,
	} {
		r := verifyBundle(t, inline(t, "attention.decode", "", "{}", decodeWith(rows)), verify.Options{Device: device, Case: "huge"})
		if r.Outcome != want {
			t.Errorf("%s: want %s:\n%s", rows, want, show(r))
		}
	}
}

func TestGPUHugeCache(t *testing.T) {
	gputest.Require(t)
	checkHugeCache(t, verify.CUDA)
}

func TestHugeCache(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the cache is sparse only on Linux")
	}
	checkHugeCache(t, verify.CPU)

	// A kernel that copies the whole cache is right, and must not be given gigabytes.
	b := inline(t, "attention.decode", "", "{}", decodeWith("cache.clone()[slots.long(), 0]"))
	slot, _ := b.Rules().Slot("attention.decode")
	def, err := reference.For(slot, "")
	if err != nil {
		t.Fatal(err)
	}
	far := slices.DeleteFunc(def.Extra(reference.Config{}), func(p reference.Probe) bool { return !p.Large })
	def.Shapes, def.Extra = []reference.Shape{far[0].Shape.With("lead_elements", 0)}, func(reference.Config) []reference.Probe { return far }
	r := verifyBundle(t, b, verify.Options{Device: verify.CPU, Search: -1, Definitions: []*reference.Definition{def}})
	i := slices.IndexFunc(r.Rows[0].Probes, func(c verify.Case) bool { return c.Name == "huge" })
	if !r.Outcome.Passed() || !strings.Contains(r.Rows[0].Probes[i].Detail, "reads all of 'k_cache'") {
		t.Errorf("%v\n%s", r.Rows[0].Probes[i], show(r))
	}
}
