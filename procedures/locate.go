package procedures

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/locate"
)

// Locate finds the stored rows that events of one input name. It is a locate.Finder.
func (j *Join) Locate(ctx context.Context, input int, asked []locate.Question, at time.Time) (rows []locate.Row, err error) {
	err = j.pool.AcquireFunc(ctx, func(session *pgxpool.Conn) (err error) {
		rows, err = j.locate(ctx, session.Conn(), input, asked, at)
		return err
	})
	return rows, err
}

// Locate is Join.Locate within the transaction.
func (l *Locked) Locate(ctx context.Context, input int, asked []locate.Question, at time.Time) ([]locate.Row, error) {
	return l.join.locate(ctx, l.tx.Conn(), input, asked, at)
}

func (j *Join) locate(ctx context.Context, session *pgx.Conn, input int, asked []locate.Question, at time.Time) ([]locate.Row, error) {
	var index, keys, limits, records wire
	index.word(input)
	keys.arrayHead(pgtype.ByteaOID, len(asked))
	limits.arrayHead(pgtype.Int4OID, len(asked))
	records.arrayHead(userType, len(asked))
	for _, q := range asked {
		keys.value(j.StoredKey(q.Event.Keys[0]))
		limits.four(q.Limit)
		records.value(q.Event.Fields)
	}
	params := append([][]byte{index.buf, timeBytes(at), keys.buf, limits.buf}, make([][]byte, len(j.Spec.Inputs))...)
	params[4+input] = records.buf
	binary := []int16{pgx.BinaryFormatCode}
	rows := pgx.RowsFromResultReader(session.TypeMap(),
		session.PgConn().ExecParams(ctx, "SELECT * FROM "+j.callOf("_locate", len(params)), params, nil, binary, binary))
	found, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (r locate.Row, err error) {
		if err = row.Scan(&r.Question, &r.Route, &r.Partition, &r.Key, &r.ID, &r.Deleted, &r.Version, &r.Time); err == nil {
			r.Question, r.Key = r.Question-1, r.Key[1:]
		}
		return r, err
	})
	if err != nil {
		return nil, fmt.Errorf("look up rows of %s: %w", j.Spec.Inputs[input].Event.Name, classify(err))
	}
	return found, nil
}

// Truncate gives, as deletes without fields, up to limit of an input's rows on one route and in one partition. They start
// after one that it has given, or with the first if that is nil. When there are no more, it forgets their versions.
func (j *Join) Truncate(ctx context.Context, input, route, partition int, after *catalog.Event, limit int) ([]catalog.Event, error) {
	key, id := []byte{byte(partition)}, []byte{}
	if after != nil {
		key, id = append(key, after.Keys[route]...), append(append(id, after.ID...), 0)
	}
	batch := conn.Batch()
	var deletes []catalog.Event
	batch.Queue("SELECT * FROM "+j.callOf("_truncate", 7), j.Generation, input, route, partition, key, id, limit).Query(func(rows pgx.Rows) (err error) {
		deletes, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (catalog.Event, error) {
			e := catalog.Event{Input: input, Delete: true}
			if err := row.Scan(&e.Keys[route], &e.ID); err != nil {
				return e, err
			}
			e.Keys[route] = e.Keys[route][1:]
			return e, nil
		})
		return err
	})
	err := j.pool.SendBatch(ctx, batch).Close()
	return deletes, classify(err)
}
