package main

import (
	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/plan"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func newPlanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "plan [joins.yaml]",
		Short: "Show the steps that keep each query current",
		Long: `Plan prints each query's steps: the key of each, what it stores, what an event
costs, and any cheaper way to write the query. It needs no server.`,
		Example: `  pgjoin plan
  pgjoin plan shop.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			def, err := definition.Load(definitionArgument(args))
			if err != nil {
				return err
			}
			return plan.Write(cmd.OutOrStdout(), def.Joins)
		},
	}
}
