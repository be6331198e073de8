package runner

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/output"
	"github.com/pgjoin/pgjoin/internal/progress"
	"github.com/pgjoin/pgjoin/internal/status"
	"github.com/pgjoin/pgjoin/migrations"
)

//go:embed relations.sql
var relationsSQL string

// ExportJob is one `pgjoin export`.
type ExportJob struct {
	DatabaseURL string
	// Name is JOIN or JOIN.VIEW.
	Name        string
	Format      output.Format
	Spreadsheet bool
	// Output is the file to write in place of Stdout.
	Output string
	Stdout io.Writer
	Stderr *progress.Meter
}

// Export writes one of a join's views as of one moment.
func Export(ctx context.Context, job ExportJob) error {
	pool, err := ingest.OpenPool(ctx, job.DatabaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("connect to Postgres: %w", err)
	}
	defer conn.Release()
	if _, err := migrations.CheckCompatible(ctx, conn); err != nil {
		return err
	}
	query, err := findView(ctx, conn, job.Name)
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
	stop := job.Stderr.Show(func() string { return "exporting " + query.Title + ": " + output.Count(rows.Load(), "row") })
	defer stop()
	printer := output.Printer{Format: job.Format, Spreadsheet: job.Spreadsheet, Notes: job.Stderr, Rows: &rows}
	if err := printer.Print(ctx, conn.Conn().PgConn(), job.Stdout, []output.Query{query}); err != nil || file == nil {
		return err
	}
	if err := file.Commit(); err != nil {
		return err
	}
	stop()
	fmt.Fprintf(job.Stderr, "wrote %s of %s to %s\n", output.Count(rows.Load(), "row"), query.Title, job.Output)
	return nil
}

// findView resolves JOIN.VIEW, or JOIN if that has one obvious view.
func findView(ctx context.Context, db migrations.Querier, name string) (output.Query, error) {
	join, view, named := strings.Cut(name, ".")
	ledgers, err := status.Ledgers(ctx, db)
	if err != nil {
		return output.Query{}, fmt.Errorf("list the joins: %w", err)
	}
	if len(ledgers) == 0 {
		return output.Query{}, errors.New("the database holds no joins: run `pgjoin migrate up`")
	}
	var joins []string
	for _, ledger := range ledgers {
		joins = append(joins, ledger.Join)
	}
	if !slices.Contains(joins, join) {
		return output.Query{}, fmt.Errorf("there is no join named %q: the database has %s", join, strings.Join(joins, ", "))
	}

	found, err := relationsOf(ctx, db, join)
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
			return selectFrom(join, view, "*"), nil
		}
		names = append(names, join+"."+relation.Name)
	}
	return output.Query{}, fmt.Errorf("%s has no view named %q: export one of %s", join, view, strings.Join(names, ", "))
}

type relation struct {
	Name   string
	IsView bool
}

func relationsOf(ctx context.Context, db migrations.Querier, join string) ([]relation, error) {
	rows, _ := db.Query(ctx, relationsSQL, join)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
	if err != nil {
		return nil, fmt.Errorf("list the views of %s: %w", join, err)
	}
	return found, nil
}

// outcomes picks what a join is for: its results, else its other views, else a custom join's tables.
func outcomes(relations []relation) []string {
	var views, tables []string
	for _, r := range relations {
		switch {
		case r.Name == "results":
			return []string{r.Name}
		case r.Name == "pending" || r.Name == "changes" || r.Name == "dead_letters":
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

func selectFrom(join, view, columns string) output.Query {
	return output.Query{Title: join + "." + view, SQL: "SELECT " + columns + " FROM " + pgx.Identifier{join, view}.Sanitize()}
}
