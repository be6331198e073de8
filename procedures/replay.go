package procedures

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// Locked is a join all of whose partitions one transaction holds, so that no position moves.
type Locked struct {
	// Positions are by lane, then by partition.
	Positions [][]catalog.Position

	join *Join
	tx   pgx.Tx
}

// Lock holds back the join's batches until tx ends. It returns ErrRefused if the definition has changed.
func (j *Join) Lock(ctx context.Context, tx pgx.Tx) (*Locked, error) {
	if _, err := tx.Exec(ctx, "SELECT pgjoin._lock_join($1)", j.Name); err != nil {
		return nil, err
	}
	if _, err := tx.Exec(ctx, "SELECT pgjoin._lock($1, 0, $2, 0)", j.Name, j.Generation); err != nil {
		return nil, classify(err)
	}
	locked := &Locked{join: j, tx: tx}
	for lane := range j.Spec.Lanes {
		positions, err := j.positions(ctx, tx.Query, lane)
		if err != nil {
			return nil, err
		}
		locked.Positions = append(locked.Positions, positions)
	}
	return locked, nil
}

// Inject applies events to a partition where it stands on a lane, and moves no position or clock.
// After a *DataError the transaction must go back to a savepoint.
func (l *Locked) Inject(ctx context.Context, lane, partition int, events []*Event) error {
	return l.InjectBatch(ctx, lane, partition, Batch{Events: events})
}

// InjectBatch is Inject for a batch's events and counts.
func (l *Locked) InjectBatch(ctx context.Context, lane, partition int, batch Batch) error {
	at := l.Positions[lane][partition]
	batch.Partition, batch.Lane, batch.From, batch.To = partition, lane, at, at
	for more := true; more; batch.Events, batch.Applied, batch.Duplicate = nil, 0, 0 {
		var err error
		if more, err = l.Apply(ctx, &batch); err != nil {
			return fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return nil
}

// Settle is Join.Settle within the transaction.
func (l *Locked) Settle(ctx context.Context) error {
	return l.join.Settle(ctx, l.Apply)
}

// Apply is Join.Apply within the transaction.
func (l *Locked) Apply(ctx context.Context, batch *Batch) (more bool, err error) {
	return l.join.apply(ctx, l.tx.Conn().PgConn(), batch)
}
