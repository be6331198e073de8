package main

import (
	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/tables"
	"github.com/pgjoin/pgjoin/internal/term"
)

func newResyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resync [TABLE or JOIN]...",
		Short: "Read tables again, to repair what no trigger saw",
		Long: `Resync compares each row of the tables that joins read with what pgjoin has seen,
and passes the differences to the joins. It compares an "into" table with its
results, and undoes what was written there by hand. Without a name it takes all.

It blocks no writer, and the joins go on meanwhile. It also puts back a trigger
that was dropped.`,
		Example: "  pgjoin resync public.customers",
		RunE: func(cmd *cobra.Command, args []string) error {
			return tables.Resync(cmd.Context(), databaseURL(cmd), args, cmd.OutOrStdout(), term.New(cmd.ErrOrStderr()))
		},
	}
	addDatabaseFlag(cmd)
	return cmd
}
