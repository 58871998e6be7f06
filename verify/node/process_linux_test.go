package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/verify"
)

// descendants returns the folders in /proc of the processes below one.
func descendants(dir string) (all []string) {
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			all = append(append(all, "/proc/"+child), descendants("/proc/"+child)...)
		}
	}
	return all
}

// workers returns the descendants that work in a rank's folder, which the pool's server does not.
func workers() []string {
	return slices.DeleteFunc(descendants("/proc/self"), func(dir string) bool {
		folder, _ := os.Readlink(dir + "/cwd")
		return !strings.Contains(folder, "/rank")
	})
}

// listeners returns the hexadecimal addresses at which the workers take TCP connections or UDP packets.
func listeners() (addresses []string) {
	for _, dir := range workers() {
		held := map[string]bool{}
		descriptors, _ := filepath.Glob(dir + "/fd/*")
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			held[target] = true
		}
		for _, protocol := range []string{"tcp", "tcp6", "udp", "udp6"} {
			table, _ := os.ReadFile(dir + "/net/" + protocol)
			for line := range strings.Lines(string(table)) {
				if f := strings.Fields(line); len(f) > 9 && held["socket:["+f[9]+"]"] && (f[3] == "0A" || protocol[0] == 'u') {
					addresses = append(addresses, strings.Split(f[1], ":")[0])
				}
			}
		}
	}
	return addresses
}

// This test is not parallel, so the only processes that come and go are its own.
func TestEngineThatHangsOrDiesLeavesNothingAndListensOnLoopback(t *testing.T) {
	const hang, die = "while True: pass", "y = torch.ones(1 << 20); y.untyped_storage().resize_(0); y.fill_(2)"
	cache := "import torch\ndef run(cache):\n  class C(type(cache)):\n    def match_prefix(self, params):\n      "
	node := "import torch\n\n\ndef run(module, x, *args, **kwargs):\n  "
	for _, c := range []struct {
		address, source string
		want            verify.FaultKind
		ranks           int
	}{
		{"tree_cache", cache + die + "\n  return C\n", verify.FaultDied, 1},
		{"tree_cache", cache + hang + "\n  return C\n", verify.FaultTimeout, 1},
		{"model.layers.*.mlp", node + die + "\n", verify.FaultDied, 1},
		{"model.layers.*.mlp", node + hang + "\n", verify.FaultTimeout, 2},
	} {
		var listening []string
		opts := verify.Options{Model: "dense", WorldSize: c.ranks, Progress: func(string) { listening = append(listening, listeners()...) }}
		if c.want == verify.FaultTimeout {
			opts.Timeout = 5 * time.Second
		}
		r := judge(t, entryAt(t, c.address, c.source), opts)
		if p := r.Failures(); r.Outcome != verify.Fail || p[0].Code != string(c.want) || p[0].Line != 5 {
			t.Errorf("want %s at line 5: %s", c.want, describe(r))
		}
		// Gloo listens even for one rank, so this also shows that the workers were seen.
		loopback := []string{"0100007F", "00000000000000000000000001000000"}
		if len(listening) == 0 || slices.ContainsFunc(listening, func(address string) bool { return !slices.Contains(loopback, address) }) {
			t.Errorf("%s: the engine listens at %v", c.address, listening)
		}
		for deadline := time.Now().Add(30 * time.Second); len(workers()) > 0; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s: after %s these workers are left: %v", c.address, c.want, workers())
			}
		}
	}
}

// This test is not parallel either.
func TestPreparedWorkersServeOneRunAndChangeNoVerdict(t *testing.T) {
	// The first entry fails if its process has served before, or if stock has: an activation picks its kernel at its first call.
	const fresh = "import torch\nassert not hasattr(torch, 'mark')\ntorch.mark = seen = set()\n\n\ndef run(m, x, *_, **__):\n" +
		"  assert m in seen or m.act_fn._forward_method is None\n  seen.add(m)\n  return m.forward(x) * 1.004\n"
	const wrong = "def run(m, x, *_, **__):\n  return m.forward(x) * (2 if len(x) == 6 else 1)\n"
	defer shared().Unprepare()
	for source, want := range map[string]verify.Outcome{fresh: verify.NumericalPass, wrong: verify.Fail} {
		shared().Unprepare()
		b, opts := entryAt(t, "model.layers.1.mlp", source), verify.Options{Model: "dense", Device: verify.CPU, Seed: 3}
		cold := judge(t, b, opts)
		if err := shared().Prepare(t.Context()); err != nil || cold.Outcome != want {
			t.Fatal(err, describe(cold))
		}
		for deadline := time.Now().Add(time.Minute); len(workers()) < 3; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("only these workers wait: %v", workers())
			}
		}
		if warm := judge(t, b, opts); describe(warm) != describe(cold) {
			t.Errorf("prepared workers give %s\nand others %s", describe(warm), describe(cold))
		}
		if left := workers(); len(left) > 0 {
			t.Errorf("these workers were not used, or outlived their run: %v", left)
		}
	}
}
