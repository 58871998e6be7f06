package cacheon_test

import (
	"errors"
	"io"
	"testing"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/intake"
	"github.com/cacheon-go/cacheon/intake/ledger"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/manifest/direct"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/cacheon-go/cacheon/scan"
	"github.com/cacheon-go/cacheon/stats"
	"github.com/cacheon-go/cacheon/verify"
)

func TestValuesFromNoConstructorGiveErrors(t *testing.T) {
	ctx := t.Context()
	good, err := manifest.Open("examples/bundles/silu_torch")
	verdict, judgeErr := stats.Bracket{Baseline: []float64{100}, Candidate: []float64{103}}.Judge(stats.Policy{})
	if err := errors.Join(err, judgeErr); err != nil {
		t.Fatal(err)
	}
	var zero manifest.Bundle
	unread := &manifest.Bundle{Tree: good.Tree}
	for name, err := range map[string]error{
		"Harness.Close":  new(verify.Harness).Close(),
		"Harness.Verify": errorOf(new(verify.Harness).Verify(ctx)),
		"Harness.Shapes": errorOf(new(verify.Harness).Shapes(ctx)),
		"Harness.Bind":   errorOf(new(verify.Harness).Bind(ctx, nil)),
		"Binding.Do":     errorOf(new(verify.Binding).Do(ctx)),
		"Binding.Poison": new(verify.Binding).Poison(ctx),
		"Binding.Check":  new(verify.Binding).Check(ctx),
		"Binding.Close":  new(verify.Binding).Close(ctx),
		"Ledger.List":    errorOf(new(ledger.Ledger).List(ctx)),
		"Ledger.Submit":  errorOf(new(ledger.Ledger).Submit(ctx, intake.Rules{}, intake.Request{Bundle: good, Author: "alice"})),
		"Ledger.Close":   (*ledger.Ledger)(nil).Close(),
		"Tree.CheckHash": new(manifest.Tree).CheckHash(""),
		"Bundle.Pack":    zero.Pack(io.Discard),
		"Bundle.Extract": zero.Extract(t.TempDir()),
		"Packer.Pack":    errorOf(new(direct.Packer).Pack(nil)),
		"resolve.Bundle": errorOf(resolve.Bundle(unread, resolve.Options{})),
		"scan.Bundle":    errorOf(scan.Bundle(ctx, unread, scan.Options{})),
		"intake.Check":   errorOf(intake.Check(ctx, intake.Request{Bundle: unread}, intake.Options{})),
		"stats.Timed":    errorOf(stats.Run(ctx, stats.Timed(nil), stats.Timed(nil), stats.Options{})),
		"ReadPackage":    errorOf(manifest.ReadPackage(nil)),
		"ParseReads":     errorOf(stats.ParseReads(nil, stats.ParseOptions{})),
		"Pack":           good.Pack(nil),
		"WriteSVG":       verdict.WriteSVG(nil),
		"WriteCSV":       intake.WriteCSV(nil, nil),
	} {
		if _, blames := errors.AsType[problem.List](err); err == nil || blames {
			t.Errorf("%s: %#v", name, err)
		}
	}
	_, hasFile := zero.File("manifest.toml")
	_, hasEntry := zero.Lookup("manifest.toml")
	if hasFile || hasEntry || len(zero.Files())+len(zero.Entries())+zero.Place("ops").Line != 0 || zero.Hash()+new(catalog.Catalog).Digest() != "" {
		t.Error("a zero value is not empty")
	}
}
