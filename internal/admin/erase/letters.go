package erase

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/term"
)

const lettersSQL = `SELECT join_name, id, body, concat_ws(' ', key, fields, headers, detail), coalesce(subject, '') FROM pgjoin._dead_letters`

func (e *erasure) findLetters(ctx context.Context) (ids []int64, err error) {
	e.state.Store(new("searching the dead letters"))
	var join, texts, subject string
	var id, doubtful int64
	var body []byte
	batch := conn.Batch()
	batch.Queue(lettersSQL).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&join, &id, &body, &texts, &subject}, func() error {
			if e.mention.isIn(body) || e.mention.isIn([]byte(texts)) || e.mention.isInSubject(subject) {
				ids = append(ids, id)
				e.report.count(join, "dead letters").Rows++
			} else if e.mention.loose.Match(body) {
				doubtful++
			}
			return nil
		})
		return err
	})
	if err := e.Pool.SendBatch(ctx, batch).Close(); err != nil {
		return nil, fmt.Errorf("search the dead letters: %w", err)
	}
	if doubtful > 0 {
		e.report.note("%q is also in %s, but under another name or as part of a longer value, so those stay", e.Value, term.Count(doubtful, "dead letter"))
	}
	return ids, nil
}

func (e *erasure) eraseLetters(ctx context.Context) error {
	ids, err := e.findLetters(ctx)
	if len(ids) == 0 {
		return err
	}
	return conn.Exec(ctx, e.Pool, "SELECT pgjoin._erase_letters($1)", ids)
}
