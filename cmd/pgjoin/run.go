package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/app/files"
	"github.com/pgjoin/pgjoin/internal/app/run"
	"github.com/pgjoin/pgjoin/internal/model/charset"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
)

const inputHelp = `INPUT is a file of mixed events ("-" for standard input), or EVENT=FILE for one event:
CSV, TSV, JSON Lines, a JSON array or Parquet. Inputs are published in the order given.
A record that is rejected is named on standard error, with its file, line and
cause; the rest are still processed, and the exit code is 3.`

func addInputFlags(cmd *cobra.Command, inputs *files.Files) {
	const usage = "the decimal `mark` in CSV numbers: point or comma (default: each column's values decide)"
	cmd.Flags().Func("decimal-mark", usage, func(word string) error {
		switch word {
		case "point", ".":
			inputs.DecimalMark = "."
		case "comma", ",":
			inputs.DecimalMark = ","
		default:
			return errors.New("write point or comma")
		}
		return nil
	})
	cmd.Flags().Func("encoding", "the `name` of the text files' encoding, such as windows-1251 (default: UTF-8, or as a byte-order mark says)",
		func(name string) (err error) {
			inputs.Encoding, err = charset.Named(name)
			return err
		})
}

func newRunCommand() *cobra.Command {
	var (
		job run.Job
		out outputFlags
	)
	cmd := &cobra.Command{
		Use:   "run joins.yaml INPUT...",
		Short: "Join files and print the results",
		Long: `Run starts a private Postgres and NATS, takes the files through a worker, and
prints the results in a stable order.

Without --query, the table format shows every join's results and aggregates, and
the others show the last join's results (or its first aggregate, if it stores none).

` + inputHelp + `

Outside servers must hold no joins and no events of this definition's streams.
What run writes there stays.`,
		Example: `  pgjoin run joins.yaml events.jsonl
  pgjoin run joins.yaml order=orders.csv payment=payments.csv --output joined.csv
  pgjoin run joins.yaml events.jsonl --query 'SELECT * FROM order_payments.pending'
  pgjoin run joins.yaml events.jsonl --keep`,
		Args: needArgs(2, "a definition file and at least one input"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			job.Output, job.Spreadsheet = out.path, out.spreadsheet
			if job.Format, err = out.choose(cmd.OutOrStdout()); err != nil {
				return err
			}
			if job.Format == output.Parquet && len(job.Queries) > 1 {
				return usageError("a parquet file holds the rows of one --query")
			}
			if job.Definition, err = definition.Load(args[0]); err != nil {
				return err
			}
			job.Inputs, job.Stdin, job.Stdout = args[1:], cmd.InOrStdin(), cmd.OutOrStdout()
			job.Stderr = term.New(cmd.ErrOrStderr())
			job.Log = textLog(job.Stderr, slog.LevelWarn)
			job.StackLog = textLog(job.Stderr, slog.LevelInfo)
			// A reader that leaves early, like head, must not end the process before it has stopped its servers.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return rejection(run.Run(cmd.Context(), job))
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&job.Queries, "query", "q", nil, "print the rows of this `SQL` (may be repeated)")
	out.add(cmd, output.Table)
	flags.BoolVar(&job.Keep, "keep", false, "keep the servers running afterwards, and print their addresses")
	addInputFlags(cmd, &job.Files)
	addOutsideFlags(cmd, &job.DatabaseURL, &job.NATSURL)
	return cmd
}
