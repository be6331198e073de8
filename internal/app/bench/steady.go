package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

const (
	// A row lives for this share of the time that the backlog took to publish, and a frozen result for that share of it again.
	lifetimesInBacklog = 6
	// minTTL is two of the steps in which rows are dated.
	minTTL = 200 * time.Millisecond
	// lastSweepLimit is a worker's when it catches up.
	lastSweepLimit = 8000

	setSteadyTTLs = `SELECT pgjoin.set_ttl(join_name, 'pending', 'forever'), pgjoin.set_ttl(join_name, 'state', $1::interval),
		pgjoin.set_ttl(join_name, 'results', $2::interval) FROM pgjoin.ledger`
)

// steadyTrial has the worker expire a row for each that it stores. It is timed until all have been swept and vacuumed.
func (s *servers) steadyTrial(j job, b backlog) trial {
	var end time.Time
	return trial{
		events: b.events,
		prepare: func(ctx context.Context, db *scratch) error {
			stream, err := s.js.Stream(ctx, b.stream)
			if err != nil {
				return err
			}
			published := stream.CachedInfo().State
			state := max(published.LastTime.Sub(published.FirstTime)/lifetimesInBacklog, minTTL)
			results := max(state/lifetimesInBacklog, minTTL)
			end = published.LastTime.Add(state + results + minTTL)
			if err := j.install(ctx, db, b); err != nil {
				return err
			}
			if _, err := db.pool.Exec(ctx, setSteadyTTLs, state, results); err != nil {
				return err
			}
			// The wait for the last row to expire is no work.
			return sleep(ctx, end.Sub(stream.CachedInfo().TimeStamp))
		},
		drain: func(ctx context.Context, db *scratch) (used workerUsage, err error) {
			err = s.withWorker(ctx, db, func(ctx context.Context, pid int) error {
				err := watchMemory(ctx, pid, &used.peakMemory, func(ctx context.Context) error { return db.sweepAll(ctx, b, end) })
				seconds, cpuErr := processSeconds(ctx, pid)
				used.cpu = new(time.Duration(seconds * float64(time.Second)))
				return errors.Join(err, cpuErr)
			})
			if err == nil {
				_, err = db.pool.Exec(ctx, "VACUUM")
			}
			return used, err
		},
		check: func(ctx context.Context, db *scratch) error {
			// The job's totals have expired with its rows.
			count := resultsTotal
			if j.name == orderJob.name {
				count = "orders"
			}
			return j.check(ctx, db.pool, backlog{events: b.events, totals: totals{count: 0}})
		},
	}
}

// sweepAll returns once the worker has read the backlog, and nothing is left that had expired by a stream time.
func (db *scratch) sweepAll(ctx context.Context, b backlog, end time.Time) error {
	// Only the end is polled closely, since a look at the positions takes a share of a core.
	for arrived := false; !arrived; {
		if err := sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
		if err := db.pool.QueryRow(ctx, `SELECT read >= $1 FROM pgjoin.ledger`, b.events).Scan(&arrived); err != nil {
			return err
		}
	}
	if err := db.await(ctx, `SELECT stream_time > $1 FROM pgjoin.lanes`, end); err != nil {
		return fmt.Errorf("wait for stream time to pass: %w", err)
	}
	// The worker is sweeping too, but only a sweep's own answer tells that nothing is left.
	joins, err := procedures.Load(ctx, db.pool)
	if err == nil {
		_, err = ttl.Drain(ctx, joins[0], lastSweepLimit)
	}
	if err != nil {
		return err
	}
	for _, target := range joins[0].Targets() {
		if _, err := target.Flush(ctx, procedures.Haste{}, new(time.Time)); err != nil {
			return err
		}
	}
	return nil
}
