package main

import (
	"errors"
	"strings"

	"github.com/cacheon-go/cacheon/verify/sandbox"
	"github.com/spf13/cobra"
)

// sandboxFlags say what contains a bundle's code.
type sandboxFlags struct {
	policy   sandbox.Policy
	launcher []string
}

func (s *sandboxFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.BoolVar(&s.policy.Off, "no-sandbox", false, "run the bundle's code with all your rights")
	f.Func("launcher", "a `command` that wraps the workers, such as a further sandbox", func(command string) error {
		if s.launcher = strings.Fields(command); len(s.launcher) == 0 {
			return errors.New("it names no command") // as an unset shell variable gives
		}
		return nil
	})
}
