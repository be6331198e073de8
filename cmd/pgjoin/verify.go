package main

import (
	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/verify"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify JOIN",
		Short: "Check a query against its stored rows, and any join against its tables",
		Long: `Verify recomputes each of a query's tables from the rows stored before it, in one
snapshot. It also compares each of your tables that the join reads with what
pgjoin has seen of it. It lists the rows that differ, and exits with 1 if any do.

Workers wait only for a moment at the start, or on Citus until the end.`,
		Example: `  pgjoin verify order_status`,
		Args:    cobra.MatchAll(needArgs(1, "a join"), cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return verify.Run(cmd.Context(), databaseURL(cmd), args[0], cmd.OutOrStdout())
		},
	}
	addDatabaseFlag(cmd)
	return cmd
}
