package procedures

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// Check is the outcome of verifying one of a query's tables.
type Check struct {
	// Table says what it holds.
	Table string
	// Skipped says why it could not be checked, if so.
	Skipped             string
	Missing, Unexpected int64
	// Rows spells the first of those.
	Rows []string
}

const verifyAttempts = 10

// Verify recomputes each of a query's tables from those before it. It first holds the workers back and takes the rows that
// are between two steps through the rest, and then reads in a snapshot from just after that.
func (j *Join) Verify(ctx context.Context) ([]Check, error) {
	for range verifyAttempts {
		var checks []Check
		var quiet bool
		err := pgx.BeginTxFunc(ctx, j.pool, conn.Writing, func(tx pgx.Tx) (err error) {
			if quiet, err = j.quieten(ctx, tx); err != nil || !quiet {
				return err
			}
			if _, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 0"); err != nil {
				return err
			}
			rows, _ := tx.Query(ctx, "SELECT * FROM "+pgx.Identifier{j.Name, "_verify"}.Sanitize()+"()")
			checks, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Check])
			return err
		})
		if err != nil || quiet {
			return checks, err
		}
	}
	return nil, errors.New("rows were between two steps each time; pause the join, and try again")
}

// quieten leaves tx reading a state in which no row is between two steps, or reports false if a worker came first.
func (j *Join) quieten(ctx context.Context, tx pgx.Tx) (quiet bool, err error) {
	locked, err := j.Lock(ctx, tx)
	if err == nil {
		err = locked.Settle(ctx)
	}
	var distributed bool
	if err == nil {
		err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')").Scan(&distributed)
	}
	// Citus has no snapshot of all nodes, so there the locks are kept.
	if err != nil || distributed {
		return true, err
	}
	before, err := j.calls(ctx, tx)
	if err == nil {
		// One round trip, so that a worker has next to no time to commit before the snapshot is taken.
		_, err = tx.Exec(ctx, "COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT")
	}
	if err != nil {
		return false, err
	}
	after, err := j.calls(ctx, tx)
	return after == before, err
}

func (j *Join) calls(ctx context.Context, tx pgx.Tx) (count int64, err error) {
	err = tx.QueryRow(ctx, "SELECT sum(calls) FROM pgjoin._partitions WHERE join_name = $1", j.Name).Scan(&count)
	return count, err
}
