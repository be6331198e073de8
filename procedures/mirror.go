package procedures

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
)

// FollowTables ends a migration that changes a join which reads a table.
const FollowTables = `-- Checks the tables that the joins read, and gives each a trigger that notes the ids of the rows that are written.
SELECT pgjoin._follow_tables();`

// Mirror is the copy of a table through which a lane reads it.
type Mirror struct {
	Table definition.Table
	Event string

	name string
	join *Join
}

// MirrorHead is where a mirror ended at one moment.
type MirrorHead struct {
	Seq uint64
	// Complete says that it had all that was committed before At.
	Complete bool
	At       time.Time
}

// RowChange has a row as JSON before and after a change. Either is nil where there was none.
type RowChange struct {
	Seq           uint64
	Before, After []byte
}

// MirrorOf gives the one that a lane reads.
func (j *Join) MirrorOf(lane catalog.Lane) Mirror {
	event := j.Spec.Inputs[lane.Inputs[0]].Event
	return Mirror{event.Table, event.Name, lane.Mirror, j}
}

// Mirrors lists those of the tables that the join reads.
func (j *Join) Mirrors() (all []Mirror) {
	for _, lane := range j.Spec.Lanes {
		if lane.Mirror != "" {
			all = append(all, j.MirrorOf(lane))
		}
	}
	return all
}

// Is reports whether two joins have the same mirror.
func (m Mirror) Is(other Mirror) bool { return m.name == other.name }

// Capture takes some of the table's changes into the mirror. A thorough call also notices those that no trigger sees, such as
// a TRUNCATE, and frees the versions that every join has passed.
func (m Mirror) Capture(ctx context.Context, thorough bool) (head MirrorHead, err error) {
	batch := conn.Batch()
	batch.Queue("SELECT * FROM pgjoin._capture($1, $2)", m.name, thorough).QueryRow(func(row pgx.Row) error {
		return row.Scan(&head.Seq, &head.Complete, &head.At)
	})
	if err := m.join.pool.SendBatch(ctx, batch).Close(); err != nil {
		return head, fmt.Errorf("read table %s: %w", m.Table, classify(err))
	}
	return head, nil
}

// Read gives the changes after one and up to another: at most limit, and no more once they have maxBytes.
func (m Mirror) Read(ctx context.Context, after, until uint64, limit, maxBytes int) (page []RowChange, err error) {
	rows, _ := m.join.pool.Query(ctx, "SELECT * FROM pgjoin._read_mirror($1, $2, $3, $4)", m.name, after, until, limit)
	defer rows.Close()
	for bytes := 0; bytes < maxBytes && rows.Next(); {
		var change RowChange
		if err := rows.Scan(&change.Seq, &change.Before, &change.After); err != nil {
			return nil, err
		}
		page, bytes = append(page, change), bytes+len(change.Before)+len(change.After)
	}
	rows.Close()
	return page, rows.Err()
}

// Resync has the calls of Capture that follow read the whole table again. It returns the last change before that.
func (m Mirror) Resync(ctx context.Context) (head uint64, err error) {
	return conn.Value[uint64](ctx, m.join.pool, "SELECT pgjoin._resync($1)", m.name)
}

// Verify compares the mirror with its table.
func (m Mirror) Verify(ctx context.Context) (check Check, err error) {
	err = pgx.BeginTxFunc(ctx, m.join.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 0"); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, "SELECT * FROM pgjoin._verify_mirror($1)", m.name)
		check, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[Check])
		return err
	})
	return check, err
}

// TablesSuffice reports whether the database has joins, and none of them needs NATS.
func TablesSuffice(ctx context.Context, db migrations.Querier) (bool, error) {
	joins, err := Catalog(ctx, db)
	return len(joins) > 0 && !slices.ContainsFunc(joins, func(j Entry) bool { return j.Spec.NeedsNATS() }), err
}
