package main

import (
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
)

// limitMemory keeps a command that only reads bundles within 1 GiB. The library
// bounds what is live, but the collector would let the heap grow to twice that.
// Commands that run a bundle hold tensors of any size, and are left alone.
func limitMemory(cmd *cobra.Command) {
	static, _ := cmd.Flags().GetBool("static")
	if runs := slices.Contains([]string{"verify", "bench", "check"}, cmd.Name()) && !static; !runs && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(768 << 20)
		debug.SetGCPercent(800) // most bundles are then judged before the first collection
	}
}
