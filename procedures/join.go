// Package procedures turns a definition into SQL, and calls that SQL.
package procedures

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

// ErrRefused means that the position or the definition is not the one the caller expected.
// Nothing was written: load both again and go on from there.
var ErrRefused = errors.New("refused")

// DataError means that Postgres refused an event's data, so the same batch would fail again.
type DataError struct{ Cause *pgconn.PgError }

// Error is cut short, since Postgres quotes a value that it cannot convert in full.
func (e *DataError) Error() string { return fmt.Sprintf("%.1000s", e.Cause.Message) }

func (e *DataError) Unwrap() error { return e.Cause }

// TooManyVersions reports whether no event is at fault, but the batch changes one row too often, and has to be split.
func (e *DataError) TooManyVersions() bool { return e.Cause.Code == "54PJ1" }

// Reason is that of the dead letter of the event to blame.
func (e *DataError) Reason() catalog.Reason {
	if e.Cause.Code == "22PJ1" {
		return catalog.Late
	}
	return catalog.Failed
}

// Join calls the functions of one generation of one join. It is safe for concurrent use.
type Join struct {
	Name       string
	Generation int64
	Spec       catalog.Spec
	// Paused lasts until an operator ends it, and Held for the moments before a rebuild's swap. Either keeps workers off.
	Paused, Held bool
	// PassesTime says that a chain with timers waits for this join's stream time. Only Load sets it.
	PassesTime bool
	// Affinity, if set, chooses the connections for Apply and Sweep. Joins of one pool should share one.
	Affinity *Affinity

	pool *pgxpool.Pool
	// bare sends a call without conn.Overrides. From PostgreSQL 18 on they would make it part of a transaction block, which
	// Citus does not delegate.
	bare bool
}

// Positions gives a lane's position in each partition. Times that were never set are zero.
func (j *Join) Positions(ctx context.Context, lane int) ([]catalog.Position, error) {
	return j.positions(ctx, j.pool.Query, lane)
}

type queryFunc func(ctx context.Context, sql string, args ...any) (pgx.Rows, error)

func (j *Join) positions(ctx context.Context, query queryFunc, lane int) ([]catalog.Position, error) {
	if err := j.supported(); err != nil {
		return nil, err
	}
	// The first release's joins take messages whole, and may be on its schema, which lacks the column.
	within := "0, 0"
	if j.Spec.Versions.Wire > 1 {
		within = "coalesce(within[1], 0), coalesce(within[2], 0)"
	}
	rows, _ := query(ctx, `SELECT epoch, seq, stored_at, stream_time, clock_0, clock_1, quiet, `+within+`
		FROM pgjoin._positions WHERE join_name = $1 AND lane = $2 ORDER BY partition`, j.Name, lane)
	positions, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (catalog.Position, error) {
		var p catalog.Position
		var stored, stream pgtype.Timestamptz
		err := row.Scan(&p.Epoch, &p.Seq, &stored, &stream, &p.Clocks[0], &p.Clocks[1], &p.Quiet, &p.Within.Seq, &p.Within.Element)
		p.StoredAt, p.StreamTime = finite(stored), finite(stream)
		return p, err
	})
	if err != nil {
		return nil, fmt.Errorf("load the positions of %s: %w", j.Name, err)
	}
	if len(positions) != j.Spec.Partitions {
		return nil, fmt.Errorf("%w: the definition of %s has changed", ErrRefused, j.Name)
	}
	return positions, nil
}

func finite(t pgtype.Timestamptz) time.Time {
	if !t.Valid || t.InfinityModifier != pgtype.Finite {
		return time.Time{}
	}
	return t.Time.UTC()
}

// Apply runs a batch in one transaction. If more is true, rows are still due: apply an empty batch next.
// The error is ErrRefused, a *DataError, or else one after which the outcome is unknown.
func (j *Join) Apply(ctx context.Context, batch *Batch) (more bool, err error) {
	err = j.withSession(ctx, len(batch.Events) < largeBatch, func(session *pgconn.PgConn) error {
		more, err = j.apply(ctx, session, batch)
		return err
	})
	// A migration may have replaced the function by one with other arguments, or renamed its schema, before it could refuse the generation.
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && (strings.HasPrefix(cause.Code, "42") || cause.Code == "3F000") {
		if changed := j.CheckCurrent(ctx); errors.Is(changed, ErrRefused) {
			return false, changed
		}
	}
	return more, err
}

