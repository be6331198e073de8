package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/grants"
)

func newGrantsCommand() *cobra.Command {
	roles := []grants.Role{{Kind: grants.Worker}, {Kind: grants.Reader}, {Kind: grants.Operator}}
	cmd := &cobra.Command{
		Use:   "grants",
		Short: "Print the SQL that gives a worker, a reader or an operator the least it needs",
		Long: `Grants prints GRANT statements for the joins that are in the database, and changes
nothing. Create the roles yourself, and run the SQL as the joins' owner. Print it
again after upgrading pgjoin, and after adding a join, an aggregate or a feed.`,
		Example: `  pgjoin grants --worker shop_worker --reader analyst --operator oncall | psql "$DATABASE_URL"`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var given []grants.Role
			for _, role := range roles {
				if !cmd.Flag(string(role.Kind)).Changed {
					continue
				}
				if err := role.Check(); err != nil {
					return usageError("--%s: %w", role.Kind, err)
				}
				given = append(given, role)
			}
			if len(given) == 0 {
				return usageError("grants needs --worker, --reader or --operator")
			}
			script, err := grants.Read(cmd.Context(), databaseURL(cmd), given)
			if err != nil {
				return err
			}
			for _, warning := range script.Warnings {
				cmd.PrintErrln("warning:", warning)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), script.SQL)
			return err
		},
	}
	cmd.Flags().StringVar(&roles[0].Name, string(grants.Worker), "", "the `role` that workers connect as")
	cmd.Flags().StringVar(&roles[1].Name, string(grants.Reader), "", "a `role` that queries the joins")
	cmd.Flags().StringVar(&roles[2].Name, string(grants.Operator), "", "a `role` that also sets TTLs, pauses joins and replays dead letters")
	addDatabaseFlag(cmd)
	return cmd
}
