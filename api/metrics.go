package api

import (
	"context"
	_ "embed"
	"errors"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pgjoin/pgjoin/internal/admin/status"
)

// exactPending is how many pending rows a scrape counts one by one.
const exactPending = 10_000

//go:embed metrics_ledger.sql
var ledgerSQL string

// These are the database's, so every worker reports them for every join: aggregate them with max, not sum.
var (
	ledgerUp = prometheus.NewDesc("pgjoin_ledger_up",
		"Whether all of the database's metrics could be read for this scrape.", nil, nil)
	ledgerRead = prometheus.NewDesc("pgjoin_ledger_read_total",
		"Messages that a join has read, through any worker.", []string{"join"}, nil)
	ledgerOutcomes = prometheus.NewDesc("pgjoin_ledger_outcomes_total",
		"What became of the messages that a join has read, through any worker. One that is replayed counts again.", []string{"join", "outcome"}, nil)
	deadLettersWritten = prometheus.NewDesc("pgjoin_dead_letters_total",
		"Dead letters written, through any worker, since this one started.", []string{"join", "reason"}, nil)
	pendingRows = prometheus.NewDesc("pgjoin_pending_rows",
		"Rows that wait for a partner; an estimate above 10,000.", []string{"join"}, nil)
	feedBacklog = prometheus.NewDesc("pgjoin_feed_backlog",
		"Changes that have yet to be published to NATS.", []string{"join"}, nil)
	feedFailing = prometheus.NewDesc("pgjoin_feed_failing",
		"Whether publishing a join's changes has an error, which pgjoin.feeds shows.", []string{"join"}, nil)
	afterExpiry = prometheus.NewDesc("pgjoin_after_expiry_total",
		"Events that came for a key whose rows had expired, through any worker.", []string{"join"}, nil)
	targetBacklog = prometheus.NewDesc("pgjoin_into_backlog",
		"Changes that have yet to be written to an into table.", []string{"join", "table"}, nil)
	targetFailing = prometheus.NewDesc("pgjoin_into_failing",
		"Whether an into table has an error or has refused rows, which pgjoin.into_tables shows.", []string{"join", "table"}, nil)
)

// NewRegistry returns a registry that reports on the process itself.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

func addMetrics(mux *http.ServeMux, config Config) {
	// Scrapes borrow the worker's connections, so only a few may run at once.
	mux.Handle("GET /metrics", promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 3}))
}

// LedgerCollector reports each join's ledger, dead letters, pending rows and feed, read at every scrape.
// It counts the dead letters written from this call on.
func LedgerCollector(pool *pgxpool.Pool) prometheus.Collector {
	c := &ledgerCollector{pool: pool}
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	// After a failure the count starts with the first scrape that succeeds.
	_ = c.deadLetters.update(ctx, pool)
	return c
}

type ledgerCollector struct {
	pool        *pgxpool.Pool
	deadLetters deadLetterTally
}

func (*ledgerCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		ledgerUp, ledgerRead, ledgerOutcomes, deadLettersWritten, pendingRows, feedBacklog, feedFailing, targetBacklog, targetFailing, afterExpiry,
	} {
		out <- desc
	}
}

// Collect does not fail the scrape: the other metrics matter most when the database is down.
func (c *ledgerCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	rows, _ := c.pool.Query(ctx, ledgerSQL)
	ledgers, err := pgx.CollectRows(rows, pgx.RowToStructByPos[status.Ledger])
	if err == nil {
		// Pending rows come last, since only they can wait for a lock on a join's tables.
		err = errors.Join(c.collectLedgers(ctx, out, ledgers), c.collectFeeds(ctx, out), c.collectTargets(ctx, out), c.collectAfterExpiry(ctx, out),
			c.collectPending(ctx, out, ledgers))
	}
	out <- truthGauge(ledgerUp, err == nil)
}

func (c *ledgerCollector) collectLedgers(ctx context.Context, out chan<- prometheus.Metric, ledgers []status.Ledger) error {
	err := c.deadLetters.update(ctx, c.pool)
	for _, l := range ledgers {
		out <- prometheus.MustNewConstMetric(ledgerRead, prometheus.CounterValue, float64(l.Read), l.Join)
		for outcome, count := range map[string]int64{
			"applied": l.Applied, "duplicate": l.Duplicate, "filtered": l.Filtered, "ignored": l.Ignored, "rejected": l.Rejected,
		} {
			out <- prometheus.MustNewConstMetric(ledgerOutcomes, prometheus.CounterValue, float64(count), l.Join, outcome)
		}
		// A series that starts at zero lets Prometheus see its first rise.
		for _, reason := range deadLetterReasons {
			count := float64(c.deadLetters.count(l.Join, reason))
			out <- prometheus.MustNewConstMetric(deadLettersWritten, prometheus.CounterValue, count, l.Join, string(reason))
		}
	}
	return err
}

func (c *ledgerCollector) collectFeeds(ctx context.Context, out chan<- prometheus.Metric) error {
	feeds, err := status.Feeds(ctx, c.pool)
	for _, feed := range feeds {
		out <- prometheus.MustNewConstMetric(feedBacklog, prometheus.GaugeValue, float64(feed.Backlog), feed.Join)
		out <- truthGauge(feedFailing, feed.LastError != nil, feed.Join)
	}
	return err
}

func (c *ledgerCollector) collectTargets(ctx context.Context, out chan<- prometheus.Metric) error {
	targets, err := status.Targets(ctx, c.pool)
	for _, t := range targets {
		out <- prometheus.MustNewConstMetric(targetBacklog, prometheus.GaugeValue, float64(t.Backlog), t.Join, t.Table)
		out <- truthGauge(targetFailing, len(t.Faults()) > 0, t.Join, t.Table)
	}
	return err
}

func (c *ledgerCollector) collectAfterExpiry(ctx context.Context, out chan<- prometheus.Metric) error {
	all, err := status.AfterExpiries(ctx, c.pool)
	for _, late := range all {
		out <- prometheus.MustNewConstMetric(afterExpiry, prometheus.CounterValue, float64(late.Events), late.Join)
	}
	return err
}

func (c *ledgerCollector) collectPending(ctx context.Context, out chan<- prometheus.Metric, ledgers []status.Ledger) (failed error) {
	for _, l := range ledgers {
		// A custom join may have no pending view.
		var count *int64
		if err := c.pool.QueryRow(ctx, "SELECT pgjoin._count_pending($1, $2)", l.Join, exactPending).Scan(&count); err != nil {
			failed = err
		} else if count != nil {
			out <- prometheus.MustNewConstMetric(pendingRows, prometheus.GaugeValue, float64(*count), l.Join)
		}
	}
	return failed
}

func truthGauge(desc *prometheus.Desc, truth bool, labels ...string) prometheus.Metric {
	var value float64
	if truth {
		value = 1
	}
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
