package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/internal/text/spell"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/starter"
	"github.com/spf13/cobra"
)

func initCommand(a *app) *cobra.Command {
	var lang string
	cmd := &cobra.Command{
		Use:   "init ADDRESS|TARGET DIR",
		Short: "Write a correct starter bundle for a node or a slot",
		Long: `Write a correct, graph-safe starter bundle into DIR: for a node's address in
the served model, or for a target of the August rules.

With --arena, the manifest names that arena. DIR may exist,
but no file in it is ever overwritten.`,
		Example: `  cacheon init 'model.layers.*.mlp' my_mlp
  cacheon init 'model.layers.*.input_layernorm' my_norm --lang triton
  cacheon init attention.decode my_decode`,
		GroupID: groupBundle,
		Args:    operands("ADDRESS", "DIR"),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return startable(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			return a.initBundle(args[0], args[1], starter.Language(lang))
		},
	}
	cmd.Flags().StringVar(&lang, "lang", string(starter.Torch), "the kernel's `language`: torch, triton or cuda")
	return cmd
}

func (a *app) initBundle(target, dir string, lang starter.Language) error {
	if !slices.Contains([]starter.Language{starter.Torch, starter.Triton, starter.CUDA}, lang) {
		return fmt.Errorf("--lang %q is not torch, triton or cuda", lang)
	}
	rules := a.rulesFor(target)
	t, files, err := starterFor(rules, target)
	if err != nil {
		return err
	}
	if lang != starter.Torch {
		if files, err = starterIn(lang, rules, target); err != nil {
			return err
		}
	}
	if a.arena != nil && rules.UsesAddresses() {
		if files, err = starter.InArena(files, a.arena.Name); err != nil {
			return err
		}
	}
	problems := problem.List{}
	if reason := a.arenaOf(rules).Refuses(t); reason != "" {
		problems = append(problems, problem.Warnf("target_unavailable", "the arena has closed %s: %s", t.ID, reason).
			WithFix("learn with this bundle, but do not pay to submit it"))
	}
	if a.strict && len(problems) > 0 {
		return a.refusal(target, problems.Strict(), map[string]any{"target": target, "dir": dir, "files": []string{}})
	}
	paths, err := starter.Write(dir, files)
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

// startable returns the names that have a starter of their own.
func startable() []string {
	return slices.Concat(starter.Addresses(), []string{"tree_cache", "queue_order"}, starter.Targets())
}

// starterFor returns the starter of an address or a target, and the target that it claims.
func starterFor(rules *catalog.Catalog, name string) (catalog.Target, fs.FS, error) {
	if t, ok := rules.TargetOf(name); ok && rules.KindOf(catalog.Address(name)) != "" {
		files, err := starter.Node(name)
		return t, files, err
	}
	t, registered := rules.Target(name)
	files, err := starter.For(name)
	near := spell.Nearest(name, startable())
	if whole := slices.DeleteFunc(startable(), func(s string) bool { return !strings.HasSuffix(s, "."+name) }); len(whole) > 0 {
		near = strings.Join(whole, " or ")
	}
	switch {
	case err == nil && registered:
		return t, files, nil
	case err == nil:
		return t, nil, fmt.Errorf("the catalog has no target %s", name)
	case registered && rules.UsesAddresses():
		return t, nil, fmt.Errorf("%s is a target; name one of its addresses, such as 'model.layers.*.mlp', tree_cache or queue_order", name)
	case registered:
		return t, nil, fmt.Errorf("%s is in the catalog, but only the built-in targets have starters", name)
	case near != "":
		return t, nil, fmt.Errorf("no starter for target %q; did you mean %s?", name, near)
	}
	return t, nil, fmt.Errorf("no starter for target %q; 'cacheon targets' lists the targets", name)
}

// starterIn returns the starter of an address or a target in another language than Torch.
func starterIn(lang starter.Language, rules *catalog.Catalog, name string) (fs.FS, error) {
	open, names := lang.For, starter.Targets()
	if rules.UsesAddresses() {
		open, names = lang.Node, starter.Addresses()
	}
	if files, err := open(name); err == nil {
		return files, nil
	}
	names = slices.DeleteFunc(names, func(name string) bool { _, err := open(name); return err != nil })
	return nil, fmt.Errorf("%s has a starter only in torch; --lang %s has %s", name, lang, strings.Join(names, " and "))
}
