package ingest

import (
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

type metrics struct {
	read, batches, rejects, lost, errors, refusals *prometheus.CounterVec
	resets, sweeps, swept, sweepErrors             *prometheus.CounterVec
	lagEvents, lagSeconds                          *prometheus.GaugeVec
	callSeconds                                    *prometheus.HistogramVec
	lanes                                          prometheus.Gauge
	heartbeatErrors                                prometheus.Counter
}

func newMetrics(r prometheus.Registerer) *metrics {
	const namespace = "pgjoin"
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return register(r, prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels))
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return register(r, prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels))
	}
	return &metrics{
		read:        counter("messages_read_total", "Messages read and committed.", "join", "lane"),
		batches:     counter("batches_total", "Committed batches that held messages.", "join", "lane"),
		rejects:     counter("rejects_total", "Messages that the worker made dead letters.", "join", "lane", "reason"),
		lost:        counter("messages_lost_total", "Messages that the stream discarded unread; an upper bound under a filter.", "join", "lane"),
		resets:      counter("stream_resets_total", "Times that the stream was found re-created or rewound, perhaps with unread messages.", "join", "lane"),
		errors:      counter("lane_errors_total", "Failures after which a lane started over.", "join", "lane"),
		refusals:    counter("refusals_total", "Calls refused because the position or the definition had changed.", "join", "lane"),
		sweeps:      counter("sweeps_total", "Passes of the sweeper.", "join"),
		swept:       counter("swept_rows_total", "Expired rows that the sweeper looked at.", "join"),
		sweepErrors: counter("sweep_errors_total", "Passes of the sweeper that failed.", "join"),
		lagEvents:   gauge("lag_events", "Messages stored and not yet committed.", "join", "lane"),
		lagSeconds:  gauge("lag_seconds", "How far stream time is behind the stream's clock; 0 when caught up.", "join", "lane"),
		callSeconds: register(r, prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: "call_seconds", Help: "Time that Postgres took over a batch that held messages.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 16),
		}, []string{"join", "lane"})),
		lanes:           gauge("lanes", "Lanes being read.").WithLabelValues(),
		heartbeatErrors: counter("heartbeat_errors_total", "Failures to renew the leases.").WithLabelValues(),
	}
}

// register lets several workers share a registry.
func register[C prometheus.Collector](r prometheus.Registerer, collector C) C {
	if r == nil {
		return collector
	}
	err := r.Register(collector)
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		return already.ExistingCollector.(C)
	}
	if err != nil {
		panic(err)
	}
	return collector
}

// laneMetrics are looked up once, not for every batch.
type laneMetrics struct {
	read, batches, lost, errors, refusals prometheus.Counter
	resets, sweeps, swept, sweepErrors    prometheus.Counter
	lagEvents, lagSeconds                 prometheus.Gauge
	callSeconds                           prometheus.Observer
	rejects                               *prometheus.CounterVec
}

func laneLabels(id laneID) prometheus.Labels {
	return prometheus.Labels{"join": id.Join, "lane": strconv.Itoa(id.Lane)}
}

func (m *metrics) open(id laneID) *laneMetrics {
	m.lanes.Inc()
	labels := laneLabels(id)
	return &laneMetrics{
		read:        m.read.With(labels),
		batches:     m.batches.With(labels),
		lost:        m.lost.With(labels),
		resets:      m.resets.With(labels),
		errors:      m.errors.With(labels),
		refusals:    m.refusals.With(labels),
		sweeps:      m.sweeps.WithLabelValues(id.Join),
		swept:       m.swept.WithLabelValues(id.Join),
		sweepErrors: m.sweepErrors.WithLabelValues(id.Join),
		lagEvents:   m.lagEvents.With(labels),
		lagSeconds:  m.lagSeconds.With(labels),
		callSeconds: m.callSeconds.With(labels),
		rejects:     m.rejects.MustCurryWith(labels),
	}
}

// close withdraws a lane's gauges, which its next owner will report.
func (m *metrics) close(id laneID) {
	m.lanes.Dec()
	m.lagEvents.Delete(laneLabels(id))
	m.lagSeconds.Delete(laneLabels(id))
}

func (m *laneMetrics) committed(batch *procedures.Batch, took time.Duration) {
	read := batch.Read()
	if read == 0 {
		return
	}
	m.read.Add(float64(read))
	m.batches.Inc()
	m.callSeconds.Observe(took.Seconds())
	if batch.Failed > 0 {
		m.rejects.WithLabelValues(string(catalog.Failed)).Add(float64(batch.Failed))
	}
	for i := range batch.Rejects {
		m.rejects.WithLabelValues(string(batch.Rejects[i].Reason)).Inc()
	}
}
