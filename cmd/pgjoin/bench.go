package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/bench"
	"github.com/pgjoin/pgjoin/internal/term"
)

const (
	// growthEvents is the default of --events under --growth, whose long backlog has ten times as many.
	growthEvents = 100_000
	// latencySeconds at --rate is the default of --events under --latency.
	latencySeconds = 30
)

func newBenchCommand() *cobra.Command {
	var opts bench.Options
	var asJSON, growth, latency bool
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a worker's speed, CPU and latency beside baselines",
		Long: `Publish a backlog of orders and payments, then drain it in four ways, each into
a new database and with durable commits:

  pgjoin, steady      a worker with default settings, which runs a left join and
                      keeps each order's sum and count. Rows live for a sixth of
                      the backlog, and it is timed until all are swept and vacuumed
  pgjoin, young       the same before any TTL has run out
  the floor           a bare reader that only appends the events to two tables
  one call per event  the young worker with --batch-size 1, over 20,000 events

A worker's time includes its start and exit. The command fails if the totals in
the database differ from those of the input.

CPU per event is given for the worker, a private NATS, and all processes of a
Postgres on this machine (Linux only). The floor's reader shares a process with
NATS, so those two have one figure. --citus N measures a young join alone on a
private coordinator and N nodes, and needs Citus in this machine's Postgres.

--kind measures a join of that kind beside the floor, at about one result for each
left row and with a tenth of the events out of order. --keys and --hot give keys
long histories. An order is the key of equi, one_to_many and custom, so there a
history is one order with many payments. one_to_many is the whole definition in
examples/orders, with its stored results, both aggregates and its filter.

--nexmark measures each query of the Nexmark benchmark beside a floor that appends
its people, auctions and bids, and compares the results with PostgreSQL's own.
--query picks one of those, or orders (the order job as a query, beside the kind),
order_status (three streams) or three_steps, which also goes with --latency.

--growth drains --events (here 100,000 by default) and ten times as many, with
many keys and with one, and compares the time per event and result.

--latency publishes orders and payments at --rate (for 30 s, without --events). It
times each payment from when it was due to be sent until another SQL session sees
it, beside a bare reader that commits each event as one row. That session looks
about once a millisecond, and the first tenth of the payments is not timed.

--soak drains --events to find full speed, then publishes at half of it with the
pending, state and results TTLs at --ttl. It prints samples to standard error as
it goes, and compares the last two thirds. It takes the order job or --kind equi.

--idle gives the share of a core that a join uses while no event arrives, or that
--joins of them use together.

It starts a private Postgres and NATS in the temporary directory, which should be
on the disk that you want to measure. On outside servers it creates databases and
streams named pgjoin_bench_*, and removes them; the role needs CREATEDB.`,
		Example: `  pgjoin bench
  pgjoin bench --events 3000000 --runs 3 --json
  pgjoin bench --kind asof --kind interval --hot 0.5
  pgjoin bench --kind all --growth
  pgjoin bench --nexmark
  pgjoin bench --query q4 --query order_status
  pgjoin bench --citus 2
  pgjoin bench --latency --runs 3
  pgjoin bench --soak 20m
  pgjoin bench --idle 2m --joins 50`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			mode, err := benchMode(cmd)
			if err != nil {
				return err
			}
			if opts.Joins < 1 {
				return usageError("--joins must be at least 1")
			}
			if opts.Rate < 1 {
				return usageError("--rate must be at least 1")
			}
			if latency && !cmd.Flags().Changed("events") {
				opts.Events = latencySeconds * opts.Rate
			}
			if growth && !cmd.Flags().Changed("events") {
				opts.Events = growthEvents
			}
			if err := opts.Check(); err != nil {
				return usageError("%v", err)
			}
			if opts.Binary, err = os.Executable(); err != nil {
				return fmt.Errorf("find this program, to start a worker: %w", err)
			}
			opts.Stderr = term.New(cmd.ErrOrStderr())
			opts.Log = textLog(opts.Stderr, slog.LevelInfo)
			report, err := runBench(cmd.Context(), opts, mode)
			if err != nil {
				return err
			}
			if !asJSON {
				return report.WriteTable(cmd.OutOrStdout())
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			// Only --kind can give several reports, so only it prints a list.
			if reports, ok := report.(bench.Reports); ok && len(opts.Kinds) == 0 {
				return encoder.Encode(reports[0])
			}
			return encoder.Encode(report)
		},
	}
	cmd.Flags().IntVar(&opts.Events, "events", 1_000_000, "events in the backlog")
	cmd.Flags().Uint64Var(&opts.Seed, "seed", 1, "the same seed gives the same backlog")
	cmd.Flags().IntVar(&opts.Runs, "runs", 1, "measure this many times and report the median")
	cmd.Flags().StringSliceVar(&opts.Kinds, "kind", nil, strings.Join(bench.Kinds(), ", ")+" or all; may be repeated")
	cmd.Flags().BoolVar(&opts.Nexmark, "nexmark", false, "measure the queries of the Nexmark benchmark")
	cmd.Flags().StringSliceVar(&opts.Queries, "query", nil, "measure the query of this `name`; may be repeated")
	cmd.Flags().IntVar(&opts.Keys, "keys", 0, "with --kind, spread the events over this many keys (default: one for each order)")
	cmd.Flags().Float64Var(&opts.Hot, "hot", 0, "with --kind, put this share of the events (0 to 1) on one key")
	cmd.Flags().BoolVar(&growth, "growth", false, "compare the cost at --events and at ten times as many, for --kind or else all")
	cmd.Flags().BoolVar(&opts.Steady, "steady", true, "also measure the steady state; --steady=false leaves it out")
	cmd.Flags().BoolVar(&opts.PerEvent, "per-event", true, "without --kind, also measure one call per event; --per-event=false leaves it out")
	cmd.Flags().BoolVar(&opts.Into, "into", false, "also measure the order job with its totals kept in an into table")
	cmd.Flags().IntVar(&opts.Citus, "citus", 0, "measure on a private Citus cluster with this many `nodes`")
	cmd.Flags().BoolVar(&latency, "latency", false, "measure the time from publishing to visible in SQL")
	cmd.Flags().IntVar(&opts.Rate, "rate", 2000, "with --latency, publish this many `events` a second")
	cmd.Flags().DurationVar(&opts.Soak, "soak", 0, "run at half of full speed for this long, with short TTLs")
	cmd.Flags().DurationVar(&opts.TTL, "ttl", time.Minute, "with --soak, the pending, state and results TTLs")
	cmd.Flags().DurationVar(&opts.Idle, "idle", 0, "measure the CPU of an idle join for this long")
	cmd.Flags().IntVar(&opts.Joins, "joins", 1, "with --idle, run this many copies of the join")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of the table")
	addOutsideFlags(cmd, &opts.DatabaseURL, &opts.NATSURL)
	return cmd
}

