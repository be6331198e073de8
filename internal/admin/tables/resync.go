// Package tables holds what an operator does with the user's own tables: declaring one, and having it read again.
package tables

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

// Resync reads the tables again that have one of the names, or whose event or join has. With no names it reads all.
func Resync(ctx context.Context, url string, names []string, w io.Writer, meter *term.Meter) error {
	pool, err := conn.Postgres(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	joins, err := procedures.Load(ctx, pool)
	if err != nil {
		return err
	}
	mirrors, err := choose(joins, names)
	if err != nil {
		return err
	}
	defer meter.Show(func() string { return "resyncing" + Progress(ctx, pool) })()
	for _, mirror := range mirrors {
		changes, err := resync(ctx, mirror)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%s: read again, with %s for its joins\n", term.Printable(mirror.Table.String()), term.Count(changes, "change"))
	}
	return nil
}

func choose(joins []*procedures.Join, names []string) (chosen []procedures.Mirror, err error) {
	var known, matched []string
	for _, join := range joins {
		for _, mirror := range join.Mirrors() {
			own := []string{mirror.Table.String(), mirror.Table.Name, mirror.Event, join.Name}
			known, matched = append(known, own[0]), append(matched, own...)
			wanted := len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(own, name) })
			if wanted && !slices.ContainsFunc(chosen, mirror.Is) {
				chosen = append(chosen, mirror)
			}
		}
	}
	if len(known) == 0 {
		return nil, errors.New("no join reads a table")
	}
	for _, name := range names {
		if !slices.Contains(matched, name) {
			return nil, fmt.Errorf("no join reads a table as %q; they read %s", name, strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
		}
	}
	return chosen, nil
}

// resync does the reading itself, beside any worker. If it is interrupted, a worker finishes that.
func resync(ctx context.Context, mirror procedures.Mirror) (changes int64, err error) {
	start, err := mirror.Resync(ctx)
	for head := (procedures.MirrorHead{}); err == nil && !head.Complete; {
		head, err = mirror.Capture(ctx, true)
		changes = int64(head.Seq - start)
	}
	return changes, err
}

// Progress describes the tables that are being read as a whole, or nothing.
func Progress(ctx context.Context, pool *pgxpool.Pool) (text string) {
	rows, _ := pool.Query(ctx, "SELECT DISTINCT table_name, rows_read, rows_estimate FROM pgjoin.tables WHERE rows_read IS NOT NULL ORDER BY 1")
	defer rows.Close()
	var name string
	var read, estimate int64
	for rows.Next() && rows.Scan(&name, &read, &estimate) == nil {
		text += fmt.Sprintf("; read %s of about %s of %s", term.Number(read), term.Count(estimate, "row"), term.Printable(name))
	}
	return text
}
