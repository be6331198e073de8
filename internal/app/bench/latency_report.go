package bench

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// LatencyReport compares the time from when a payment was due to be sent until another SQL session saw it.
type LatencyReport struct {
	Seed   uint64 `json:"seed"`
	Runs   int    `json:"runs"`
	Events int    `json:"events"`
	Rate   int    `json:"events_per_second"`
	// Each figure of Pgjoin and Bare is the median of that figure over the runs.
	Pgjoin     Delays   `json:"pgjoin"`
	Bare       Delays   `json:"bare"`
	P50Ratio   float64  `json:"p50_ratio"`
	P99Ratio   float64  `json:"p99_ratio"`
	PgjoinRuns []Delays `json:"pgjoin_runs"`
	BareRuns   []Delays `json:"bare_runs"`
	Machine    Machine  `json:"machine"`
}

// Delays are in milliseconds.
type Delays struct {
	Timed int     `json:"payments_timed"`
	P50   float64 `json:"p50_ms"`
	P99   float64 `json:"p99_ms"`
	Max   float64 `json:"max_ms"`
	// SendP99 is how late the publisher was. The figures above include that.
	SendP99 float64 `json:"publisher_late_p99_ms"`
}

func newDelays(visible, sending []time.Duration) Delays {
	return Delays{
		Timed: len(visible), P50: percentile(visible, 50), P99: percentile(visible, 99), Max: percentile(visible, 100),
		SendP99: percentile(sending, 99),
	}
}

// percentile goes by nearest rank, and sorts its argument.
func percentile(delays []time.Duration, percent int) (milliseconds float64) {
	slices.Sort(delays)
	return float64(delays[(len(delays)*percent+99)/100-1]) / float64(time.Millisecond)
}

// medianDelays takes the longer of two middle figures.
func medianDelays(runs []Delays) Delays {
	var p50, p99, longest, send []float64
	for _, run := range runs {
		p50, p99, longest, send = append(p50, run.P50), append(p99, run.P99), append(longest, run.Max), append(send, run.SendP99)
	}
	middle := func(figures []float64) float64 {
		slices.Sort(figures)
		return figures[len(figures)/2]
	}
	return Delays{Timed: runs[0].Timed, P50: middle(p50), P99: middle(p99), Max: middle(longest), SendP99: middle(send)}
}

func newLatencyReport(opts Options, joined, bare []Delays, machine Machine) LatencyReport {
	r := LatencyReport{
		Seed: opts.Seed, Runs: opts.Runs, Events: opts.Events, Rate: opts.Rate, Machine: machine,
		Pgjoin: medianDelays(joined), Bare: medianDelays(bare), PgjoinRuns: joined, BareRuns: bare,
	}
	r.P50Ratio, r.P99Ratio = r.Pgjoin.P50/r.Bare.P50, r.Pgjoin.P99/r.Bare.P99
	return r
}

// WriteTable prints the report for a person.
func (r LatencyReport) WriteTable(w io.Writer) error {
	heading := fmt.Sprintf("publish to visible in SQL, %d events at %d a second, %s",
		r.Events, r.Rate, Load{Seed: r.Seed}.describe(r.Runs))
	table := aligned("\tpayments timed\tp50 ms\tp99 ms\tmax ms\tpublisher late, p99 ms", r.Pgjoin.row(pgjoinName), r.Bare.row(bareName))
	_, err := fmt.Fprintf(w, "%s\n\n%s\ntotals match; pgjoin took %.2f times as long at p50, and %.2f times at p99\n\n%s\n",
		heading, table, r.P50Ratio, r.P99Ratio, r.Machine.describe())
	return err
}

func (d Delays) row(name string) string {
	return fmt.Sprintf("%s\t%d\t%.2f\t%.2f\t%.2f\t%.2f", name, d.Timed, d.P50, d.P99, d.Max, d.SendP99)
}
