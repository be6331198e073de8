package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/generate"
	"github.com/pgjoin/pgjoin/internal/app/files"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
)

func newCheckCommand() *cobra.Command {
	var inputs files.Files
	cmd := &cobra.Command{
		Use:   "check joins.yaml [INPUT...]",
		Short: "Check a definition and files of events, without a server",
		Long: `Check reads the definition, decodes the inputs as its joins will, and lists what
they would reject by event, field and cause, with a count and the first example.
The exit code is 3 if anything would be rejected. INPUT is as for run.

It does not evaluate SQL or event time, so it finds no late, future or failed events.`,
		Example: `  pgjoin check joins.yaml
  pgjoin check joins.yaml order=orders.csv payment=payments.csv`,
		Args: needArgs(1, "a definition file"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if inputs.Definition, err = definition.Load(args[0]); err != nil {
				return err
			}
			if _, err := generate.Initial(inputs.Definition); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n", args[0],
				term.Count(int64(len(inputs.Definition.Events)), "event type"),
				term.Count(int64(len(inputs.Definition.Joins)), "join"))
			if len(args) == 1 {
				return nil
			}
			inputs.Inputs, inputs.Stdin, inputs.Stderr = args[1:], cmd.InOrStdin(), term.New(cmd.ErrOrStderr())
			return rejection(files.Check(cmd.Context(), inputs, cmd.OutOrStdout()))
		},
	}
	addInputFlags(cmd, &inputs)
	return cmd
}
