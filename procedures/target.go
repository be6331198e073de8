package procedures

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// Target is an `into` table.
type Target struct {
	catalog.Target
	join *Join
}

// Targets lists the tables that are kept equal to the join's views. A successor has none until it has taken its join's place.
func (j *Join) Targets() (all []Target) {
	for _, target := range j.Spec.Targets {
		if !strings.HasSuffix(j.Name, NextSuffix) {
			all = append(all, Target{target, j})
		}
	}
	return all
}

// Haste says what a write to a Target need not wait for.
type Haste struct {
	// Retry tries the refused rows again now. AtRest vouches that no row is on its way between two partitions.
	Retry, AtRest bool
}

// TargetProgress is what is left after a write.
type TargetProgress struct {
	// More can be done at once.
	More bool
	// FirstWait and LastWait are the first and the last stream time for which a row waits. They are zero if none does,
	// and only the last is zero while the whole table waits.
	FirstWait, LastWait time.Time
}

// Write brings the table a step nearer to its view. A row that the table refuses is no error: pgjoin.refused_rows has it.
func (t Target) Write(ctx context.Context, haste Haste) (progress TargetProgress, err error) {
	var first, last pgtype.Timestamptz
	var fault, code pgtype.Text
	batch := conn.Batch()
	batch.Queue("SELECT * FROM pgjoin._write_target($1, $2, $3, $4)", t.join.Name, t.Relation, haste.Retry, haste.AtRest).
		QueryRow(func(row pgx.Row) error { return row.Scan(&progress.More, &first, &last, &fault, &code) })
	if err = t.join.pool.SendBatch(ctx, batch).Close(); err == nil && fault.Valid {
		err = &pgconn.PgError{Severity: "ERROR", Code: code.String, Message: fault.String}
	}
	if err != nil {
		return progress, fmt.Errorf("write to %s: %w", t.Table, err)
	}
	progress.FirstWait, progress.LastWait = finite(first), finite(last)
	return progress, nil
}

// Resync has the calls of Write that follow compare the whole table with its view.
func (t Target) Resync(ctx context.Context) error {
	return conn.Exec(ctx, t.join.pool, "SELECT pgjoin._resync_target($1, $2)", t.join.Name, t.Relation)
}

// Flush writes until the table has all that its view had at the start, but for the rows that it refuses. It reports false if
// some of that waits for stream time. Call it again with the same deadline, which starts as zero.
func (t Target) Flush(ctx context.Context, haste Haste, deadline *time.Time) (done bool, err error) {
	progress := TargetProgress{More: true}
	for progress.More {
		if progress, err = t.Write(ctx, haste); err != nil {
			return false, err
		}
	}
	if deadline.IsZero() {
		*deadline = progress.LastWait
	}
	return progress.FirstWait.IsZero() || !deadline.IsZero() && progress.FirstWait.After(*deadline), nil
}