func (j *Join) apply(ctx context.Context, session *pgconn.PgConn, batch *Batch) (more bool, err error) {
	buffers := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(buffers)
	result, err := j.call(ctx, session, "apply", j.encode(batch, buffers))
	if err != nil || j.Spec.Versions.Wire < 2 {
		return result == "t", err
	}
	var numbers []int
	for text := range strings.SplitSeq(strings.Trim(result, "{}"), ",") {
		n, err := strconv.Atoi(text)
		if err != nil {
			return false, fmt.Errorf("apply returned %s: %w", result, err)
		}
		numbers = append(numbers, n)
	}
	if len(numbers) < 3 {
		return false, fmt.Errorf("apply returned %s, which is too short", result)
	}
	batch.Failed, batch.DueIn, batch.Receivers = numbers[0], time.Duration(numbers[2])*time.Millisecond, numbers[3:]
	return numbers[1] > 0, nil
}

// call runs one of the join's functions on arguments in binary form, and gives its result as text.
func (j *Join) call(ctx context.Context, session *pgconn.PgConn, function string, params [][]byte) (string, error) {
	// Unnamed statements without a BEGIN: Citus delegates only those, and PgBouncer needs nothing prepared.
	var statements pgconn.Batch
	if !j.bare {
		for _, override := range conn.Overrides() {
			statements.ExecParams(override, nil, nil, nil, nil)
		}
	}
	statements.ExecParams("SELECT "+j.callOf(function, len(params)), params, nil, []int16{pgx.BinaryFormatCode}, nil)
	results, err := session.ExecBatch(ctx, &statements).ReadAll()
	if err != nil {
		return "", classify(err)
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

// callOf spells a call of one of the join's functions, with a placeholder for each argument.
func (j *Join) callOf(function string, arguments int) string {
	sql := pgx.Identifier{j.Name, function}.Sanitize() + "($1"
	for i := 2; i <= arguments; i++ {
		sql += fmt.Sprintf(", $%d", i)
	}
	return sql + ")"
}

// Sweep frees about limit expired rows of each kind in a partition, and returns how many it looked at.
// Call it again until that is zero.
func (j *Join) Sweep(ctx context.Context, partition, limit int) (int, error) {
	if err := j.supported(); err != nil {
		return 0, err
	}
	// The readers' positions lie in other partitions, which a function delegated by Citus could not see.
	readUpTo := int64(math.MaxInt64)
	if j.Spec.Feed {
		if err := j.pool.QueryRow(ctx, "SELECT pgjoin._feed_read($1, $2)", j.Name, partition).Scan(&readUpTo); err != nil {
			return 0, err
		}
	}
	params := [][]byte{
		binary.BigEndian.AppendUint32(nil, uint32(partition)), binary.BigEndian.AppendUint64(nil, uint64(j.Generation)),
		binary.BigEndian.AppendUint32(nil, uint32(min(limit, math.MaxInt32))), binary.BigEndian.AppendUint64(nil, uint64(readUpTo)),
	}
	var count string
	err := j.withSession(ctx, limit <= largeBatch, func(session *pgconn.PgConn) (err error) {
		count, err = j.call(ctx, session, "sweep", params)
		return err
	})
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}

func classify(err error) error {
	var cause *pgconn.PgError
	if !errors.As(err, &cause) {
		return err
	}
	switch {
	case cause.Code == "PJ001", cause.Code == "PJ002":
		return fmt.Errorf("%w: %s", ErrRefused, cause.Message)
	case cause.ConstraintName == "ledger_balances":
		// A fault of the join's functions, which no dead letter would fix.
		return err
	}
	// P0 is a RAISE or an ASSERT in a function of the user's.
	if slices.Contains([]string{"21", "22", "23", "54", "P0"}, cause.Code[:2]) {
		return &DataError{cause}
	}
	return err
}
