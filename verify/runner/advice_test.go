package runner_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/casefile"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/reference"
)

func TestAdviceOnHeadSizesCanBeFollowed(t *testing.T) {
	source, _ := edited(t, starter.Torch, "attention.sdpa", "    keys, kv", "    assert dim & (dim - 1) == 0\n    keys, kv").Tree.File("kernels/sdpa.py")
	const head = "bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = \"attention.sdpa\"\nsource = \"k.py\"\nentry = \"attention\"\nmetadata = \"metadata/m.json\"\n"
	with := func(metadata string) *verify.Report {
		b := casefile.Of(head, map[string]string{"k.py": source, "metadata/m.json": "{" + metadata + "}"}).Bundle(t)
		return verifyBundle(t, b, verify.Options{Device: verify.CPU, Search: -1})
	}
	fixes := func(r *verify.Report) (all string) {
		for _, p := range r.Problems {
			all += p.Fix + "\n"
		}
		return all
	}
	advice := regexp.MustCompile(`"capabilities": \{"last_dim": .*\}`).FindString(fixes(with("")))
	if r := with(advice); advice == "" || !r.Outcome.Passed() || !r.ParityOutcome.Passed() {
		t.Errorf("after the advice %q:\n%s", advice, show(r))
	}
	if r := with(`"capabilities": {"head_dim": [64, 128]}`); !strings.Contains(fixes(r), "Write last_dim for head_dim") {
		t.Error(show(r))
	}
}

func TestAdviceOnAnEmptyBatchIsNotAboutWidths(t *testing.T) {
	b := silu(t, "def run(x, out):\n    assert out.numel()\n    good(x, out)")
	r := verifyBundle(t, b, verify.Options{Device: verify.CPU, Case: "no-tokens"})
	if wantOutcome(t, r, verify.Fail, "kernel_raised"); t.Failed() {
		return
	}
	if fix := r.Failures()[0].Fix; !strings.Contains(fix, "empty batch") || strings.Contains(fix, "last_dim") {
		t.Error(fix)
	}
}

func TestGivenShapes(t *testing.T) {
	b := silu(t, "def run(x, out):\n    good(x, out)\n    out.view(-1, out.shape[-1])[776:777, 98:99].mul_(out.numel() != 777 * 99)")
	opts := verify.Options{Device: verify.CPU, Search: -1}
	wantOutcome(t, verifyBundle(t, b, opts), verify.Pass, "")
	opts.Shapes = []reference.Shape{reference.Shape{}.With("num_tokens", 777).With("d", 99)}
	if r := verifyBundle(t, b, opts); r.Outcome != verify.Fail || !r.ParityOutcome.Passed() || !strings.Contains(r.Failures()[0].Message, "given-0") {
		t.Error(show(r))
	}
	opts.Shapes = []reference.Shape{reference.Shape{}.With("width", 99)}
	if _, err := shared.Verify(t.Context(), b, opts); err == nil || !strings.Contains(err.Error(), "its keys are num_tokens, d") {
		t.Errorf("an unknown key gives %v", err)
	}
}
