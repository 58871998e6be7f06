package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cacheon-go/cacheon/catalog"
	"github.com/cacheon-go/cacheon/problem"
	"github.com/cacheon-go/cacheon/verify"
	"github.com/cacheon-go/cacheon/verify/node"
	"github.com/spf13/cobra"
)

func addressesCommand(a *app) *cobra.Command {
	var opts verify.Options
	var engine node.Options
	var sandbox sandboxFlags
	cmd := &cobra.Command{
		Use:   "addresses [ADDRESS]",
		Short: "List a model's addresses, with their classes, arguments and results",
		Long: `List a model's addresses, with their classes, arguments and results.

SGLang builds the model and, if it can run it here, serves a prefill and a decode
step. With ADDRESS, only that node and those inside it are listed; if there are
none, the exit status is 2.`,
		Example: "  cacheon addresses --arena qwen36-35b-h100-bf16-tp1\n  cacheon addresses --model Qwen/Qwen3-30B-A3B --real-widths 'model.layers.*.mlp'",
		GroupID: groupCatalog,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, address := range args {
				if err := catalog.Address(address).Check(); err != nil {
					return err
				}
			}
			opts.Catalog, opts.Arena, opts.Progress = a.rulesFor("model"), a.arena, a.progress
			engine.Sandbox, engine.Launcher = sandbox.policy, sandbox.launcher
			engine.Python.Progress, engine.Python.Output = a.announce, a.progress
			e := node.New(engine)
			defer e.Close()
			list, err := e.Addresses(cmd.Context(), opts)
			if err != nil {
				return err
			}
			for _, address := range args {
				list.Nodes = slices.DeleteFunc(list.Nodes, func(n node.Node) bool { return !within(n, address) })
			}
			if len(list.Nodes) == 0 {
				a.refuse()
			}
			if a.json {
				a.printJSON(list)
			} else {
				a.printAddresses(list)
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.StringVar(&opts.Model, "model", "", "a model's folder or Hugging Face ID, an arena, dense or moe (default: the model of --arena, or dense)")
	f.BoolVar(&opts.RealWidths, "real-widths", false, "keep the widths of a model that is shrunk")
	f.StringVar(&engine.Python.Path, "python", "", "`path` of a Python with Torch (default: $CACHEON_PYTHON, the cache, then PATH)")
	f.BoolVar(&engine.Python.Install, "install-torch", false, "install Python, Torch and SGLang in the user's cache if none is found")
	sandbox.register(cmd)
	return cmd
}

// within reports whether a node is at an address or inside one there.
func within(n node.Node, address string) bool {
	names := []string{string(n.Address)}
	if n.Layers != nil {
		names = nil
		for _, layer := range n.Layers {
			names = append(names, strings.Replace(string(n.Address), "*", fmt.Sprint(layer), 1))
		}
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.Count(name, ".") >= strings.Count(address, ".") && catalog.Address(address).Overlaps(catalog.Address(name))
	})
}

func (a *app) printAddresses(list *node.Listing) {
	line := func(format string, args ...any) { a.printf("%s\n", problem.Escape(fmt.Sprintf(format, args...))) }
	for _, n := range list.Nodes {
		layers := ""
		if n.Layers != nil {
			layers = "  in layers " + spans(n.Layers)
		}
		line("%s  %s%s", n.Address, n.Class, layers)
		for _, call := range n.Calls {
			line("    %s", call)
		}
		if list.NotRun != "" {
			line("    %s", n.Signature)
		} else if len(n.Calls) == 0 {
			line("    %s, not called here", n.Signature)
		}
	}
	if len(list.Nodes) == 0 {
		line("no module is at that address")
	}
	line("on %s, in SGLang %s", list.Model, list.SGLang)
	if list.NotRun != "" {
		line("it was only built, since it cannot be served here: %s", list.NotRun)
	} else {
		line("T is the number of tokens, and B that of a prefill's requests; an argument with = is passed by name")
	}
}

// spans writes ascending numbers briefly, as in "0-2, 4-6, 8-10, ... (30 in all)".
func spans(numbers []int) string {
	var parts []string
	for i := 0; i < len(numbers); i++ {
		first := i
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		if parts = append(parts, fmt.Sprint(numbers[first])); i > first {
			parts[len(parts)-1] += fmt.Sprint("-", numbers[i])
		}
	}
	if len(parts) > 5 {
		parts = append(parts[:3], fmt.Sprintf("... (%d in all)", len(numbers)))
	}
	return strings.Join(parts, ", ")
}
