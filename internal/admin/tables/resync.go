// Package tables holds what an operator does with the user's own tables: declaring one, and having it read again.
package tables

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/procedures"
)

// Resync reads the tables again that have one of the names, or whose event or join has. With no names it reads all.
// An `into` table is compared with its view.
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
	mirrors, targets, err := choose(joins, names)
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
	for _, target := range targets {
		if err := target.Resync(ctx); err != nil {
			return err
		}
		// What has to wait for stream time is left to the workers.
		if _, err := target.Flush(ctx, procedures.Haste{Retry: true}, new(time.Time)); err != nil {
			return err
		}
		fmt.Fprintf(w, "%s: compared with its results, and mended where it differed\n", term.Printable(target.Table.String()))
	}
	return nil
}

func choose(joins []*procedures.Join, names []string) (mirrors []procedures.Mirror, targets []procedures.Target, err error) {
	var known, matched []string
	isWanted := func(own ...string) bool {
		known, matched = append(known, own[0]), append(matched, own...)
		return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(own, name) })
	}
	for _, join := range joins {
		for _, mirror := range join.Mirrors() {
			if isWanted(mirror.Table.String(), mirror.Table.Name, mirror.Event, join.Name) && !slices.ContainsFunc(mirrors, mirror.Is) {
				mirrors = append(mirrors, mirror)
			}
		}
		for _, target := range join.Targets() {
			if isWanted(target.Table.String(), target.Table.Name, join.Name) {
				targets = append(targets, target)
			}
		}
	}
	if len(known) == 0 {
		return nil, nil, errors.New("no join reads a table or writes to one")
	}
	for _, name := range names {
		if !slices.Contains(matched, name) {
			return nil, nil, fmt.Errorf("no join reads a table as %q, or writes to one; the tables are %s",
				name, strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
		}
	}
	return mirrors, targets, nil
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
