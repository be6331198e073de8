// Package run takes files through private servers and a worker, and prints the results.
package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/admin/export"
	"github.com/pgjoin/pgjoin/internal/admin/status"
	"github.com/pgjoin/pgjoin/internal/app/files"
	"github.com/pgjoin/pgjoin/internal/app/session"
	"github.com/pgjoin/pgjoin/internal/app/worker"
	"github.com/pgjoin/pgjoin/internal/publish/input"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
)

// Job is one `pgjoin run`.
type Job struct {
	files.Files
	DatabaseURL, NATSURL string
	// Queries are printed in place of the joins' own views.
	Queries []string
	Format  output.Format
	// Spreadsheet makes CSV keep text that starts like a formula as text.
	Spreadsheet bool
	// Output is the file to write in place of Stdout.
	Output string
	Stdout io.Writer
	// Keep leaves the servers running, after printing, until the context ends.
	Keep bool
	// Log is the worker's, and StackLog is told of slow steps in starting the servers.
	Log, StackLog *slog.Logger
}

// Run takes files through NATS, a worker and Postgres, prints the results, and reports whether any record was rejected.
func Run(ctx context.Context, job Job) (rejected bool, err error) {
	loader, err := job.Open(ctx)
	if err != nil {
		return false, err
	}
	defer loader.Close()
	var file *output.File
	if job.Output != "" {
		if file, err = job.createOutput(); err != nil {
			return false, err
		}
		defer file.Discard()
		job.Stdout = file
	}

	stop := job.Stderr.Show(func() string { return "starting Postgres and NATS" })
	s, err := session.Open(ctx, session.Options{
		Definition: job.Definition, DatabaseURL: job.DatabaseURL, NATSURL: job.NATSURL, Log: job.StackLog,
	})
	stop()
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	if rejected, err = job.execute(ctx, s, loader); err != nil {
		return false, err
	}
	if file != nil {
		if err := file.Commit(); err != nil {
			return false, err
		}
	}
	if job.Keep {
		fmt.Fprintf(job.Stderr, "\nThe results stay until you press Ctrl-C.\n%s", s.Addresses())
		<-ctx.Done()
	}
	return rejected, nil
}

func (job Job) createOutput() (*output.File, error) {
	if target, err := os.Stat(job.Output); err == nil && target.Mode().IsRegular() {
		for _, arg := range job.Inputs {
			_, path := input.Split(arg)
			if source, err := os.Stat(path); err == nil && os.SameFile(source, target) {
				return nil, fmt.Errorf("%s is both an input and the output: give --output another name", job.Output)
			}
		}
	}
	return output.Create(job.Output)
}

func (job Job) execute(ctx context.Context, s *session.Session, loader *files.Loader) (rejected bool, err error) {
	queries, err := job.queries(ctx, s.Pool)
	if err != nil {
		return false, err
	}
	err = s.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return output.Check(ctx, conn.Conn().PgConn(), job.Format, queries)
	})
	if err != nil {
		return false, err
	}

	if err := job.load(ctx, s, loader); err != nil {
		return false, err
	}
	if rejected, err = loader.Report(ctx, s.Pool); err != nil {
		return false, err
	}
	joins, err := status.Joins(ctx, s.Pool)
	if err != nil {
		return false, err
	}
	for _, join := range joins {
		fmt.Fprintln(job.Stderr, join.Summary())
		rejected = rejected || join.Ledger.Rejected > 0
		for _, target := range join.Targets {
			for _, fault := range target.Faults() {
				fmt.Fprintln(job.Stderr, term.Printable(fault))
				rejected = true
			}
		}
	}

	var rows atomic.Int64
	if job.Output != "" {
		defer job.Stderr.Show(func() string { return "writing " + job.Output + ": " + term.Count(rows.Load(), "row") })()
	}
	// On a connection of its own, nothing that the user's queries set can reach the pool.
	conn, err := pgx.ConnectConfig(ctx, s.Pool.Config().ConnConfig)
	if err != nil {
		return false, err
	}
	defer conn.Close(ctx)
	printer := output.Printer{Format: job.Format, Spreadsheet: job.Spreadsheet, Notes: job.Stderr, Rows: &rows}
	return rejected, printer.Print(ctx, conn.PgConn(), job.Stdout, queries)
}

// load joins events while they are being published, then finishes the joins.
func (job Job) load(ctx context.Context, s *session.Session, loader *files.Loader) error {
	defer job.Stderr.Show(func() string { return loader.Progress() + worker.Joined(ctx, s.Pool) })()

	// The loader gives the same warnings, and for the whole input.
	w := ingest.New(ingest.Config{Pool: s.Pool, JetStream: s.JetStream, Log: job.Log, QuietInput: true})
	group, groupCtx := errgroup.WithContext(ctx)
	whileLoading, loaded := context.WithCancel(groupCtx)
	group.Go(func() error { return w.Run(whileLoading) })
	group.Go(func() error {
		defer loaded()
		if err := loader.Load(groupCtx, s.JetStream, s.TableWriter()); err != nil {
			return err
		}
		return w.Drain(groupCtx, ingest.DrainOptions{Final: true})
	})
	return group.Wait()
}

func (job Job) queries(ctx context.Context, pool *pgxpool.Pool) ([]output.Query, error) {
	var queries []output.Query
	for _, sql := range job.Queries {
		queries = append(queries, output.Query{SQL: sql})
	}
	if len(queries) > 0 {
		return queries, nil
	}
	for _, join := range job.Definition.Joins {
		shown, err := export.Views(ctx, pool, join)
		if err != nil {
			return nil, err
		}
		if job.Format == output.Table {
			queries = append(queries, shown...)
		} else if len(shown) > 0 {
			queries = shown[:1] // a file has one shape
		}
	}
	if len(queries) == 0 {
		const advice = "no join has results, a view or a table to print: name one with --query"
		if job.Format != output.Table {
			return nil, errors.New(advice)
		}
		fmt.Fprintln(job.Stderr, advice)
	}
	return queries, nil
}
