package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/rebuild"
	"github.com/pgjoin/pgjoin/internal/conn"
)

func newPauseCommand() *cobra.Command {
	return settingPaused(true, "paused", &cobra.Command{
		Use:   "pause JOIN",
		Short: "Have workers leave a join alone",
		Long: `Pause waits for the join's batches under way. After that no event is applied and
nothing expires until "pgjoin resume". The views can still be read. Events wait in
the stream, which must keep them for that long.`,
		Example: "  pgjoin pause order_payments",
	})
}

func newResumeCommand() *cobra.Command {
	return settingPaused(false, "resumed", &cobra.Command{
		Use:     "resume JOIN",
		Short:   "Have workers go on with a paused join",
		Long:    "Resume has running workers read the join's events from where it was paused.",
		Example: "  pgjoin resume order_payments",
	})
}

func settingPaused(paused bool, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.MatchAll(needArgs(1, "a join's name"), cobra.MaximumNArgs(1))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pool, err := conn.Postgres(cmd.Context(), databaseURL(cmd))
		if err != nil {
			return err
		}
		defer pool.Close()
		switch changed, err := rebuild.SetPaused(cmd.Context(), pool, args[0], paused); {
		case err != nil:
			return err
		case changed:
			fmt.Fprintln(cmd.OutOrStdout(), done, args[0])
		case paused:
			fmt.Fprintln(cmd.OutOrStdout(), args[0], "was paused already")
		default:
			fmt.Fprintln(cmd.OutOrStdout(), args[0], "was not paused")
		}
		return nil
	}
	addDatabaseFlag(cmd)
	return cmd
}
