package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/dev"
)

func newServersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "servers",
		Short: "Keep an empty local Postgres and NATS running",
		Long: `Servers starts a private Postgres and NATS with nothing in them, on which you can
try a deployment or run a program that embeds pgjoin. It writes their addresses to
.pgjoin/servers.env, and runs until interrupted. Their data is then deleted.`,
		Example: `  pgjoin servers
  source .pgjoin/servers.env    # in another terminal`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return dev.Servers(cmd.Context(), cmd.OutOrStdout(), textLog(cmd.ErrOrStderr(), slog.LevelInfo))
		},
	}
}
