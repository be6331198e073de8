package pgjoin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/admin/feed"
	"github.com/pgjoin/pgjoin/internal/conn"
)

// Position is a place in a join's feed, as text to save. The empty Position is before the oldest change that the feed still has.
// The HTTP route for changes takes the same text as its cursor.
type Position string

// ErrPositionGone means that a feed no longer has all the changes after a position: `ttl.changes` has removed some, or the
// feed has started over. Read the results again, and follow from their [CurrentPosition].
var ErrPositionGone = errors.New("the feed cannot be followed from this position")

// Change is a row that has entered or left a join's results, or one of its aggregates.
//
// An update is the removal of the old row and the addition of the new one. If the two are in different partitions, they come in either
// order. So to keep a copy, add up Diff for each whole row, and do not delete by a key.
type Change struct {
	// Relation is "results", or the name of an aggregate.
	Relation string
	// Diff is 1 for an added row, and -1 for a removed one.
	Diff int
	// Fields is the row as a JSON object.
	Fields json.RawMessage
	// At is the stream time of the change. It is zero for one that came before the join had read anything.
	At time.Time
	// Partition and Seq are its place in the feed. The changes of a partition, and so of a join key, come in order.
	Partition int
	Seq       int64
	// Position is where to follow from once this change has been dealt with.
	Position Position
}

// Follow calls handle with each change of a join's feed after a position, one at a time, and then waits for more.
// The join needs `changes` in its definition. To handle each change exactly once, save its Position in the transaction of its effect.
//
// Follow returns nil when ctx ends. Otherwise it returns the first error of handle or of the database, and can be called again
// with the last position that was saved. It holds no connection while handle runs.
func Follow(ctx context.Context, pool *pgxpool.Pool, join string, from Position, handle func(Change) error) error {
	for ctx.Err() == nil {
		cursor, changes, err := readFeed(ctx, pool, join, from)
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("follow %s: %w", join, err)
		}
		for i := 0; i < len(changes) && ctx.Err() == nil; i++ {
			cursor.Pass(changes[i])
			if err := deliver(changes[i], cursor, handle); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
				return err
			}
		}
		if from = Position(cursor.String()); len(changes) == 0 {
			feed.Wait(ctx)
		}
	}
	return nil
}

func readFeed(ctx context.Context, pool *pgxpool.Pool, join string, from Position) (cursor feed.Cursor, changes []feed.Change, err error) {
	err = pgx.BeginTxFunc(ctx, pool, conn.Snapshot, func(tx pgx.Tx) (err error) {
		cursor, changes, err = feed.Read(ctx, tx, join, cmp.Or(string(from), feed.Start), math.MaxInt32)
		return err
	})
	if _, gone := errors.AsType[feed.GoneError](err); gone {
		err = fmt.Errorf("%w: %w", ErrPositionGone, err)
	} else if errors.Is(err, feed.ErrMalformed) {
		err = fmt.Errorf("%q is not the position of a change", from)
	}
	return cursor, changes, err
}

func deliver(stored feed.Change, after feed.Cursor, handle func(Change) error) error {
	var row struct {
		Relation string
		Diff     int
		Fields   json.RawMessage
		// It is infinite if the join has had no stream time yet.
		At pgtype.Timestamptz
	}
	if err := json.Unmarshal([]byte(stored.JSON), &row); err != nil {
		return fmt.Errorf("read change %d of partition %d: %w", stored.Seq, stored.Partition, err)
	}
	if row.Diff == 0 {
		return nil // An erasure has blanked it.
	}
	return handle(Change{row.Relation, row.Diff, row.Fields, row.At.Time.UTC(), stored.Partition, stored.Seq, Position(after.String())})
}

// CurrentPosition gives the position after the last change that a transaction sees. If the transaction is REPEATABLE READ, the
// join's results in it are exactly those of that position, so a copy of them can be kept current by following from there.
func CurrentPosition(ctx context.Context, tx pgx.Tx, join string) (Position, error) {
	heads, err := feed.Heads(ctx, tx, join)
	if err != nil {
		return "", err
	}
	return Position(heads.String()), nil
}
