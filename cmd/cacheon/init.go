package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cacheon-go/cacheon/examples/bundles"
	"github.com/cacheon-go/cacheon/internal/spell"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/spf13/cobra"
)

func initCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "init TARGET DIR",
		Short: "Write a correct starter bundle for a target",
		Long: `Write a correct, graph-safe starter bundle for a target into DIR.

DIR may exist, but no file in it is ever overwritten.`,
		Example: "  cacheon init attention.decode my_decode",
		GroupID: groupBundle,
		Args:    operands("TARGET", "DIR"),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return bundles.Targets(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error { return a.initBundle(args[0], args[1]) },
	}
}

func (a *app) initBundle(target, dir string) error {
	rules := a.rulesFor(target)
	t, registered := rules.Target(target)
	if _, err := bundles.Starter(target); err != nil {
		if registered {
			return fmt.Errorf("%s is in the catalog, but only the built-in targets have starters", target)
		}
		if near := spell.Nearest(target, bundles.Targets()); near != "" {
			return fmt.Errorf("no starter for target %q; did you mean %s?", target, near)
		}
		return fmt.Errorf("no starter for target %q; 'cacheon targets' lists the targets", target)
	}
	if !registered {
		return fmt.Errorf("the catalog has no target %s", target)
	}
	problems := problem.List{}
	if reason := a.arenaOf(rules).Refuses(t); reason != "" {
		problems = append(problems, problem.Warnf("target_unavailable", "the arena has closed %s: %s", target, reason).
			WithFix("learn with this bundle, but do not pay to submit it"))
	}
	if a.strict && len(problems) > 0 {
		return a.refusal(target, problems.Strict(), map[string]any{"target": target, "dir": dir, "files": []string{}})
	}
	paths, err := bundles.Init(target, dir)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; nothing was written", err)
	} else if err != nil {
		return err
	}
	if a.json {
		a.printJSON(map[string]any{"ok": true, "target": target, "dir": dir, "files": paths, "problems": problems})
		return nil
	}
	for _, path := range paths {
		a.printf("wrote %s\n", problem.Escape(filepath.Join(dir, path)))
	}
	a.printProblems("", problems)
	a.printf("next: edit the kernel, then run 'cacheon check' on %s\n", problem.Escape(dir))
	return nil
}
