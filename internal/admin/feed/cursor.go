package feed

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/migrations"
)

// Start stands for the cursor before the oldest changes that are kept.
const Start = "start"

var (
	//go:embed feed_id.sql
	feedIDSQL string
	//go:embed heads.sql
	headsSQL string
	//go:embed oldest.sql
	oldestSQL string
)

// ErrMalformed marks a text that no Cursor has.
var ErrMalformed = errors.New("the cursor must be the id of an event of this feed, or `start`")

// Cursor holds the last sequence given out of each partition of one feed.
type Cursor struct {
	// feed tells a feed from an earlier one of the same name, which used the same sequences.
	feed uint32
	seqs []int64
}

// String gives the form that users store, which must not change.
func (c Cursor) String() string {
	text := strconv.AppendUint(nil, uint64(c.feed), 10)
	for _, seq := range c.seqs {
		text = strconv.AppendInt(append(text, '.'), seq, 10)
	}
	return string(text)
}

// Pass moves the cursor past a change.
func (c *Cursor) Pass(change Change) { c.seqs[change.Partition] = change.Seq }

func parseCursor(text string) (Cursor, error) {
	parts := strings.Split(text, ".")
	feed, err := strconv.ParseUint(parts[0], 10, 32)
	if err != nil {
		return Cursor{}, ErrMalformed
	}
	cursor := Cursor{feed: uint32(feed)}
	for _, part := range parts[1:] {
		seq, err := strconv.ParseInt(part, 10, 64)
		if err != nil || seq < 0 {
			return Cursor{}, ErrMalformed
		}
		cursor.seqs = append(cursor.seqs, seq)
	}
	return cursor, nil
}

// Heads gives the cursor after a join's last change.
func Heads(ctx context.Context, db migrations.Querier, join string) (heads Cursor, err error) {
	rows, _ := db.Query(ctx, headsSQL, join)
	if heads.seqs, err = pgx.CollectRows(rows, pgx.RowTo[int64]); err != nil {
		return heads, err
	}
	if len(heads.seqs) == 0 {
		return heads, fmt.Errorf("there is no join named %q", join)
	}
	if err = db.QueryRow(ctx, feedIDSQL, join).Scan(&heads.feed); errors.Is(err, pgx.ErrNoRows) {
		return heads, fmt.Errorf("%s %w", join, ErrNone)
	}
	return heads, err
}

// place reads a cursor, Start, or "" for the heads.
func place(ctx context.Context, tx pgx.Tx, join, from string, heads Cursor) (Cursor, error) {
	switch from {
	case "":
		return heads, nil
	case Start:
		start := Cursor{feed: heads.feed, seqs: make([]int64, len(heads.seqs))}
		for partition, head := range heads.seqs {
			if err := tx.QueryRow(ctx, ofView(oldestSQL, join), partition, head).Scan(&start.seqs[partition]); err != nil {
				return start, err
			}
		}
		return start, nil
	}
	return parseCursor(from)
}

func ofView(sql, join string) string {
	return fmt.Sprintf(sql, pgx.Identifier{join, "changes"}.Sanitize())
}
