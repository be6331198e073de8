// Package ingest is the worker: it leases lanes, reads them in order, and applies their messages in batches.
// It holds nothing that a kill could lose, because a partition's position moves in the transaction of its events.
package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	defaultBatchSize = 8000
	// queueBudget is shared by a worker's lanes on streams, each of which gets at least minLaneBudget.
	// The lanes on feeds are many, and get just that.
	queueBudget, minLaneBudget = 24 << 20, 1 << 20
	tickEvery, timerTickEvery  = time.Second, 250 * time.Millisecond
	// A worker's idle partitions take turns to tick, one in each restPerPartition, but none waits for longer than maxRest.
	restPerPartition, maxRest = 100 * time.Millisecond, time.Minute
)

// Config configures a Worker. Only Pool is required, and JetStream if a join reads a stream or publishes its feed.
type Config struct {
	// Pool is best made by OpenPool.
	Pool      *pgxpool.Pool
	JetStream jetstream.JetStream
	Log       *slog.Logger
	// QuietInput keeps the warnings about missing fields and rounded times out of the log. pgjoin.warnings still has them.
	QuietInput bool
	// ID names the worker in pgjoin.lanes, and must differ between workers. It defaults to the host name and a suffix.
	ID string
	// BatchSize caps the messages in one call. It defaults to 8,000.
	BatchSize int
	Metrics   prometheus.Registerer
	// SweepEvery defaults to 5 seconds. A negative value means never.
	SweepEvery time.Duration
	// IgnoreLeases reads every lane whoever owns it, to show that two owners are harmless.
	IgnoreLeases bool
	// Lease is how long the lanes of a silent worker stay its own. It defaults to 6 seconds.
	Lease time.Duration
	// Margin is how far stream time stays behind the server's clock on a lane that has caught up: 250 ms by default.
	// ReplicatedMargin, 5 seconds by default, replaces it on a replicated stream, where a message may show up
	// seconds after the time it bears.
	Margin, ReplicatedMargin time.Duration
	// Clock is for tests, and is how package pgjointest moves time. It replaces the servers' clocks as stream time, and dates each
	// message as it is read. It must move only forward, and only between calls of Drain, which brings every join to its time.
	// The worker must be the database's only one, and does not notice if a stream is replaced.
	Clock func() time.Time
}

// Worker runs its share of the lanes of every join in a database.
type Worker struct {
	config   Config
	metrics  *metrics
	affinity *procedures.Affinity
	// slots bounds the connections that slow calls can hold.
	slots chan struct{}
	// reading counts the lanes on streams that are being read, and partitions those of all lanes.
	reading, partitions atomic.Int64

	taps taps

	watchesMu    sync.Mutex
	watches      map[string]*feedWatch
	tableWatches map[string]*tableWatch
	tablePolls   map[string]*atomic.Int64

	// Run and Drain share one supervisor, which lives while either does.
	mu         sync.Mutex
	users      int
	supervisor atomic.Pointer[supervisor]
}

// New prepares a worker. It does nothing until Run or Drain.
func New(config Config) *Worker {
	if config.ID == "" {
		host, _ := os.Hostname()
		config.ID = cmp.Or(host, "worker") + "-" + strings.ToLower(rand.Text()[:6])
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler)).With("worker", config.ID)
	config.BatchSize = cmp.Or(config.BatchSize, defaultBatchSize)
	config.SweepEvery = cmp.Or(config.SweepEvery, 5*time.Second)
	config.Lease = cmp.Or(config.Lease, 6*time.Second)
	config.Margin = cmp.Or(config.Margin, 250*time.Millisecond)
	config.ReplicatedMargin = cmp.Or(config.ReplicatedMargin, 5*time.Second)
	slots := make(chan struct{}, max(config.Pool.Config().MaxConns-conn.ReservedConns, 1))
	return &Worker{
		config: config, metrics: newMetrics(config.Metrics), affinity: new(procedures.Affinity), slots: slots,
		watches: map[string]*feedWatch{}, tableWatches: map[string]*tableWatch{}, tablePolls: map[string]*atomic.Int64{},
	}
}

// Run works until ctx ends, then finishes the calls under way, gives up its leases and returns nil.
// It fails only at the start; after that every fault is retried, and shown in pgjoin.lanes.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.check(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	if ctx.Err() == nil {
		defer w.start(ctx)()
		<-ctx.Done()
	}
	return nil
}

