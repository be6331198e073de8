package procedures

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/pgjoin/pgjoin/internal/conn"
)

// Relay is how far a join's feed has been published.
type Relay struct {
	// ID differs for a join that was dropped and created again.
	ID string
	// Skipping says that `from: now` has yet to pass over the backlog: what was stored by SkipUntil, which is zero
	// until a worker starts. BacklogRead says that every partition has got that far.
	Skipping, BacklogRead bool
	SkipUntil             time.Time
	// Cursors and Heads hold each partition's last published row and its last row.
	Cursors, Heads []uint64
	LastError      string
}

// Change is a row of a join's own feed.
type Change struct {
	Partition int
	Seq       uint64
	// Place is 1 for the row that follows its partition's cursor.
	Place    uint64
	Relation string
	Diff     int
	At       time.Time
	// Fields is JSON of Bytes bytes, or nil if that was too much.
	Fields []byte
	Bytes  int
}

// Publishes reports whether the join's feed goes to NATS. A successor's does not until it has taken its join's place.
func (j *Join) Publishes() bool {
	return j.Spec.Publish != nil && !strings.HasSuffix(j.Name, NextSuffix)
}

// Relay fails with ErrRefused once the join has been changed or dropped.
func (j *Join) Relay(ctx context.Context) (r Relay, err error) {
	var until pgtype.Timestamptz
	err = j.pool.QueryRow(ctx, `SELECT id::text, skipping, backlog_read, skip_until, cursors, heads, coalesce(last_error, '')
		FROM pgjoin._relay_states WHERE join_name = $1 AND generation = $2`, j.Name, j.Generation).
		Scan(&r.ID, &r.Skipping, &r.BacklogRead, &until, &r.Cursors, &r.Heads, &r.LastError)
	if errors.Is(err, pgx.ErrNoRows) {
		return r, fmt.Errorf("%w: the definition of %s has changed", ErrRefused, j.Name)
	}
	if err != nil {
		return r, fmt.Errorf("load how far the feed of %s is published: %w", j.Name, err)
	}
	r.SkipUntil = finite(until)
	return r, nil
}

// Unpublished gives up to `each` rows after each partition's cursor, in order within a partition, and no more once
// they have pageBytes. It leaves out the fields of a row that has more than rowBytes.
func (j *Join) Unpublished(ctx context.Context, relayID string, each, rowBytes, pageBytes int) (page []Change, err error) {
	rows, _ := j.pool.Query(ctx, `SELECT * FROM pgjoin._unpublished($1, $2, $3, $4)`, j.Name, relayID, each, rowBytes)
	defer rows.Close()
	for bytes := 0; bytes < pageBytes && rows.Next(); {
		var c Change
		var at pgtype.Timestamptz
		if rows.Scan(&c.Partition, &c.Seq, &c.Place, &c.Relation, &c.Diff, &at, &c.Fields, &c.Bytes) != nil {
			break // rows.Err has the cause.
		}
		c.At = finite(at)
		page = append(page, c)
		bytes += len(c.Fields)
	}
	rows.Close()
	if err := rows.Err(); err != nil {
		return nil, fmt.Errorf("read the feed of %s: %w", j.Name, err)
	}
	return page, nil
}

// Published raises each partition's cursor to a row that NATS has acknowledged.
func (j *Join) Published(ctx context.Context, relayID string, seqs []uint64) error {
	return j.writeRelay(ctx, `SELECT pgjoin._published($1, $2, $3)`, j.Name, relayID, seqs)
}

// MarkBacklog sets Relay.SkipUntil unless it is set. The zero time stands for the database's present.
func (j *Join) MarkBacklog(ctx context.Context, relayID string, until time.Time) error {
	return j.writeRelay(ctx, `UPDATE pgjoin._relays SET skip_until = coalesce(skip_until, $3, now()) WHERE join_name = $1 AND id = $2`,
		j.Name, relayID, pgtype.Timestamptz{Time: until, Valid: !until.IsZero()})
}

// SkipBacklog ends Relay.Skipping, and moves the cursors to the end of the feed if it did.
func (j *Join) SkipBacklog(ctx context.Context, relayID string) error {
	return j.writeRelay(ctx, `SELECT pgjoin._skip_backlog($1, $2)`, j.Name, relayID)
}

// SetRelayError shows a fault in pgjoin.feeds. An empty text clears it.
func (j *Join) SetRelayError(ctx context.Context, text string) error {
	return j.writeRelay(ctx, `UPDATE pgjoin._relays SET last_error = nullif($2, '')
		WHERE join_name = $1 AND last_error IS DISTINCT FROM nullif($2, '')`, j.Name, text)
}

func (j *Join) writeRelay(ctx context.Context, sql string, args ...any) error {
	if err := conn.Exec(ctx, j.pool, sql, args...); err != nil {
		return fmt.Errorf("record the publishing of the feed of %s: %w", j.Name, err)
	}
	return nil
}
