package main

import (
	"fmt"
	"strings"

	"github.com/cacheon-go/cacheon/manifest"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/resolve"
	"github.com/spf13/cobra"
)

func resolveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "resolve BUNDLE",
		Short:   "Find the target that a bundle claims, or every reason why it has none",
		GroupID: groupBundle,
		Args:    operands("BUNDLE"),
		RunE: func(_ *cobra.Command, args []string) error {
			b, r, err := a.resolveBundle(args[0])
			if err != nil {
				return a.refusal(args[0], err, map[string]any{"target": nil, "mode": nil, "members": []string{}, "features": []string{}})
			}
			if a.json {
				a.printJSON(struct {
					OK   bool   `json:"ok"`
					Hash string `json:"hash"`
					*resolve.Resolution
				}{true, b.Hash(), r})
				return nil
			}
			target := r.Target
			if r.Inferred {
				target += " (inferred from the rows)"
			}
			a.printf("%s %s\n", a.paint(green, "RESOLVED"), problem.Escape(args[0]))
			rows := [][]string{{"  target", target}, {"  mode", string(r.Mode)}}
			if r.Arena != "" {
				rows = append(rows, []string{"  arena", r.Arena})
			}
			a.printTable(append(rows, [][]string{
				{"  members", strings.Join(r.Members, " ")},
				{"  features", strings.Trim(fmt.Sprint(r.Features), "[]")},
				{"  hash", b.Hash()},
				{"  payload", r.PayloadDigest},
				{"  delta", r.DeltaDigest},
			}...))
			a.printProblems("  ", r.Problems)
			return nil
		},
	}
}

func (a *app) resolveBundle(name string) (*manifest.Bundle, *resolve.Resolution, error) {
	b, err := a.openBundle(name)
	if err != nil {
		return nil, nil, err
	}
	r, err := resolve.Bundle(b, resolve.Options{Parity: a.parity, Strict: a.strict})
	return b, r, err
}