// Ready returns nil if the worker is running and can use the servers that its joins need. A standby is ready.
func (w *Worker) Ready(ctx context.Context) error {
	s := w.supervisor.Load()
	if s == nil {
		return errors.New("the worker is not running")
	}
	if !s.hasServers() {
		return errDisconnected
	}
	if err := s.health(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return w.check(ctx)
}

func (w *Worker) check(ctx context.Context) error {
	switch c := w.config; {
	case c.BatchSize < 0:
		return fmt.Errorf("the batch size cannot be %d", c.BatchSize)
	case c.Lease < 2*heartbeatEvery:
		return fmt.Errorf("the lease cannot be %s; it must be at least %s", c.Lease, 2*heartbeatEvery)
	case c.Margin < 0 || c.ReplicatedMargin < 0:
		return errors.New("a margin cannot be negative")
	}
	if _, err := migrations.CheckCompatible(ctx, w.config.Pool); err != nil || w.config.JetStream != nil {
		return err
	}
	only, err := procedures.TablesSuffice(ctx, w.config.Pool)
	if err == nil && !only {
		err = errors.New("the worker has no JetStream, which only joins of tables can do without")
	}
	return err
}

// start has the supervisor running until release is called.
func (w *Worker) start(ctx context.Context) (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users++; w.users == 1 {
		w.supervisor.Store(startSupervisor(context.WithoutCancel(ctx), w))
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.users--; w.users == 0 {
			w.supervisor.Swap(nil).stop()
		}
	}
}

func (w *Worker) budgetOf(lane catalog.Lane) int {
	if lane.Upstream != "" {
		return minLaneBudget
	}
	return max(queueBudget/int(max(w.reading.Load(), 1)), minLaneBudget)
}

func (w *Worker) rest() time.Duration {
	return min(time.Duration(w.partitions.Load())*restPerPartition, maxRest)
}

// logOf gives the Log that a lane reads.
func (w *Worker) logOf(join *procedures.Join, lane int, status *status) Log {
	log := w.serversLog(join, lane, status)
	if w.isManual() {
		return manualLog{log, join, lane, w.config.Clock}
	}
	return log
}

// isManual reports whether stream time stands still between drains.
func (w *Worker) isManual() bool { return w.config.Clock != nil }

func (w *Worker) serversLog(join *procedures.Join, lane int, status *status) Log {
	spec := join.Spec.Lanes[lane]
	if spec.Upstream != "" {
		return &feedLog{
			join: join, lane: lane, watch: w.watchOf(spec.Upstream), caller: newCaller(w.config.Pool, w.slots), status: status,
		}
	}
	if spec.Mirror != "" {
		return &tableLog{
			Mirror: join.MirrorOf(spec), spec: join.Spec, lane: spec, watch: shared(w, w.tableWatches, spec.Mirror, new(tableWatch)),
			nextPoll: shared(w, w.tablePolls, join.Name, new(atomic.Int64)), caller: newCaller(w.config.Pool, w.slots), status: status,
		}
	}
	return &jetStreamLog{
		js: w.config.JetStream, taps: &w.taps, source: sourceOf(join, lane), spec: spec,
		firstLane: func(ctx context.Context) ([]catalog.Position, error) {
			return w.positions(ctx, join, lane-spec.Partition)
		},
		erased: join.ErasedMessages, timers: join.Spec.Timers, tick: tickOf(join.Spec),
		margin: w.config.Margin, replicatedMargin: w.config.ReplicatedMargin, isRedated: w.isManual(), status: status,
	}
}

func tickOf(spec catalog.Spec) time.Duration {
	if spec.Timers {
		return timerTickEvery
	}
	return tickEvery
}

func (w *Worker) positions(ctx context.Context, join *procedures.Join, lane int) ([]catalog.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return join.Positions(ctx, lane)
}

// shared gives the entry of one of the worker's maps, which is fresh if there was none.
func shared[T feedWatch | tableWatch | atomic.Int64](w *Worker, entries map[string]*T, name string, fresh *T) *T {
	w.watchesMu.Lock()
	defer w.watchesMu.Unlock()
	entries[name] = cmp.Or(entries[name], fresh)
	return entries[name]
}
