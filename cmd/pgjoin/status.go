package main

import (
	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/status"
)

func newStatusCommand() *cobra.Command {
	var asJSON, check bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each join's ledger, lanes, pending rows, dead letters and TTLs",
		Long:  "Status reports on every join in the database. It needs no NATS and no running worker.",
		Example: `  pgjoin status
  pgjoin status --json | jq '.joins[].ledger'
  pgjoin status --check >/dev/null || echo "a lane needs attention"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := status.Read(cmd.Context(), databaseURL(cmd))
			if err != nil {
				return err
			}
			write := report.WriteText
			if asJSON {
				write = report.WriteJSON
			}
			if err := write(cmd.OutOrStdout()); err != nil || !check {
				return err
			}
			return report.Check()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if a lane has no owner or has an error")
	addDatabaseFlag(cmd)
	return cmd
}
