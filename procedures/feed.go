package procedures

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// FeedHead is where a partition's feed ended at one moment.
type FeedHead struct {
	Seq uint64
	// StreamTime is the partition's. No later row has an earlier one.
	StreamTime time.Time
	// SeenAt is that moment, by the database's clock.
	SeenAt time.Time
}

// FeedRow is a row of an upstream feed, as an event of the join that reads it.
type FeedRow struct {
	Seq uint64
	// At dates the row. StreamTime is that of the upstream's slowest lane, and zero if that had none yet.
	At, StreamTime time.Time
	// Wanted is false for a row of a relation that no side reads, which has nothing more.
	Wanted bool
	Event  catalog.Event
	// NullField names the first key or time field that is null, if any. KeyJSON is set with it.
	NullField string
	KeyJSON   []byte
	// Body is the row as JSON.
	Body []byte
}

// FeedHeads gives the end of each partition of an upstream's feed.
func (j *Join) FeedHeads(ctx context.Context, upstream string) ([]FeedHead, error) {
	rows, _ := j.pool.Query(ctx,
		`SELECT feed_seq, stream_time, now() FROM pgjoin._partitions WHERE join_name = $1 ORDER BY partition`, upstream)
	heads, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (head FeedHead, err error) {
		var streamTime pgtype.Timestamptz
		err = row.Scan(&head.Seq, &streamTime, &head.SeenAt)
		head.StreamTime = finite(streamTime)
		return head, err
	})
	if err != nil {
		return nil, fmt.Errorf("look at the feed of %s: %w", upstream, err)
	}
	return heads, nil
}

// ReadFeed gives the rows of a chain's lane that follow a sequence: at most limit, and no more once they have maxBytes.
func (j *Join) ReadFeed(ctx context.Context, lane int, after uint64, limit, maxBytes int) (page []FeedRow, err error) {
	spec := j.Spec.Lanes[lane]
	batch := conn.Batch()
	// The first release's function takes the session's zone for the times in a dead letter's key.
	batch.Queue(`SELECT set_config('timezone', 'UTC', true)`)
	call := "SELECT * FROM " + pgx.Identifier{j.Name, "_read_feed"}.Sanitize() + "($1, $2, $3, $4)"
	batch.Queue(call, spec.Upstream, spec.Partition, after, limit).Query(func(rows pgx.Rows) error {
		for bytes := 0; bytes < maxBytes && rows.Next(); {
			row, err := scanFeedRow(rows)
			if err != nil {
				return err
			}
			page = append(page, row)
			bytes += len(row.Body) + len(row.Event.Fields)
		}
		rows.Close()
		return rows.Err()
	})
	if err := j.pool.SendBatch(ctx, batch).Close(); err != nil {
		return nil, fmt.Errorf("read the feed of %s: %w", spec.Upstream, err)
	}
	return page, nil
}

func scanFeedRow(rows pgx.Rows) (row FeedRow, err error) {
	var (
		at, streamTime pgtype.Timestamptz
		input          pgtype.Int4
		nullField      pgtype.Text
	)
	e := &row.Event
	err = rows.Scan(&row.Seq, &at, &streamTime, &input, &e.Delete, &e.Keys[0], &e.Keys[1], &e.ID, &e.Fields,
		&nullField, &row.KeyJSON, &row.Body)
	row.At, row.StreamTime, row.NullField = finite(at), finite(streamTime), nullField.String
	row.Wanted, e.Input = input.Valid, int(input.Int32)
	return row, err
}

// QuietElsewhere gives each different Position.Quiet that the join's other lanes have saved.
func (j *Join) QuietElsewhere(ctx context.Context, lane int) ([][4]int64, error) {
	rows, _ := j.pool.Query(ctx,
		`SELECT DISTINCT quiet FROM pgjoin._positions WHERE join_name = $1 AND lane <> $2 ORDER BY 1`, j.Name, lane)
	memories, err := pgx.CollectRows(rows, pgx.RowTo[[4]int64])
	if err != nil {
		return nil, fmt.Errorf("load the other lanes of %s: %w", j.Name, err)
	}
	return memories, nil
}
