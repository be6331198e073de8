package bench

import (
	"context"
	_ "embed"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// soakMaxAge bounds the stream on disk. A worker that falls further behind loses events, and the soak fails.
	soakMaxAge = 2 * time.Minute

	soakSamples = 60
	// minSoak leaves a sample in each third.
	minSoak        = 2 * time.Second
	minSampleEvery = 250 * time.Millisecond

	setTTLs = `SELECT pgjoin.set_ttl('bench', ttl, $1::interval) FROM unnest(ARRAY['pending', 'state', 'results']) ttl`
)

//go:embed soak.sql
var sampleQuery string

// Soak measures a job's full speed over opts.Events, and then publishes at half of it for opts.Soak.
func Soak(ctx context.Context, opts Options) (SoakReport, error) {
	r := SoakReport{Seed: opts.Seed, Seconds: opts.Soak.Seconds(), TTLSeconds: opts.TTL.Seconds()}
	var err error
	r.Machine, err = eachJob(ctx, opts.jobs(), opts, func(s *servers, j job) error {
		err := s.scope(func() error {
			b, err := s.publish(ctx, j, opts.Load)
			if err != nil {
				return err
			}
			return s.interleave(ctx, []contender{{pgjoinName, s.workerTrial(j, b), &r.FullSpeed}})
		})
		if err != nil {
			return err
		}
		r.Job, r.Rate = j.name, r.FullSpeed.Rate/2
		r.Events = max(minEvents, int(r.Rate*r.Seconds))
		return s.withScratch(ctx, func(db *scratch) error { return s.soak(ctx, db, j, &r) })
	})
	if err != nil {
		return SoakReport{}, err
	}
	return r, r.compareThirds()
}

func (s *servers) soak(ctx context.Context, db *scratch, j job, r *SoakReport) error {
	b, err := s.newStream(ctx, r.Events, soakMaxAge)
	if err != nil {
		return err
	}
	if err := j.install(ctx, db, b); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	if _, err := db.pool.Exec(ctx, setTTLs, s.TTL); err != nil {
		return fmt.Errorf("set the TTLs: %w", err)
	}
	return s.withWorker(ctx, db, func(ctx context.Context, pid int) error {
		s.Log.Info("soaking", "for", s.Soak, "per_second", int(r.Rate))
		var sent atomic.Int64
		err := beside(ctx, func(ctx context.Context) error {
			return sampleEvery(ctx, max(s.Soak/soakSamples, minSampleEvery), db, pid, &sent, func(sample Sample) {
				if len(r.Samples) == 0 {
					fmt.Fprint(s.Stderr, sampleHeading)
				}
				fmt.Fprint(s.Stderr, sample.line())
				r.Samples = append(r.Samples, sample)
			})
		}, func(ctx context.Context) error {
			// On a machine that cannot keep up the rate, the soak still ends on time.
			end := time.Now().Add(s.Soak)
			_, err := s.publishAt(ctx, b, j, Load{Events: b.events, Seed: s.Seed}, r.Rate, func(message, time.Time) bool {
				sent.Add(1)
				return time.Now().Before(end)
			})
			return err
		})
		if err != nil {
			return err
		}
		r.Events = int(sent.Load())
		b.events = r.Events
		if err := db.awaitPosition(ctx, b); err != nil {
			return err
		}
		if err := db.pool.QueryRow(ctx, `SELECT count(*) FROM bench.dead_letters`).Scan(&r.DeadLetters); err != nil {
			return fmt.Errorf("count the dead letters: %w", err)
		}
		// The job's own totals have expired with its rows.
		return totals{"read": int64(b.events), "duplicate": 0, "filtered": 0, "ignored": 0}.check(ctx, db.pool, ledgerQuery)
	})
}

// sampleEvery goes on until ctx ends.
func sampleEvery(ctx context.Context, interval time.Duration, db *scratch, pid int, sent *atomic.Int64, take func(Sample)) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	start := time.Now()
	var lastSeconds float64
	var lastRead int64
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		s := Sample{Seconds: time.Since(start).Seconds(), Memory: float64(memoryOf(pid))}
		published := sent.Load()
		var read int64
		err := db.pool.QueryRow(ctx, sampleQuery).Scan(&read, &s.LiveRows, &s.DeadRows, &s.TableBytes, &s.SweeperBehind)
		if err != nil {
			return fmt.Errorf("take a sample: %w", err)
		}
		s.Rate, s.Lag = float64(read-lastRead)/(s.Seconds-lastSeconds), float64(max(0, published-read))
		lastSeconds, lastRead = s.Seconds, read
		take(s)
	}
}
