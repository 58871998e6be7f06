package native_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/verify/native"
)

func TestMain(m *testing.M) {
	native.ServeIfChild(hosts()...)
	os.Exit(m.Run())
}

var oneThread = cuda.Linear(1, 1)

// silu computes the output's elements, and that many more.
func silu(c *native.Call, more int) error {
	x, out := c.Tensor("x"), c.Tensor("out")
	n := out.Len() + more
	if n <= 0 {
		return nil
	}
	return c.Launch("silu", cuda.Linear(n, 256), x.Buffer, out.Buffer, n, int32(out.Width()), int32(out.DType.Size()))
}

// siluThen is a correct silu followed by something else.
func siluThen(name string, then func(c *native.Call, x, out *cuda.Buffer) error) native.Host {
	return native.Host{Name: name, Entry: func(c *native.Call) error {
		if err := silu(c, 0); err != nil {
			return err
		}
		return then(c, c.Tensor("x").Buffer, c.Tensor("out").Buffer)
	}}
}

func hosts() []native.Host {
	type buffer = *cuda.Buffer
	aligned := siluThen("needs alignment", func(_ *native.Call, x, out buffer) error {
		if (x.Ptr()|out.Ptr())%256 != 0 {
			return errors.New("misaligned")
		}
		return nil
	})
	aligned.Alignment = 256
	var first *cuda.Stream
	return []native.Host{
		{Name: "silu", Entry: func(c *native.Call) error { return silu(c, 0) }},
		{Name: "one too many", Entry: func(c *native.Call) error { return silu(c, 1) }},
		{Name: "one too few", Entry: func(c *native.Call) error { return silu(c, -1) }},
		{Name: "keeps its first stream", Entry: func(c *native.Call) error {
			if first == nil {
				first = c.Stream
			}
			c.Stream = first
			return silu(c, 0)
		}},
		{Name: "asks for y", Entry: func(c *native.Call) error { return c.Launch("poke", oneThread, c.Tensor("y").Buffer, 0) }},
		aligned,
		siluThen("writes past", func(c *native.Call, _, out buffer) error { return c.Launch("poke", oneThread, out, out.Len()) }),
		siluThen("reads past", func(c *native.Call, x, _ buffer) error { return c.Launch("peek", oneThread, x, x.Len(), cuda.Ptr(0)) }),
		siluThen("reads before", func(c *native.Call, x, _ buffer) error { return c.Launch("peek", oneThread, x, -1, cuda.Ptr(0)) }),
		siluThen("mutates", func(c *native.Call, x, _ buffer) error { return c.Launch("poke", oneThread, x, 1) }),
		siluThen("faults", func(c *native.Call, _, _ buffer) error { return c.Launch("poke", oneThread, cuda.Ptr(8), 0) }),
		siluThen("spins", func(c *native.Call, _, _ buffer) error { return c.Launch("spin", oneThread, 4*time.Second) }),
		siluThen("dawdles", func(c *native.Call, _, _ buffer) error { return c.Launch("spin", oneThread, 2*time.Millisecond) }),
		siluThen("syncs", func(c *native.Call, _, _ buffer) error { return c.GPU.Synchronize() }),
		siluThen("misnames", func(c *native.Call, _, _ buffer) error { return c.Launch("sliu", oneThread) }),
		siluThen("passes an int", func(c *native.Call, x, _ buffer) error { return c.Launch("poke", oneThread, x, int32(0)) }),
		siluThen("panics", func(*native.Call, buffer, buffer) error { panic("oh no") }),
		siluThen("exits", func(*native.Call, buffer, buffer) error { os.Exit(7); return nil }),
		{Name: "experts", Prepare: prepareExperts, Entry: experts},
	}
}

type expertWeights struct {
	w13, w2 native.Tensor
	scratch *cuda.Buffer
}

func prepareExperts(c *native.Call) (any, error) {
	scratch, err := c.GPU.Alloc(16 << 20)
	return expertWeights{c.Tensor("w13"), c.Tensor("w2"), scratch}, err
}

func experts(c *native.Call) error {
	w, x, ids := c.Prepared.(expertWeights), c.Tensor("x"), c.Tensor("topk_ids")
	hidden, inter, k, width := int32(x.Width()), int32(w.w2.Width()), int32(ids.Width()), int32(x.DType.Size())
	if x.Len() == 0 {
		return nil
	}
	return errors.Join(
		c.Launch("experts_up", cuda.Linear(ids.Len()*128, 128), x.Buffer, ids.Buffer, w.w13.Buffer, w.scratch, hidden, inter, k, width),
		c.Launch("experts_down", cuda.Linear(x.Rows()*128, 128), w.scratch, ids.Buffer, c.Tensor("topk_weights").Buffer, w.w2.Buffer, c.Tensor("out").Buffer, hidden, inter, k, width))
}
