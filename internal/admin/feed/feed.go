// Package feed reads a join's changes after a cursor, for the HTTP route and for Go programs.
package feed

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	pollEvery = 250 * time.Millisecond
	// A batch of changes ends at either of these.
	batchRows, batchBytes = 1000, 1 << 20
)

//go:embed changes.sql
var changesSQL string

// ErrNone follows the name of a join that records no changes.
var ErrNone = errors.New("has no feed; turn on `changes` in its definition")

// GoneError says why a reader cannot go on from its cursor.
type GoneError string

func (e GoneError) Error() string { return string(e) }

// Change is a row of a join's `changes` view.
type Change struct {
	Partition int
	Seq       int64
	JSON      string
	// Bytes is the size of the whole change, even if JSON lacks its fields.
	Bytes int
}

// Read gives the cursor that from stands for, and the next changes after it. It needs a transaction with one snapshot.
// A change of more than rowBytes comes without its fields.
func Read(ctx context.Context, tx pgx.Tx, join, from string, rowBytes int) (Cursor, []Change, error) {
	heads, err := Heads(ctx, tx, join)
	if err != nil {
		return Cursor{}, nil, err
	}
	cursor, err := place(ctx, tx, join, from, heads)
	if err != nil {
		return Cursor{}, nil, err
	}
	changes, err := changesBetween(ctx, tx, join, cursor, heads, rowBytes)
	return cursor, changes, err
}

// Wait is for a reader that has caught up. It returns true when it is time to read again, or false when ctx ends.
func Wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pollEvery):
		return true
	}
}

func changesBetween(ctx context.Context, tx pgx.Tx, join string, cursor, heads Cursor, rowBytes int) ([]Change, error) {
	const foreign = GoneError("the cursor is of another feed, or this one has started over")
	if cursor.feed != heads.feed || len(cursor.seqs) != len(heads.seqs) {
		return nil, foreign
	}
	var behind []int
	for partition, seq := range cursor.seqs {
		if seq > heads.seqs[partition] {
			return nil, foreign
		}
		if seq < heads.seqs[partition] {
			behind = append(behind, partition)
		}
	}
	var changes []Change
	var bytes int
	for _, partition := range behind {
		after, share := cursor.seqs[partition], min(bytes+1+batchBytes/len(behind), batchBytes)
		last := min(heads.seqs[partition], after+int64(1+batchRows/len(behind)))
		// Only reading a change tells its size, so the pages start small.
		for limit := int64(1); after < last && bytes < share; limit *= 4 {
			rows, _ := tx.Query(ctx, ofView(changesSQL, join), partition, after, min(limit, last-after), rowBytes)
			var c Change
			from := after
			_, err := pgx.ForEachRow(rows, []any{&c.Partition, &c.Seq, &c.JSON, &c.Bytes}, func() error {
				if c.Seq == after+1 && bytes < share {
					changes, after, bytes = append(changes, c), c.Seq, bytes+c.Bytes
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			// A feed has no gaps, and expires from its oldest end.
			if after == cursor.seqs[partition] {
				return nil, GoneError(fmt.Sprintf("the cursor has expired: ttl.changes has removed change %d of partition %d", after+1, partition))
			}
			if after == from {
				break
			}
		}
	}
	return changes, nil
}
