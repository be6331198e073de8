package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/erase"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
)

func newEraseCommand() *cobra.Command {
	var opts erase.Options
	var dryRun, yes, fromStream bool
	cmd := &cobra.Command{
		Use:   "erase FIELD=VALUE",
		Short: "Remove the rows that have a value, and what came of them, from every join",
		Long: `Erase removes, in every join, the rows that have the value in a field or a column
of that name, with their results, groups, chained rows, rows in "into" tables and
feed history, and the dead letters that contain the value. Other totals fall as
for a delete. It runs beside workers. After an interruption, run it again.

It cannot reach the WAL, backups, or what other consumers have copied.
It exits 3 if it knows that the value remains somewhere, and says where.`,
		Example: `  pgjoin erase customer_id=c17 --dry-run
  pgjoin erase email=ann@example.com --from-stream --yes`,
		Args: cobra.MatchAll(needArgs(1, "FIELD=VALUE"), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts.Field, opts.Value, _ = strings.Cut(args[0], "=")
			switch {
			case opts.Field == "" || opts.Value == "" || !utf8.ValidString(args[0]):
				return usageError("write a field and its value as text, such as customer_id=c17")
			case opts.Grace < 0:
				return usageError("--grace cannot be negative")
			case !dryRun && !yes && !term.IsTerminal(cmd.OutOrStdout()):
				return usageError("an erasure cannot be undone; add --dry-run to see what it would take, or --yes to go ahead")
			}
			if opts.Pool, err = conn.Postgres(cmd.Context(), databaseURL(cmd)); err != nil {
				return err
			}
			defer opts.Pool.Close()
			if fromStream {
				if opts.JetStream, err = conn.NATS(natsURL(cmd)); err != nil {
					return err
				}
				defer opts.JetStream.Conn().Close()
			}
			opts.Meter = term.New(cmd.ErrOrStderr())
			return runErasure(cmd, opts, dryRun, yes)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count the rows that have the value, and change nothing")
	cmd.Flags().BoolVar(&yes, "yes", false, "erase without asking")
	cmd.Flags().BoolVar(&fromStream, "from-stream", false, "also delete the messages in NATS")
	cmd.Flags().DurationVar(&opts.Grace, "grace", 5*time.Second, "how long a feed keeps the retractions for readers that use SQL or HTTP")
	addDatabaseFlag(cmd)
	addNATSFlag(cmd)
	return cmd
}

func runErasure(cmd *cobra.Command, opts erase.Options, dryRun, yes bool) error {
	out := cmd.OutOrStdout()
	if dryRun || !yes {
		survey, err := erase.Survey(cmd.Context(), opts)
		if err != nil {
			return err
		}
		if dryRun {
			return errors.Join(survey.WriteCounts(out), survey.WriteLimits(out))
		}
		if err := survey.WriteCounts(out); err != nil {
			return err
		}
		if !confirm(cmd, "An erasure cannot be undone. Go ahead?") {
			return errors.New("nothing was erased")
		}
	}
	report, err := erase.Run(cmd.Context(), opts)
	if err != nil {
		return fmt.Errorf("the erasure is not complete: %w", err)
	}
	return rejection(len(report.Remains) > 0, errors.Join(report.WriteCounts(out), report.WriteLimits(out)))
}

func confirm(cmd *cobra.Command, question string) bool {
	fmt.Fprint(cmd.OutOrStdout(), question+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-cmd.Context().Done():
		return false
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	}
}
