package pgjoin

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgjoin/pgjoin/ingest"
)

// WorkerOptions are the flags of `pgjoin worker`. The zero value has its defaults.
type WorkerOptions struct {
	// ID names the worker in pgjoin.lanes, and must differ between workers. It defaults to the host's name with a suffix.
	ID string
	// BatchSize is the most events in one transaction. It defaults to 8,000.
	BatchSize int
	// Lease is how long a silent worker keeps its lanes before another takes them. It defaults to 6 seconds.
	Lease time.Duration
	// Log is told of the faults that the worker retries. It defaults to slog.Default().
	Log *slog.Logger
	// Metrics, if set, gets the worker's Prometheus metrics. Each worker needs a registry of its own.
	Metrics prometheus.Registerer
}

// Worker applies events to every join in a database. It keeps no state, and shares the work with any other workers,
// whether they are embedded or are `pgjoin worker` processes.
type Worker struct {
	worker *ingest.Worker
}

// NewWorker prepares a worker, which does nothing until Run or Drain. js may be nil if the joins read only tables.
// The pool and js stay the caller's, to close after the worker has stopped.
//
// In a backlog the worker may use all but two of the pool's connections, so give it a pool of its own if your queries cannot wait.
func NewWorker(pool *pgxpool.Pool, js jetstream.JetStream, options WorkerOptions) *Worker {
	return &Worker{ingest.New(ingest.Config{
		Pool: pool, JetStream: js, ID: options.ID, BatchSize: options.BatchSize, Lease: options.Lease,
		Log: cmp.Or(options.Log, slog.Default()), Metrics: options.Metrics,
	})}
}

// Run works until ctx ends. It then finishes the batches under way, hands its lanes over and returns nil.
// It fails only at the start, as when the database has not been migrated. After that it logs each fault and retries.
func (w *Worker) Run(ctx context.Context) error { return w.worker.Run(ctx) }

// Drain returns once the results, the published feeds and the `into` tables show all that the streams and tables held when it
// was called. It does its share of that work, with or without Run. It leaves out paused joins, and fails on a fault
// that only an operator can fix.
func (w *Worker) Drain(ctx context.Context) error { return w.worker.Drain(ctx, ingest.DrainOptions{}) }

// Ready returns nil if the worker is running and can use its servers. It suits a readiness probe.
func (w *Worker) Ready(ctx context.Context) error { return w.worker.Ready(ctx) }
