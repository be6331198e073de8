package procedures

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// Seeding is how far a successor has got with starting from its join's stored rows. It is empty for one that reads the stream.
type Seeding string

// The stages of Seeding.
const (
	RowsWanted Seeding = "wanted"
	RowsCopied Seeding = "copied"
	RowsJoined Seeding = "done"
)

// ErrHoldEnded means that workers may have gone on with a join that was to stand still.
var ErrHoldEnded = errors.New("the join did not stand still for long enough")

// Past is what a join's row in the catalog says of how it came by its rows.
type Past struct {
	Seeding Seeding `json:"seeding"`
	// Erased says that rows have been erased whose messages may still be in the stream.
	Erased bool `json:"erased"`
}

// Past reads it. The first release's schema has none.
func (j *Join) Past(ctx context.Context) (Past, error) {
	return conn.Value[Past](ctx, j.pool, "SELECT to_jsonb(j) - 'spec' FROM pgjoin._joins j WHERE name = $1", j.Name)
}

// HasLostRows reports whether the join may have had rows that have since expired.
func (j *Join) HasLostRows(ctx context.Context) (bool, error) {
	return conn.Value[bool](ctx, j.pool, "SELECT pgjoin._has_lost_rows($1)", j.Name)
}

// CopyRows puts by, for the join's successor, what the join has stored, and returns how many frozen results that has. The join must
// be held. It is released as soon as the copy has its snapshot.
func (j *Join) CopyRows(ctx context.Context, seed catalog.Seed) (frozen int64, err error) {
	if err := conn.Exec(ctx, j.pool, "SELECT pgjoin._keep_cutoff($1), pgjoin._copy_leases($1, $2)", j.Name, seed.Lanes); err != nil {
		return 0, err
	}
	err = pgx.BeginTxFunc(ctx, j.pool, conn.Snapshot, func(tx pgx.Tx) error {
		var held bool
		err := tx.QueryRow(ctx, "SELECT generation = $2 AND held_until > clock_timestamp() FROM pgjoin._joins WHERE name = $1", j.Name, j.Generation).Scan(&held)
		if err == nil && !held {
			err = ErrHoldEnded
		}
		if err == nil {
			err = j.Release(ctx)
		}
		if err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT pgjoin._copy_rows($1, $2, $3, $4)", j.Name, seed.Inputs, seed.Lanes, seed.Frozen).Scan(&frozen)
	})
	return frozen, err
}

// Seed has a partition of a successor take in some of the rows that were put by for it, and returns how many. With none left it
// emits what is due.
func (j *Join) Seed(ctx context.Context, partition int) (int, error) {
	count, err := conn.Value[int](ctx, j.pool, "SELECT pgjoin._seed_chunk($1, $2, $3)", j.Name, partition, j.Generation)
	return count, classify(err)
}

// EndSeeding removes what a successor had for that. One that has copied no rows then reads its streams from the start.
func (j *Join) EndSeeding(ctx context.Context) error {
	return conn.Exec(ctx, j.pool, "SELECT pgjoin._end_seeding($1)", j.Name)
}
