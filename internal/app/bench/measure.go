package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// trial is one way to drain a backlog into a new database. Only drain is timed.
type trial struct {
	events  int
	prepare func(context.Context, *scratch) error
	drain   func(context.Context, *scratch) (workerUsage, error)
	check   func(context.Context, *scratch) error
}

func (s *servers) floorTrial(f floor, b backlog) trial {
	return trial{
		events: b.events,
		prepare: func(ctx context.Context, db *scratch) error {
			_, err := db.pool.Exec(ctx, f.tables)
			return err
		},
		drain: func(ctx context.Context, db *scratch) (workerUsage, error) {
			return workerUsage{}, runFloor(ctx, s.js, db.pool, f, b)
		},
		check: func(ctx context.Context, db *scratch) error {
			return totals{"rows": int64(b.events)}.check(ctx, db.pool, f.count)
		},
	}
}

func (s *servers) measure(ctx context.Context, db *scratch, t trial, log *slog.Logger) (Measurement, error) {
	if err := t.prepare(ctx, db); err != nil {
		return Measurement{}, fmt.Errorf("create the tables: %w", err)
	}
	for _, pool := range db.everywhere {
		if err := checkpoint(ctx, pool, log); err != nil {
			return Measurement{}, err
		}
	}
	before, err := db.usage(ctx)
	if err != nil {
		return Measurement{}, err
	}

	log.Info("draining", "events", t.events)
	span, err := s.startCPU(ctx)
	if err != nil {
		return Measurement{}, err
	}
	// Only the time is shown, since counting rows would disturb what is being measured.
	stopProgress := s.Stderr.Show(func() string { return "draining" })
	start := time.Now()
	worker, err := t.drain(ctx, db)
	elapsed := time.Since(start)
	stopProgress()
	if err != nil {
		return Measurement{}, err
	}
	events := float64(t.events)
	cpu, err := span.stop(ctx, worker.cpu, 1e6/events)
	if err != nil {
		return Measurement{}, err
	}
	rate := events / elapsed.Seconds()
	log.Info("drained", "took", elapsed.Round(time.Millisecond), "per_second", int(math.Round(rate)))

	after, err := db.usage(ctx)
	if err != nil {
		return Measurement{}, err
	}
	if err := t.check(ctx, db); err != nil {
		return Measurement{}, fmt.Errorf("check the totals: %w", err)
	}
	return Measurement{
		Events: t.events, Seconds: elapsed.Seconds(), Rate: rate, PeakMemory: worker.peakMemory, CPU: cpu,
		TableBytes: float64(after.tables-before.tables) / events,
		WALBytes:   float64(after.wal-before.wal) / events,
	}, nil
}

// checkpoint keeps a run from paying for the writes of the one before.
func checkpoint(ctx context.Context, pool *pgxpool.Pool, log *slog.Logger) error {
	const insufficientPrivilege = "42501"
	_, err := pool.Exec(ctx, "CHECKPOINT")
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.Code == insufficientPrivilege {
		log.Warn("going on without a checkpoint; grant pg_checkpoint for steadier figures")
		return nil
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

// usage is in bytes. Tables include their indexes, and the WAL is that of the whole server or cluster.
type usage struct{ tables, wal int64 }

func (db *scratch) usage(ctx context.Context) (usage, error) {
	var u usage
	for _, pool := range db.everywhere {
		var tables, wal int64
		err := pool.QueryRow(ctx, `SELECT pg_database_size(current_database()), (pg_current_wal_insert_lsn() - '0/0')::bigint`).
			Scan(&tables, &wal)
		if err != nil {
			return usage{}, fmt.Errorf("read the size of the tables and the WAL: %w", err)
		}
		u.tables, u.wal = u.tables+tables, u.wal+wal
	}
	return u, nil
}
