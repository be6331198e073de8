package bench

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// SoakReport shows whether a join levels off under a steady load.
type SoakReport struct {
	Job        string      `json:"job"`
	Seed       uint64      `json:"seed"`
	Seconds    float64     `json:"seconds"`
	TTLSeconds float64     `json:"ttl_seconds"`
	FullSpeed  Measurement `json:"full_speed"`
	// Rate is the publisher's timetable.
	Rate        float64  `json:"events_per_second"`
	Events      int      `json:"events"`
	DeadLetters int64    `json:"dead_letters"`
	Samples     []Sample `json:"samples"`
	// A third has its samples' mean rate, rows and bytes, and the highest of their other figures.
	SecondThird Sample  `json:"second_third"`
	LastThird   Sample  `json:"last_third"`
	Machine     Machine `json:"machine"`
}

// Sample is the state of a join at one moment of a soak.
type Sample struct {
	Seconds float64 `json:"at_seconds"`
	// Rate is what the worker committed since the sample before.
	Rate          float64 `json:"events_per_second"`
	Lag           float64 `json:"lag_events"`
	LiveRows      float64 `json:"live_rows"`
	DeadRows      float64 `json:"dead_rows"`
	TableBytes    float64 `json:"table_bytes"`
	SweeperBehind float64 `json:"sweeper_behind_seconds"`
	Memory        float64 `json:"memory_bytes"`
}

// Samples are printed as they come, so their columns have fixed widths.
const sampleHeading = " seconds  events/s       lag  live rows  dead rows  table MB  sweeper behind s  worker MB\n"

func (s Sample) line() string {
	return fmt.Sprintf("%8.1f  %8.0f  %8.0f  %9.0f  %9.0f  %8.1f  %16.1f  %9.0f\n",
		s.Seconds, s.Rate, s.Lag, s.LiveRows, s.DeadRows, s.TableBytes/1e6, s.SweeperBehind, s.Memory/1e6)
}

// compareThirds leaves out the first third, in which the tables fill.
func (r *SoakReport) compareThirds() error {
	count := len(r.Samples)
	third := (count + 1) / 3
	if third == 0 {
		return errors.New("the soak gave too few samples to compare; raise --soak")
	}
	r.SecondThird, r.LastThird = sumUp(r.Samples[count-2*third:count-third]), sumUp(r.Samples[count-third:])
	return nil
}

func sumUp(samples []Sample) Sample {
	var all Sample
	count := float64(len(samples))
	for _, s := range samples {
		all.Rate += s.Rate / count
		all.LiveRows += s.LiveRows / count
		all.DeadRows += s.DeadRows / count
		all.TableBytes += s.TableBytes / count
		all.Seconds = s.Seconds
		all.Lag = max(all.Lag, s.Lag)
		all.SweeperBehind = max(all.SweeperBehind, s.SweeperBehind)
		all.Memory = max(all.Memory, s.Memory)
	}
	return all
}

// WriteTable prints the summary for a person, who has seen the samples as they came.
func (r SoakReport) WriteTable(w io.Writer) error {
	var out strings.Builder
	second, last := r.SecondThird, r.LastThird
	fmt.Fprintf(&out, "job %s, seed %d, %g s at %.0f events/s (half of %.0f), TTLs of %g s\n\n",
		r.Job, r.Seed, r.Seconds, r.Rate, r.FullSpeed.Rate, r.TTLSeconds)
	fmt.Fprintf(&out, "%-13s%s%-13s%s%-13s%s\n", "", sampleHeading, "second third", second.line(), "last third", last.line())
	out.WriteString("rate, rows and table size are means; lag, sweeper and memory are the highest seen\n")
	fmt.Fprintf(&out, "last third over second: rate %.2f, live rows %.2f, table size %.2f\n",
		last.Rate/second.Rate, last.LiveRows/second.LiveRows, last.TableBytes/second.TableBytes)
	_, err := fmt.Fprintf(w, "%sall %d events were read, with %d dead letters\n\n%s\n",
		&out, r.Events, r.DeadLetters, r.Machine.describe())
	return err
}
