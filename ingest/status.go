package ingest

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// laneID names a lane of one generation of a join.
type laneID struct {
	Join       string `json:"join_name"`
	Generation int64  `json:"generation"`
	Lane       int    `json:"lane"`
}

// report is a lane's row in pgjoin._leases, as pgjoin._report takes it.
type report struct {
	laneID
	LagEvents *uint64   `json:"lag_events"`
	LookedAt  time.Time `json:"looked_at,omitzero"`
	Lost      uint64    `json:"lost"`
	LastLoss  string    `json:"last_loss,omitempty"`
	LastError string    `json:"last_error,omitempty"`
	Stuck     bool      `json:"stuck"`
	Notes     notes     `json:"audit"`
}

// loadReport reads what a lane's owner last said. Only a live owner can be stuck.
func loadReport(ctx context.Context, pool *pgxpool.Pool, id laneID) (report, error) {
	r := report{laneID: id}
	var lookedAt *time.Time
	err := pool.QueryRow(ctx, `
		SELECT looked_at, lost, coalesce(last_error, ''), stuck AND coalesce(expires_at >= now(), false), audit
		FROM pgjoin._leases LEFT JOIN pgjoin._workers ON id = owner WHERE join_name = $1 AND lane = $2`,
		id.Join, id.Lane).Scan(&lookedAt, &r.Lost, &r.LastError, &r.Stuck, &r.Notes)
	if lookedAt != nil {
		r.LookedAt = *lookedAt
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return r, nil
	}
	return r, err
}

// status collects what a lane has to report with the next heartbeat.
type status struct {
	log     *slog.Logger
	metrics *laneMetrics
	// urgent asks for a heartbeat now.
	urgent chan struct{}
	// hurry asks the lane's reader for a look now. It is nil unless stream time is manual.
	hurry chan struct{}
	warn  func(text string)

	mu      sync.Mutex
	report  report
	changed bool
	// taken is the last report that was taken.
	taken  report
	queues *queues
	// known is how many items the queues will have committed once the lane reaches the end of its last look.
	known *uint64
}

func (s *status) update(change func(*report)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.report)
	s.changed = true
}

func (s *status) current() report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.report
}

// takeChange gives the report if it has changed since it was last taken. A look that found nothing new counts only after a rest.
func (s *status) takeChange(rest time.Duration) (r report, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r = s.report
	r.LookedAt = s.taken.LookedAt
	if !s.changed || s.report.LookedAt.Sub(s.taken.LookedAt) < rest && reflect.DeepEqual(r, s.taken) {
		return s.report, false
	}
	s.changed, s.taken = false, s.report
	return s.report, true
}

func (s *status) audit() audit { return s.current().Notes.audit }

func (s *status) lookedSince(at time.Time) bool { return !storedAfter(at, s.current().LookedAt) }

// watch makes a session's queues part of the lag, and its decoder's warnings part of the report, until the
// function that it returns is called.
func (s *status) watch(q *queues) (unwatch func()) {
	s.update(func(r *report) {
		s.queues, s.known = q, nil
		if decoder := q.router.decoder; decoder != nil {
			decoder.Resume(r.Notes.Fields)
		}
	})
	return func() {
		s.update(func(r *report) {
			s.measureLag(r)
			s.noteWarnings(r)
			s.queues = nil
		})
	}
}

// level ends the rest of the report, and passes on to the queues of the session under way.
func (s *status) level() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = report{}
	if s.hurry != nil {
		signal(s.hurry)
	} else if s.queues != nil {
		s.queues.level()
	}
}

// looked records a look at the stream, at a time by the stream's clock. Only the lane's reader calls it.
func (s *status) looked(a audit, at time.Time, unread uint64) {
	s.update(func(r *report) {
		added, _, _ := s.queues.progress()
		r.Notes.audit, r.LookedAt, s.known = a, at, new(added+unread)
		s.measureLag(r)
		s.noteWarnings(r)
	})
}

func (s *status) measureLag(r *report) {
	if s.known == nil {
		return
	}
	_, committed, streamTime := s.queues.progress()
	lag := max(*s.known, committed) - committed
	r.LagEvents = &lag
	var behind time.Duration
	if r.Notes.Reached = (time.Time{}); lag > 0 && !streamTime.IsZero() {
		r.Notes.Reached, behind = streamTime, max(r.LookedAt.Sub(streamTime), 0)
	}
	s.metrics.lagEvents.Set(float64(lag))
	s.metrics.lagSeconds.Set(behind.Seconds())
}

func (s *status) lose(a audit, count uint64, cause string) {
	s.log.Error("messages may be lost", "count", count, "cause", cause)
	s.metrics.lost.Add(float64(count))
	s.update(func(r *report) { r.Notes.audit, r.Lost, r.LastLoss = a, r.Lost+count, cause })
	signal(s.urgent)
}

// show logs a cause only when it is new, since it is retried for ever.
func (s *status) show(err error) {
	text := strings.ReplaceAll(err.Error(), "\x00", "\uFFFD")
	if s.current().LastError != text {
		s.log.Error("the lane cannot go on and will retry", "error", text)
		s.update(func(r *report) { r.LastError = text })
	}
}

func (s *status) fail(err error, stuck bool) {
	s.metrics.errors.Inc()
	s.show(err)
	s.update(func(r *report) { r.Stuck = stuck })
}

func (s *status) recover() {
	if s.current().LastError != "" {
		s.log.Info("the lane has recovered")
		s.update(func(r *report) { r.LastError, r.Stuck = "", false })
	}
}
