// Package export writes a join's views to files.
package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
	"github.com/pgjoin/pgjoin/procedures"
)

// Job is one `pgjoin export`.
type Job struct {
	DatabaseURL string
	// Name is JOIN or JOIN.VIEW.
	Name        string
	Format      output.Format
	Spreadsheet bool
	// Output is the file to write in place of Stdout.
	Output string
	Stdout io.Writer
	Stderr *term.Meter
}

// Run writes one of a join's views as of one moment.
func Run(ctx context.Context, job Job) error {
	pool, err := conn.Postgres(ctx, job.DatabaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	query, err := findView(ctx, pool, job.Name)
	if err != nil {
		return err
	}
	var file *output.File
	if job.Output != "" {
		if file, err = output.Create(job.Output); err != nil {
			return err
		}
		defer file.Discard()
		job.Stdout = file
	}

	var rows atomic.Int64
	stop := job.Stderr.Show(func() string { return "exporting " + query.Title + ": " + term.Count(rows.Load(), "row") })
	defer stop()
	printer := output.Printer{Format: job.Format, Spreadsheet: job.Spreadsheet, Notes: job.Stderr, Rows: &rows}
	// Behind PgBouncer, the printer's settings hold only within a transaction, and only a rollback keeps them from other clients.
	tx, err := pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	err = printer.Print(ctx, tx.Conn().PgConn(), job.Stdout, []output.Query{query})
	if err != nil || file == nil {
		return err
	}
	if err := file.Commit(); err != nil {
		return err
	}
	stop()
	fmt.Fprintf(job.Stderr, "wrote %s of %s to %s\n", term.Count(rows.Load(), "row"), query.Title, job.Output)
	return nil
}

// findView resolves JOIN.VIEW, or JOIN if that has one obvious view.
func findView(ctx context.Context, pool *pgxpool.Pool, name string) (output.Query, error) {
	join, view, named := strings.Cut(name, ".")
	installed, err := procedures.Find(ctx, pool, join)
	if missing, ok := errors.AsType[procedures.NoJoinError](err); ok && len(missing.Known) > 0 {
		err = fmt.Errorf("there is no join named %q: the database has %s", join, strings.Join(missing.Known, ", "))
	}
	if err != nil {
		return output.Query{}, err
	}
	found, err := procedures.Relations(ctx, pool, join)
	if err != nil {
		return output.Query{}, err
	}
	if outcomes := outcomes(found); !named && len(outcomes) == 1 {
		view = outcomes[0]
	} else if !named {
		view = "results"
	}
	var names []string
	for _, relation := range found {
		if relation.Name == view {
			return selectFrom(installed, view), nil
		}
		names = append(names, join+"."+relation.Name)
	}
	return output.Query{}, fmt.Errorf("%s has no view named %q: export one of %s", join, view, strings.Join(names, ", "))
}

// outcomes picks what a join is for: its results, else its other views, else a custom join's tables.
func outcomes(relations []procedures.Relation) []string {
	var views, tables []string
	for _, r := range relations {
		switch {
		case r.Name == "results":
			return []string{r.Name}
		case slices.Contains([]string{"pending", "changes", "dead_letters", "horizons"}, r.Name):
		case r.IsView:
			views = append(views, r.Name)
		default:
			tables = append(tables, r.Name)
		}
	}
	if len(views) > 0 {
		return views
	}
	return tables
}

func selectFrom(join *procedures.Join, view string) output.Query {
	return output.Query{
		Title: join.Name + "." + view, SQL: "SELECT * FROM " + pgx.Identifier{join.Name, view}.Sanitize(),
		Ordered: view == "results" && join.Spec.Query != nil && join.Spec.Query.Ordered,
	}
}

// Views lists what a join is for: its results and its aggregates. Only the database knows what a hand-written join has.
func Views(ctx context.Context, pool *pgxpool.Pool, join definition.Join) (queries []output.Query, err error) {
	installed, err := procedures.Find(ctx, pool, join.Name)
	if err != nil {
		return nil, err
	}
	var names []string
	if join.Kind == definition.Custom {
		found, err := procedures.Relations(ctx, pool, join.Name)
		if err != nil {
			return nil, err
		}
		names = outcomes(found)
	} else if join.StoreResults {
		names = []string{"results"}
	}
	for _, aggregate := range join.Aggregates {
		names = append(names, aggregate.Name)
	}
	for _, name := range names {
		queries = append(queries, selectFrom(installed, name))
	}
	return queries, nil
}
