package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/demo"
	"github.com/pgjoin/pgjoin/internal/term"
)

func newDemoCommand() *cobra.Command {
	var opts demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Join orders to payments, kill a worker, and check the totals",
		Long: `Demo starts a private Postgres and NATS and streams shuffled orders and payments
through two worker processes. It kills the working one on the way, then compares
every order's totals with the input. It prints "totals match", or exits 1.`,
		Example: "  pgjoin demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.Stdout, opts.Stderr = cmd.OutOrStdout(), term.New(cmd.ErrOrStderr())
			opts.Log = textLog(opts.Stderr, slog.LevelInfo)
			return demo.Run(cmd.Context(), opts)
		},
	}
	addOutsideFlags(cmd, &opts.DatabaseURL, &opts.NATSURL)
	return cmd
}
