package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

// heartbeatEvery is also how soon a standby sees a lane that was given up.
const heartbeatEvery = 500 * time.Millisecond

// workerTooOld is the SQLSTATE with which the schema refuses a heartbeat.
const workerTooOld = "PJ003"

// supervisor keeps the worker's leases, and runs a lane for each. While Postgres does not answer it leaves the lanes
// as they are: a lease that has run out cannot make them apply anything twice.
type supervisor struct {
	worker  *Worker
	urgent  chan struct{}
	cancel  context.CancelFunc
	stopped chan struct{}
	// stopping holds lanes that are finishing their calls.
	stopping []*lane
	// newest is the highest generation that a heartbeat has named, and loaded what that was when the joins were last loaded.
	newest, loaded int64
	// warned holds each warning that has been logged.
	warned sync.Map
	// tablesOnly says that there were joins when they were last loaded, and that none needed NATS.
	tablesOnly atomic.Bool

	// Only the supervisor's goroutine writes these.
	mu    sync.Mutex
	lanes map[laneID]*lane
	err   error
}

func startSupervisor(ctx context.Context, w *Worker) *supervisor {
	s := &supervisor{
		worker: w, urgent: make(chan struct{}, 1), stopped: make(chan struct{}), lanes: map[laneID]*lane{},
		err: errors.New("the worker is starting"),
	}
	ctx, s.cancel = context.WithCancel(ctx)
	go func() {
		defer close(s.stopped)
		s.run(ctx)
		s.resign(context.WithoutCancel(ctx))
		w.affinity.Release()
	}()
	return s
}

func (s *supervisor) stop() {
	s.cancel()
	<-s.stopped
}

func (s *supervisor) health() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// level has a lane's idle partitions save its position now, if this worker reads it.
func (s *supervisor) level(id laneID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.lanes[id]; l != nil {
		l.status.level()
	}
}

func (s *supervisor) run(ctx context.Context) {
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		s.note(s.round(ctx))
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-s.urgent:
		}
	}
}

func (s *supervisor) note(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.worker.metrics.heartbeatErrors.Inc()
		s.worker.affinity.Release()
		dropBroken(s.worker.config.Pool, err)
		if s.err == nil || s.err.Error() != err.Error() {
			s.worker.config.Log.Error("the leases cannot be renewed; retrying", "error", err)
		}
	}
	s.err = err
}

// round renews the leases, and stops and starts lanes to match them.
func (s *supervisor) round(ctx context.Context) error {
	// It is never cut short by a stop: a heartbeat still on its way could take lanes after the worker has resigned.
	query, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	wanted, err := s.heartbeat(query)
	if errors.Is(err, migrations.ErrSchemaVersion) {
		// Postgres refuses their batches anyway.
		for _, l := range s.lanes {
			s.stopLane(l)
		}
	}
	if err != nil {
		return fmt.Errorf("renew the leases: %w", err)
	}
	for id, l := range s.lanes {
		if !slices.Contains(wanted, id) {
			s.stopLane(l)
		}
	}
	s.stopping = slices.DeleteFunc(s.stopping, func(l *lane) bool {
		select {
		case <-l.stopped:
			return true
		default:
			return false
		}
	})
	wanted = slices.DeleteFunc(wanted, func(id laneID) bool {
		same := func(l *lane) bool { return l.id.Join == id.Join && l.id.Lane == id.Lane }
		return s.lanes[id] != nil || slices.ContainsFunc(s.stopping, same)
	})
	if len(wanted) == 0 && s.loaded == s.newest {
		return nil
	}

	joins, err := procedures.Load(query, s.worker.config.Pool)
	if err != nil {
		return err
	}
	s.loaded = s.newest
	s.tablesOnly.Store(len(joins) > 0 && !slices.ContainsFunc(joins, func(j *procedures.Join) bool { return j.Spec.NeedsNATS() }))
	for _, join := range joins {
		join.Affinity = s.worker.affinity
	}
	for _, l := range s.lanes {
		// A new chain can change how often its upstream has to tick. The next round starts the lane again.
		if slices.ContainsFunc(joins, func(j *procedures.Join) bool { return j.Name == l.id.Join && j.PassesTime != l.join.PassesTime }) {
			s.stopLane(l)
		}
	}
	for _, id := range wanted {
		i := slices.IndexFunc(joins, func(j *procedures.Join) bool { return j.Name == id.Join && j.Generation == id.Generation })
		if i < 0 || joins[i].Paused || joins[i].Held {
			continue
		}
		last, err := loadReport(query, s.worker.config.Pool, id)
		if err != nil {
			return fmt.Errorf("load lane %d of %s: %w", id.Lane, id.Join, err)
		}
		s.startLane(ctx, joins[i], last)
	}
	return nil
}

