package main

import (
	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/explain"
)

func newExplainCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain JOIN KEY...",
		Short: "Show what became of one key's events",
		Long: `Explain lists a key's stored rows and dead letters, oldest first: what joined, what
waits and until when, what was rejected, and each unmatched row's nearest miss.

Give one value for each field of the join's key, after -- if one starts with a dash.`,
		Example: `  pgjoin explain order_payments o-1001
  pgjoin explain order_payments o-1001 --json | jq '.rows[].status'`,
		Args: needArgs(1, "a join, and the values of a key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			story, err := explain.Read(cmd.Context(), databaseURL(cmd), args[0], args[1:])
			if err != nil {
				return err
			}
			if asJSON {
				return story.WriteJSON(cmd.OutOrStdout())
			}
			return story.WriteText(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	addDatabaseFlag(cmd)
	return cmd
}