// benchModes holds the flags that choose another measurement, each with the flags that mean nothing to it.
var benchModes = []struct {
	flag    string
	refuses []string
}{
	{"into", []string{"growth", "latency", "soak", "idle", "nexmark", "query"}},
	{"growth", []string{"latency", "soak", "idle", "keys", "hot", "nexmark", "query"}},
	{"latency", []string{"soak", "idle", "kind", "keys", "hot", "citus", "nexmark"}},
	{"nexmark", []string{"soak", "idle", "kind", "keys", "hot", "citus"}},
	{"query", []string{"soak", "idle", "kind", "keys", "hot", "citus"}},
	{"soak", []string{"idle", "keys", "hot", "citus"}},
	{"idle", []string{"events", "runs", "keys", "hot", "citus"}},
}

// benchMode gives the flag that chooses the measurement, or "" for draining a backlog.
func benchMode(cmd *cobra.Command) (string, error) {
	set := func(name string) bool { return cmd.Flag(name).Value.String() != cmd.Flag(name).DefValue }
	for _, name := range []string{"soak", "idle"} {
		if cmd.Flag(name).Changed && !set(name) {
			return "", usageError("--%s needs a duration above 0", name)
		}
	}
	if set("rate") && !set("latency") {
		return "", usageError("--rate needs --latency")
	}
	if set("joins") && !set("idle") {
		return "", usageError("--joins needs --idle")
	}
	if set("ttl") && !set("soak") {
		return "", usageError("--ttl needs --soak")
	}
	for _, mode := range benchModes {
		if !set(mode.flag) {
			continue
		}
		if i := slices.IndexFunc(mode.refuses, set); i >= 0 {
			return "", usageError("--%s does not go with --%s; leave one out", mode.flag, mode.refuses[i])
		}
		return mode.flag, nil
	}
	return "", nil
}

type benchReport interface{ WriteTable(io.Writer) error }

func runBench(ctx context.Context, opts bench.Options, mode string) (benchReport, error) {
	switch mode {
	case "growth":
		return bench.Grow(ctx, opts)
	case "latency":
		return bench.Latency(ctx, opts)
	case "nexmark", "query":
		return bench.RunQueries(ctx, opts)
	case "soak":
		return bench.Soak(ctx, opts)
	case "idle":
		return bench.Idle(ctx, opts)
	}
	return bench.Run(ctx, opts)
}
