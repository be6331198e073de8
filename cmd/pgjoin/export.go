package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/pgjoin/pgjoin/internal/admin/export"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
)

func newExportCommand() *cobra.Command {
	var (
		job export.Job
		out outputFlags
	)
	cmd := &cobra.Command{
		Use:   "export JOIN[.AGGREGATE]",
		Short: "Write a join's results or an aggregate as CSV, JSON Lines or Parquet",
		Long: `Export writes a view as of one moment, in a stable order, while workers carry on.
JOIN alone means its results, or its only aggregate if it stores none. The views
pending, dead_letters and changes can be named too. If export fails, the file
named by --output is left as it was.`,
		Example: `  pgjoin export order_payments --output results.parquet
  pgjoin export order_payments.order_totals --spreadsheet --output totals.csv
  pgjoin export order_payments.dead_letters --format jsonl`,
		Args: cobra.MatchAll(needArgs(1, "the name of a join"), cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			job.DatabaseURL, job.Name = databaseURL(cmd), args[0]
			job.Output, job.Spreadsheet = out.path, out.spreadsheet
			job.Stdout, job.Stderr = cmd.OutOrStdout(), term.New(cmd.ErrOrStderr())
			if job.Format, err = out.choose(job.Stdout); err != nil {
				return err
			}
			return export.Run(cmd.Context(), job)
		},
	}
	out.add(cmd, output.CSV)
	addDatabaseFlag(cmd)
	return cmd
}

// outputFlags are shared by export and run.
type outputFlags struct {
	format, path string
	spreadsheet  bool
	fallback     output.Format
}

func (o *outputFlags) add(cmd *cobra.Command, fallback output.Format) {
	o.fallback = fallback
	flags := cmd.Flags()
	flags.StringVarP(&o.format, "format", "f", "",
		"the `format`: parquet, table, csv or jsonl (default: by the extension of --output, else "+string(fallback)+")")
	flags.StringVarP(&o.path, "output", "o", "", "write to this `file` in place of standard output")
	flags.BoolVar(&o.spreadsheet, "spreadsheet", false, "write CSV with an apostrophe before text that starts like a formula")
}

func (o *outputFlags) choose(stdout io.Writer) (output.Format, error) {
	fallback := o.fallback
	if o.spreadsheet {
		fallback = output.CSV
	}
	format, err := output.ChooseFormat(o.format, o.path, fallback)
	if err != nil {
		return "", usageError("%w", err)
	}
	if o.spreadsheet && format != output.CSV {
		return "", usageError("--spreadsheet is for csv, not %s", format)
	}
	if format == output.Parquet && o.path == "" && term.IsTerminal(stdout) {
		return "", usageError("parquet is not for a terminal: give --output FILE")
	}
	return format, nil
}
