package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

const work = `import torch

def run(x, out):
    d = out.shape[-1]
    gate, up = x[..., :d].float(), x[..., d:].float()
    %[1]s = torch.round(gate * 1.442695).clamp(-126, 126)
    r = gate - %[1]s * 0.693359 + %[1]s * 0.000212
    p = 1 + r * (1 + r * (0.5 + r * (0.166667 + r * (0.041667 + r * 0.008333))))
    grown = torch.ldexp(p, %[1]s.int())
    guess = torch.rsqrt((1 + grown).square())
    guess = guess * (2 - (1 + grown) * guess)
    tail = torch.where(gate.abs() > 20, (gate > 0).float(), grown * guess)
    out.copy_(torch.nan_to_num(torch.addcmul(torch.zeros_like(up), gate * tail, up)))
`

func TestStudy(t *testing.T) {
	dir := t.TempDir()
	manifest := &fstest.MapFile{Data: []byte("bundle_id = \"b\"\nabi_version = \"cacheon-op-abi-v0\"\n[[ops]]\nslot = \"activation.silu_and_mul\"\nsource = \"k.py\"\nentry = \"run\"\n")}
	if err := os.CopyFS(dir, fstest.MapFS{
		"first/manifest.toml": manifest, "first/k.py": {Data: fmt.Appendf(nil, work, "n")},
		"renamed/manifest.toml": manifest, "renamed/k.py": {Data: fmt.Appendf(nil, work+"import socket\n", "power")},
		"no-source/manifest.toml": manifest,
	}); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	records, err := study(t.Context(), append(paths, "../bundles/experts_torch", "../bundles/experts_reduce_torch"))
	var got []string
	for _, r := range records {
		line := fmt.Sprintf("%s|%s|%s|%d", filepath.Base(r.Bundle), r.Target, r.Scan, r.Family)
		for _, p := range r.Problems {
			line += "|" + p.Code
		}
		got = append(got, line)
	}
	want := []string{
		"first|activation.silu_and_mul|clean|1",
		"no-source|||0|file_missing",
		"renamed|activation.silu_and_mul|violation|1|import",
		"experts_torch|moe.fused_experts|clean|0", // the starters share code, but it is public
		"experts_reduce_torch|moe.fused_experts_reduce|clean|0",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}
