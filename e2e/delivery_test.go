package e2e

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestKillingWorkersMidStreamChangesNoTotal(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	tr := newTraffic(6000)
	third := len(tr.events) / 3

	// Each worker dies just after its first commit into a new backlog, with other batches under way.
	for _, from := range []int{0, third} {
		s.publish(tr.events[from : from+third]...)
		kill := s.startWorker()
		s.awaitRead(from + 1)
		kill()
	}
	s.publish(tr.events[2*third:]...)
	s.startWorker()
	s.awaitRead(len(tr.events))
	s.expectTotals(tr)
}

func TestTwoWorkersForcedOntoOneLaneApplyNothingTwice(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	tr := newTraffic(1500)
	half := len(tr.events) / 2
	s.publish(tr.events[:half]...)

	// While the partitions are locked, both workers come to offer batches from the same positions.
	gate, err := s.Pool.Begin(t.Context())
	testenv.Must(t, err)
	defer func() { _ = gate.Rollback(t.Context()) }()
	_, err = gate.Exec(t.Context(), "SELECT pgjoin._lock_join('j')")
	testenv.Must(t, err)
	stopFirst, stopSecond := s.startIntruder("first", 70), s.startIntruder("second", 110)
	s.Await(`SELECT count(DISTINCT application_name) FROM pg_stat_activity
		WHERE datname = current_database() AND state = 'active' AND pid <> pg_backend_pid() AND query LIKE '%apply%'`, "2")
	testenv.Must(t, gate.Commit(t.Context()))

	s.publish(tr.events[half:]...)
	s.awaitRead(len(tr.events))
	stopFirst()
	stopSecond()
	s.expectTotals(tr)
}

// startIntruder runs a worker that reads every lane, whoever holds its lease.
func (s *system) startIntruder(name string, batchSize int) (stop func()) {
	config, err := pgxpool.ParseConfig(s.URL)
	testenv.Must(s.t, err)
	config.MaxConns = 12
	config.ConnConfig.RuntimeParams["application_name"] = name
	pool, err := pgxpool.NewWithConfig(s.t.Context(), config)
	testenv.Must(s.t, err)
	worker := ingest.New(ingest.Config{
		Pool: pool, JetStream: s.js, ID: name, BatchSize: batchSize, IgnoreLeases: true,
		Log: slog.New(slog.NewTextHandler(s.t.Output(), nil)),
	})

	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan error)
	go func() { done <- worker.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		defer pool.Close()
		testenv.Must(s.t, <-done)
	})
	s.t.Cleanup(stop)
	return stop
}

func TestOrdersAndPaymentsOnSeparateStreamsGiveTheSameTotals(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopWith(t,
		"sources:", "sources:\n  bank: {stream: $OTHER, subjects: [$OTHER.>]}",
		"payment:\n    source: shop", "payment:\n    source: bank"))
	tr := newTraffic(1000)
	without := func(name string) []event {
		return slices.DeleteFunc(slices.Clone(tr.events), func(e event) bool { return e.name == name })
	}
	s.publishTo(s.otherStream, without("order"))
	s.publishTo(s.stream, without("payment"))
	s.drain()
	s.expectTotals(tr)
}
