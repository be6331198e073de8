package bench

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	// idleEvents gives every partition rows and the worker its connections, yet leaves little to vacuum.
	idleEvents = 1000
	idleSettle = 5 * time.Second

	writtenQuery = `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8, (pg_current_wal_insert_lsn() - '0/0')::float8`
)

// IdleReport says what joins cost while no event arrives.
type IdleReport struct {
	Joins   []IdleJoin `json:"joins"`
	Machine Machine    `json:"machine"`
}

// IdleJoin is in percent of one core.
type IdleJoin struct {
	Job     string  `json:"job"`
	Copies  int     `json:"joins"`
	Seconds float64 `json:"seconds"`
	CPU     CPU     `json:"percent_of_a_core"`
	// Total leaves out NATS. It is nil if Postgres's share is.
	Total  *float64 `json:"worker_and_postgres_percent"`
	Memory uint64   `json:"memory_bytes"`
	// Transactions counts those that wrote. It and WALBytes are for each second, on the whole server.
	Transactions float64 `json:"transaction_ids_per_second"`
	WALBytes     float64 `json:"wal_bytes_per_second"`
}

// Idle watches each job's worker for opts.Idle, after it has caught up with a short backlog.
func Idle(ctx context.Context, opts Options) (report IdleReport, err error) {
	report.Machine, err = eachJob(ctx, opts.jobs(), opts, func(s *servers, j job) error {
		j.copies = max(opts.Joins-1, 0)
		b, err := s.publish(ctx, j, Load{Events: idleEvents, Seed: opts.Seed})
		if err != nil {
			return err
		}
		return s.withScratch(ctx, func(db *scratch) error {
			if err := j.install(ctx, db, b); err != nil {
				return fmt.Errorf("create the tables: %w", err)
			}
			return s.withWorker(ctx, db, func(ctx context.Context, pid int) error {
				if err := db.awaitPosition(ctx, b); err != nil {
					return err
				}
				if err := j.check(ctx, db.pool, b); err != nil {
					return fmt.Errorf("check the totals: %w", err)
				}
				idle, err := s.watchIdle(ctx, db, pid, opts.Idle)
				idle.Job, idle.Copies = j.name, 1+j.copies
				report.Joins = append(report.Joins, idle)
				return err
			})
		})
	})
	return report, err
}

func (s *servers) watchIdle(ctx context.Context, db *scratch, pid int, duration time.Duration) (IdleJoin, error) {
	s.Log.Info("idling", "for", duration)
	if err := sleep(ctx, min(idleSettle, duration)); err != nil {
		return IdleJoin{}, err
	}
	var xid, wal [2]float64
	if err := db.pool.QueryRow(ctx, writtenQuery).Scan(&xid[0], &wal[0]); err != nil {
		return IdleJoin{}, err
	}
	span, err := s.startCPU(ctx)
	if err != nil {
		return IdleJoin{}, err
	}
	before, err := processSeconds(ctx, pid)
	if err != nil {
		return IdleJoin{}, err
	}
	start := time.Now()
	if err := sleep(ctx, duration); err != nil {
		return IdleJoin{}, err
	}
	idle := IdleJoin{Seconds: time.Since(start).Seconds(), Memory: memoryOf(pid)}
	after, err := processSeconds(ctx, pid)
	if err != nil {
		return IdleJoin{}, err
	}
	worker := time.Duration((after - before) * float64(time.Second))
	if idle.CPU, err = span.stop(ctx, &worker, 100/idle.Seconds); err != nil {
		return IdleJoin{}, err
	}
	if idle.CPU.Postgres != nil {
		idle.Total = new(*idle.CPU.Worker + *idle.CPU.Postgres)
	}
	err = db.pool.QueryRow(ctx, writtenQuery).Scan(&xid[1], &wal[1])
	idle.Transactions, idle.WALBytes = (xid[1]-xid[0])/idle.Seconds, (wal[1]-wal[0])/idle.Seconds
	return idle, err
}

// WriteTable prints the report for a person.
func (r IdleReport) WriteTable(w io.Writer) error {
	var out strings.Builder
	for _, j := range r.Joins {
		fmt.Fprintf(&out, "job %s, %d join(s) idle for %.0f s\n\n", j.Job, j.Copies, j.Seconds)
		out.WriteString(cpuTable("% of a core", cpuRow{pgjoinName, j.CPU}))
		fmt.Fprintf(&out, "\ntotals match; the worker held %.0f MB", float64(j.Memory)/1e6)
		if j.Total != nil {
			fmt.Fprintf(&out, ", and with Postgres used %.2f%% of a core", *j.Total)
		}
		fmt.Fprintf(&out, "\neach second took %.1f transaction ids and %.1f kB of WAL\n\n", j.Transactions, j.WALBytes/1e3)
	}
	_, err := fmt.Fprintf(w, "%s%s\n", &out, r.Machine.describe())
	return err
}
