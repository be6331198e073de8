package deadletters

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

var (
	//go:embed pass.sql
	passSQL string
	//go:embed letters.sql
	lettersSQL string
)

// A pass is the dead letters for which the stream is read once, and a chunk those of one transaction.
const passLetters, chunkLetters, chunkBytes = 200_000, 1000, 16 << 20

// Options choose the dead letters to replay. The zero value takes all.
type Options struct {
	Event  string
	Reason catalog.Reason
	Since  time.Time
	// DryRun rolls every chunk back.
	DryRun bool
}

// Report counts dead letters by what became of them.
type Report struct {
	DryRun bool  `json:"dry_run"`
	Joined int64 `json:"joined"`
	// Stale dead letters were superseded or changed nothing. Like Filtered and Ignored ones, they are removed.
	Stale    int64 `json:"stale"`
	Filtered int64 `json:"filtered"`
	Ignored  int64 `json:"ignored"`
	Rejected int64 `json:"rejected"`
	// Split ones were messages of several events, each of which became a dead letter and was then replayed, unless in a dry run.
	Split int64 `json:"split,omitempty"`
	// Late and Foreign dead letters cannot be replayed, and Waiting ones not until a worker has caught up. All stay.
	Late    int64 `json:"late"`
	Foreign int64 `json:"foreign"`
	Waiting int64 `json:"waiting"`
	// Unverified counts those of the above that were checked without all the messages that followed them, some being gone or unreadable.
	Unverified int64 `json:"unverified"`
}

// place is where a dead letter is stored, and its rank.
type place struct {
	partition int
	at        time.Time
	id        int64
	seq       uint64
	element   int
	bytes     int
}

type replay struct {
	pool    *pgxpool.Pool
	js      jetstream.JetStream
	join    *procedures.Join
	options Options
	reader  *reader
	report  Report
}

// Replay sends dead letters through their join again, beside any running worker. It commits chunk by chunk, so the
// report also holds with an error, and another call does the rest. It uses two of the pool's connections.
func Replay(ctx context.Context, pool *pgxpool.Pool, js jetstream.JetStream, join string, options Options) (Report, error) {
	r := &replay{pool: pool, js: js, options: options, report: Report{DryRun: options.DryRun}}
	var err error
	if r.join, err = procedures.Find(ctx, pool, join); err != nil {
		return r.report, err
	}
	// Replays run one at a time, because each goes by which later messages are still dead letters.
	err = pgx.BeginTxFunc(ctx, pool, conn.Writing, func(lock pgx.Tx) error {
		if _, err := lock.Exec(ctx, `SELECT pg_advisory_xact_lock('pgjoin._dead_letters'::regclass::integer, hashtext($1))`, join); err != nil {
			return err
		}
		// This ends the last statement's portal, whose snapshot would hold back vacuum.
		if _, err := lock.Exec(ctx, "SET LOCAL lock_timeout = 0"); err != nil {
			return err
		}
		if err := r.run(ctx); err != nil || options.DryRun {
			return err
		}
		return r.join.Settle(ctx, r.join.Apply)
	})
	if errors.Is(err, procedures.ErrRefused) {
		return r.report, fmt.Errorf("replay %s: %w; replay again", join, err)
	} else if err != nil {
		return r.report, fmt.Errorf("replay %s: %w", join, err)
	}
	return r.report, nil
}

func (r *replay) run(ctx context.Context) (err error) {
	if r.reader, err = newReader(ctx, r.pool, r.join); err != nil {
		return err
	}
	for oldest := int64(0); ; {
		var newest int64
		if err := r.pool.QueryRow(ctx, "SELECT coalesce(max(id), 0) FROM pgjoin._dead_letters WHERE join_name = $1", r.join.Name).
			Scan(&newest); err != nil {
			return err
		}
		split := r.report.Split
		// Dead letters that come during the replay are left for the next, unless some have been split.
		if err := r.between(ctx, oldest, newest); err != nil || r.report.Split == split || r.options.DryRun {
			return err
		}
		oldest = newest
	}
}

// between replays the dead letters after one id and up to another.
func (r *replay) between(ctx context.Context, oldest, newest int64) error {
	for after := (place{}); ; {
		rows, _ := r.pool.Query(ctx, passSQL, r.join.Name, r.options.Event, string(r.options.Reason), r.options.Since, newest,
			after.at, after.seq, after.id, passLetters, oldest, catalog.ElementHeader, after.element)
		places, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (p place, err error) {
			err = row.Scan(&p.partition, &p.at, &p.id, &p.seq, &p.element, &p.bytes)
			return p, err
		})
		if err != nil || len(places) == 0 {
			return err
		}
		if err := r.pass(ctx, chunks(places)); err != nil {
			return err
		}
		after = places[len(places)-1]
	}
}

// pass goes over its dead letters twice: to learn which rows to watch in the stream, and to replay them.
func (r *replay) pass(ctx context.Context, chunks [][]place) error {
	h := &history{
		replay: r, tails: map[int]*tail{},
		latest: map[mark]moment{}, lastLetter: map[mark]int{}, ranks: map[int64]int{}, dead: map[lanePlace]bool{},
	}
	defer h.close(ctx)
	positions := make([][]catalog.Position, len(r.join.Spec.Lanes))
	for lane := range positions {
		var err error
		if positions[lane], err = r.join.Positions(ctx, lane); err != nil {
			return err
		}
	}
	for _, chunk := range chunks {
		deadLetters, err := r.load(ctx, r.pool, chunk)
		if err != nil {
			return err
		}
		for _, l := range deadLetters {
			h.watch(l, positions)
		}
	}
	for _, chunk := range chunks {
		// Most of the reading is done before the lock holds up the workers.
		if err := h.readTo(ctx, positions); err != nil {
			return err
		}
		if err := r.chunk(ctx, h, chunk); err != nil {
			return err
		}
	}
	return nil
}

func chunks(places []place) (all [][]place) {
	start, bytes := 0, 0
	for i, p := range places {
		if bytes += p.bytes; i+1-start == chunkLetters || bytes >= chunkBytes || i+1 == len(places) {
			all = append(all, places[start:i+1])
			start, bytes = i+1, 0
		}
	}
	return all
}

// load reads and decodes those of the dead letters that are still there.
func (r *replay) load(ctx context.Context, db migrations.Querier, places []place) ([]*deadLetter, error) {
	var partitions, ids []int64
	for _, p := range places {
		partitions, ids = append(partitions, int64(p.partition)), append(ids, p.id)
	}
	rows, _ := db.Query(ctx, lettersSQL, r.join.Name, partitions, ids)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*deadLetter, error) {
		l := &deadLetter{}
		err := row.Scan(&l.partition, &l.at, &l.id, &l.event, &l.reason, &l.lane, &l.epoch, &l.seq,
			&l.message.Subject, &l.message.Header, &l.message.Body, &l.fields)
		if err == nil {
			l.message.Seq, l.message.StoredAt = l.seq, l.at
			l.message.RestoreElement()
			r.reader.read(l)
		}
		return l, err
	})
}
