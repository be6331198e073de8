package procedures

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// Erasure names the rows to erase: those with a Value in a Field. The value is spelt as in SQL, without quotes.
type Erasure struct{ Field, Value string }

// Chunk is some of the rows that FindValue has found.
type Chunk struct {
	// Stage orders the chunks: search again before going on to a higher one. It is nil for rows that cannot be erased by themselves.
	Stage *int
	// Labels has, for each row, the name of its event or view.
	Labels []string
	Places string
}

// Tally is a number of a join's rows, under the name of their event or view.
type Tally struct {
	Join, Label string
	Rows        int64
}

// Leftover is a number of rows that still have an erased value in a Field. Place is "join", "feed", "source" or "into".
type Leftover struct {
	Place, Label, Field string
	Rows                int64
}

// StoredRow names a row of an input as the join's tables do.
type StoredRow struct {
	Input   int
	Key, ID []byte
}

// Spellings are the ways in which a join prints a value, and the Names that its field has there.
type Spellings struct{ Values, Names []string }

// Spellings has no Names if the join does not store the field, and no Values if the field cannot have the value.
func (j *Join) Spellings(ctx context.Context, e Erasure) (Spellings, error) {
	rows, _ := j.pool.Query(ctx, "SELECT * FROM pgjoin._spellings($1, $2, $3)", j.Name, e.Field, e.Value)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Spellings])
}

// FindIDs lists the stored rows of the join's inputs that have the value.
func (j *Join) FindIDs(ctx context.Context, e Erasure) ([]StoredRow, error) {
	return conn.Rows[StoredRow](ctx, j.pool, "SELECT * FROM pgjoin._find_ids($1, $2, $3)", j.Name, e.Field, e.Value)
}

// FieldNames lists those of the join's events and views.
func (j *Join) FieldNames(ctx context.Context) ([]string, error) {
	return conn.Value[[]string](ctx, j.pool, "SELECT ARRAY(SELECT pgjoin._field_names($1))", j.Name)
}

// FindValue reads all of the join's tables that have the field, and holds nothing up.
func (j *Join) FindValue(ctx context.Context, e Erasure) ([]Chunk, error) {
	return conn.Rows[Chunk](ctx, j.pool, "SELECT * FROM pgjoin._find_value($1, $2, $3)", j.Name, e.Field, e.Value)
}

// Erase takes a chunk's rows, and what came of them, in one transaction, and counts those that it took from chains. Try again after
// conn.GaveWay, and after ErrRefused once the chains have caught up.
func (j *Join) Erase(ctx context.Context, e Erasure, chunk Chunk, staysInStream bool) ([]Tally, error) {
	chained, err := conn.Rows[Tally](ctx, j.pool, "SELECT * FROM pgjoin._erase($1, $2, $3, $4, $5)", j.Name, chunk.Places, e.Field, e.Value, staysInStream)
	return chained, classify(err)
}

// MarkHistory finds the rows of the join's feed that have the value or came of erased rows, and returns how many are new. Unless it
// is a trial, they are blanked once the grace is over and the chains and the relay have had them.
func (j *Join) MarkHistory(ctx context.Context, e Erasure, grace time.Duration, isTrial bool) (int64, error) {
	return conn.Value[int64](ctx, j.pool, "SELECT pgjoin._mark_history($1, $2, $3, $4, $5)", j.Name, e.Field, e.Value, grace, isTrial)
}

// EraseTraces removes the value from what the join notes about keys and faults.
func (j *Join) EraseTraces(ctx context.Context, e Erasure) error {
	return conn.Exec(ctx, j.pool, "SELECT pgjoin._erase_traces($1, $2, $3)", j.Name, e.Field, e.Value)
}

// FindElsewhere looks for the value where an erasure does not take it.
func (j *Join) FindElsewhere(ctx context.Context, e Erasure) ([]Leftover, error) {
	return conn.Rows[Leftover](ctx, j.pool, "SELECT * FROM pgjoin._find_elsewhere($1, $2, $3)", j.Name, e.Field, e.Value)
}

// ErasedMessages counts those of a stream, after one sequence and up to another, that an erasure has deleted.
func (j *Join) ErasedMessages(ctx context.Context, stream string, after, until uint64) (count uint64, err error) {
	if known, err := MayRead(ctx, j.pool, "pgjoin._erased_messages"); !known {
		return 0, err
	}
	rows, _ := j.pool.Query(ctx, "SELECT count(*) FROM pgjoin._erased_messages WHERE stream = $1 AND seq > $2 AND seq <= $3", stream, after, until)
	return pgx.CollectOneRow(rows, pgx.RowTo[uint64])
}