// hasServers reports false while NATS is down, unless no join needs it.
func (s *supervisor) hasServers() bool {
	return isConnected(s.worker.config.JetStream) || s.tablesOnly.Load()
}

// heartbeat returns the lanes that the worker should read.
func (s *supervisor) heartbeat(ctx context.Context) (wanted []laneID, err error) {
	config := s.worker.config
	// After a failure, what was taken for the last heartbeat has to go again.
	reports := s.reports(s.health() != nil)
	schema, err := migrations.SchemaVersion()
	if err != nil {
		return nil, err
	}
	// A batch is one transaction. A setting, unlike an argument, also suits the schema of the previous release.
	batch := conn.Batch()
	batch.Queue(`SELECT set_config('pgjoin.worker_schema', $1, true)`, strconv.Itoa(schema))
	batch.Queue(`SELECT * FROM pgjoin._heartbeat($1, $2, $3, $4)`,
		config.ID, config.Lease, s.hasServers(), reports).Query(func(rows pgx.Rows) error {
		var id laneID
		var owned bool
		_, err := pgx.ForEachRow(rows, []any{&id.Join, &id.Generation, &id.Lane, &owned}, func() error {
			s.newest = max(s.newest, id.Generation)
			if owned || config.IgnoreLeases {
				wanted = append(wanted, id)
			}
			return nil
		})
		return err
	})
	err = config.Pool.SendBatch(ctx, batch).Close()
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.Code == workerTooOld {
		return nil, fmt.Errorf("%w: %s", migrations.ErrSchemaVersion, cause.Message)
	}
	return wanted, err
}

func (s *supervisor) reports(all bool) string {
	reports := []report{}
	for _, l := range s.lanes {
		if r, changed := l.status.takeChange(l.rest()); changed || all {
			reports = append(reports, r)
		}
	}
	text, _ := json.Marshal(reports) // Numbers, texts and the server's times always marshal.
	return string(text)
}

func (s *supervisor) startLane(ctx context.Context, join *procedures.Join, last report) {
	w, id := s.worker, last.laneID
	last.Stuck = false
	l := &lane{
		worker: w, id: id, join: join, caller: s.callerOf(join), metrics: w.metrics.open(id),
		log: w.config.Log.With("join", id.Join, "lane", id.Lane), stopped: make(chan struct{}), restShare: 1 - rand.Float64()/4,
	}
	l.status = &status{log: l.log, metrics: l.metrics, urgent: s.urgent, warn: s.warnOnce(id.Join), report: last, changed: true}
	if w.isManual() {
		l.status.hurry = make(chan struct{}, 1)
	}
	ctx, l.stop = context.WithCancel(ctx)
	s.mu.Lock()
	s.lanes[id] = l
	s.mu.Unlock()

	l.log.Info("reading the lane", "stream", streamOf(join, id.Lane))
	var weight int64
	if join.Spec.Lanes[id.Lane].Upstream == "" {
		weight = 1
	}
	w.reading.Add(weight)
	w.partitions.Add(int64(join.Spec.Partitions))
	go func() {
		defer close(l.stopped)
		l.run(ctx)
		w.reading.Add(-weight)
		w.partitions.Add(-int64(join.Spec.Partitions))
		w.metrics.close(id)
		l.log.Info("left the lane")
	}()
}

func (s *supervisor) callerOf(join *procedures.Join) *caller {
	for id, l := range s.lanes {
		if id.Join == join.Name {
			return l.caller
		}
	}
	return newCaller(s.worker.config.Pool, s.worker.slots)
}

func (s *supervisor) stopLane(l *lane) {
	l.stop()
	s.stopping = append(s.stopping, l)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.lanes, l.id)
}

// resign waits for the lanes, whose context has ended, and frees them for other workers.
func (s *supervisor) resign(ctx context.Context) {
	for _, l := range s.lanes {
		<-l.stopped
	}
	for _, l := range s.stopping {
		<-l.stopped
	}
	config := s.worker.config
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := conn.Exec(ctx, config.Pool, `SELECT pgjoin._resign($1, $2)`, config.ID, s.reports(true)); err != nil {
		config.Log.Warn("the leases could not be given up, and will run out", "error", err)
	}
}
