package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

const reasons = "invalid, unknown_type, no_key, late, future, expired, failed"

func newDeadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List rejected events by cause, and replay them",
		Example: `  pgjoin dead-letters ls
  pgjoin dead-letters replay order_payments`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usageError("dead-letters needs ls or replay") },
	}
	addDatabaseFlag(cmd)
	cmd.AddCommand(newListDeadLettersCommand(), newReplayCommand())
	return cmd
}

func newListDeadLettersCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls [JOIN]",
		Short: "Group dead letters by cause, with counts, times and an example",
		Example: `  pgjoin dead-letters ls
  pgjoin dead-letters ls order_payments --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pool, err := conn.Postgres(cmd.Context(), databaseURL(cmd))
			if err != nil {
				return err
			}
			defer pool.Close()
			causes, err := deadletters.Causes(cmd.Context(), pool, cmp.Or(args...))
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string][]deadletters.Cause{"causes": causes})
			}
			return deadletters.WriteCauses(cmd.OutOrStdout(), causes)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	return cmd
}

func newReplayCommand() *cobra.Command {
	var options deadletters.Options
	var reason, since string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "replay JOIN",
		Short: "Send a join's dead letters through it again",
		Long: `Replay decodes dead letters by the join's present definition and applies them to
that join alone. It runs beside workers, is safe to repeat or interrupt, and never
overwrites a newer correction or delete. Late messages cannot be replayed.

It exits 3 if any of the chosen dead letters remain.`,
		Example: `  pgjoin dead-letters replay order_payments --dry-run
  pgjoin dead-letters replay order_payments --event payment --reason invalid --since 2h`,
		Args: cobra.MatchAll(needArgs(1, "the name of a join"), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if reason != "" && !slices.Contains(strings.Split(reasons, ", "), reason) {
				return usageError("--reason is %q; write one of %s", reason, reasons)
			}
			options.Reason = catalog.Reason(reason)
			if options.Since, err = parseSince(since); err != nil {
				return err
			}
			pool, err := conn.Postgres(cmd.Context(), databaseURL(cmd))
			if err != nil {
				return err
			}
			defer pool.Close()
			js, err := conn.NATS(natsURL(cmd))
			if err != nil {
				return err
			}
			defer js.Conn().Close()
			report, err := deadletters.Replay(cmd.Context(), pool, js, args[0], options)
			switch {
			case err != nil && report == (deadletters.Report{DryRun: options.DryRun}):
			case asJSON:
				err = errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(report))
			default:
				err = errors.Join(err, report.WriteText(cmd.OutOrStdout()))
			}
			return rejection(report.Rejected+report.Late+report.Foreign+report.Waiting > 0, err)
		},
	}
	cmd.Flags().StringVar(&options.Event, "event", "", "only the dead letters of this `event`")
	cmd.Flags().StringVar(&reason, "reason", "", "only the dead letters with this `reason`: "+reasons)
	cmd.Flags().StringVar(&since, "since", "", "only the dead letters from this `time` on: 2h, 3d, 2026-03-01 or 2026-03-01T09:00:00Z")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "report what would happen, and change nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	addNATSFlag(cmd)
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return time.Now().UTC().AddDate(0, 0, -int(days)), nil
		}
	}
	if span, err := time.ParseDuration(text); err == nil && span >= 0 {
		return time.Now().Add(-span), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, usageError("--since is %q; write a span such as 2h or 3d, a date, or a time such as 2026-03-01T09:00:00Z", text)
}
