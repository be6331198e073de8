package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/rebuild"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

func newRebuildCommand() *cobra.Command {
	var opts rebuild.Options
	cmd := &cobra.Command{
		Use:   "rebuild JOIN",
		Short: "Fill a changed join from its stored rows or its stream, and swap it in",
		Long: `Rebuild finishes a change that generate labelled "rebuild". The migration left a
successor, JOIN__next, beside the join. Rebuild fills it from the join's stored
rows if those suffice, and otherwise from the start of the stream. The workers
then bring it up to date, or rebuild does if none is running, and it swaps the two.

The old join serves readers until then. Grants, views on the join and its feed
carry over. After an interruption, run the command again.`,
		Example: `  pgjoin generate && pgjoin migrate up && pgjoin rebuild order_payments`,
		Args:    cobra.MatchAll(needArgs(1, "a join's name"), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts.Join, opts.Meter = args[0], term.New(cmd.ErrOrStderr())
			if opts.Pool, err = conn.Postgres(cmd.Context(), databaseURL(cmd)); err != nil {
				return err
			}
			defer opts.Pool.Close()
			tablesSuffice, err := procedures.TablesSuffice(cmd.Context(), opts.Pool)
			if err != nil {
				return err
			}
			if opts.JetStream, err = conn.NATSIf(!tablesSuffice, natsURL(cmd)); err != nil {
				return err
			}
			defer opts.JetStream.Conn().Close()

			// A join that had read nothing was swapped by its migration, and the same script must work there too.
			switch err := rebuild.Run(cmd.Context(), opts); {
			case errors.Is(err, rebuild.ErrNotStaged):
				cmd.PrintErrf("%s; `pgjoin generate --rebuild %s` and `pgjoin migrate up` would stage one\n", err, opts.Join)
			case err != nil:
				return err
			default:
				fmt.Fprintln(cmd.OutOrStdout(), "rebuilt", opts.Join)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&opts.Force, "force", false, "rebuild though part of the history is lost")
	cmd.Flags().BoolVar(&opts.FromStream, "from-stream", false, "read the stream again, though the stored rows would do")
	addDatabaseFlag(cmd)
	addNATSFlag(cmd)
	return cmd
}
