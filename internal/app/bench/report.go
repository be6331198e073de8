package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Report is the outcome of a benchmark whose totals all matched.
type Report struct {
	Job string `json:"job"`
	Load
	Runs int `json:"runs"`

	// Steady has TTLs that run out, and Pgjoin is too young for that.
	Steady   Measurement `json:"steady,omitzero"`
	Pgjoin   Measurement `json:"pgjoin"`
	Floor    Measurement `json:"floor,omitzero"`
	PerEvent Measurement `json:"one_call_per_event,omitzero"`
	// SteadyRatio is Steady's rate over the floor's. The other two are Pgjoin's over each baseline's.
	SteadyRatio   float64 `json:"steady_ratio_to_floor,omitzero"`
	FloorRatio    float64 `json:"ratio_to_floor,omitzero"`
	PerEventRatio float64 `json:"ratio_to_one_call_per_event,omitzero"`

	// Into and SteadyInto are Pgjoin and Steady with an `into` table, and each ratio is to the same without one.
	Into            Measurement `json:"into,omitzero"`
	SteadyInto      Measurement `json:"steady_into,omitzero"`
	IntoRatio       float64     `json:"into_ratio,omitzero"`
	SteadyIntoRatio float64     `json:"steady_into_ratio,omitzero"`

	Totals  map[string]int64 `json:"totals"`
	Machine Machine          `json:"machine"`
}

// Measurement is the median run of one way to drain a backlog.
type Measurement struct {
	Events     int     `json:"events"`
	Seconds    float64 `json:"seconds"`
	Rate       float64 `json:"events_per_second"`
	TableBytes float64 `json:"table_bytes_per_event"`
	WALBytes   float64 `json:"wal_bytes_per_event"`
	CPU        CPU     `json:"cpu_microseconds_per_event"`
	// PeakMemory is the highest of all runs. The floor has none, as it is not a process of its own.
	PeakMemory uint64    `json:"peak_memory_bytes,omitempty"`
	RunSeconds []float64 `json:"seconds_of_each_run"`
}

// median picks the middle run by time, or the slower of two.
func median(runs []Measurement) Measurement {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b Measurement) int { return cmp.Compare(a.Seconds, b.Seconds) })
	middle := sorted[len(sorted)/2]
	for _, run := range runs {
		middle.PeakMemory = max(middle.PeakMemory, run.PeakMemory)
		middle.RunSeconds = append(middle.RunSeconds, run.Seconds)
	}
	return middle
}

// Reports are the jobs of one benchmark, which share a load and a machine.
type Reports []Report

// WriteTable prints the reports for a person.
func (reports Reports) WriteTable(w io.Writer) error {
	var out strings.Builder
	for _, r := range reports {
		fmt.Fprintf(&out, "job %s, %s\n\n", r.Job, r.describe(r.Runs))
		rows := []string{"\tevents\tseconds\tevents/s\tpeak memory\ttable B/event\tWAL B/event"}
		var cpu []cpuRow
		for _, c := range []contender{
			{name: steadyName, result: &r.Steady}, {name: youngName, result: &r.Pgjoin},
			{name: steadyIntoName, result: &r.SteadyInto}, {name: youngIntoName, result: &r.Into},
			{name: floorName, result: &r.Floor}, {name: perEventName, result: &r.PerEvent},
		} {
			if c.result.Events > 0 {
				rows, cpu = append(rows, c.result.row(c.name)), append(cpu, cpuRow{c.name, c.result.CPU})
			}
		}
		verdict := "totals match"
		switch {
		case r.Steady.Events > 0:
			verdict += fmt.Sprintf("; pgjoin ran at %.2f of the floor in steady state, and when young at %.2f of it", r.SteadyRatio, r.FloorRatio)
		case r.Floor.Events > 0:
			verdict += fmt.Sprintf("; when young, pgjoin ran at %.2f of the floor", r.FloorRatio)
		}
		if r.PerEvent.Events > 0 {
			verdict += fmt.Sprintf(" and %.1f times one call per event", r.PerEventRatio)
		}
		if r.Into.Events > 0 {
			verdict += fmt.Sprintf("\nwith into it kept %.2f of its rate when young", r.IntoRatio)
		}
		if r.SteadyInto.Events > 0 {
			verdict += fmt.Sprintf(", and %.2f in steady state", r.SteadyIntoRatio)
		}
		if results, ok := r.Totals[resultsTotal]; ok {
			verdict += fmt.Sprintf(", with %d results", results)
		}
		fmt.Fprintf(&out, "%s\n%s\n%s\n\n", aligned(rows...), cpuTable("CPU µs/event", cpu...), verdict)
	}
	_, err := fmt.Fprintf(w, "%s%s\n", &out, reports[0].Machine.describe())
	return err
}

func (l Load) describe(runs int) string {
	text := fmt.Sprintf("seed %d", l.Seed)
	if l.Keys > 0 {
		text += fmt.Sprintf(", keys %d", l.Keys)
	}
	if l.Hot > 0 {
		text += fmt.Sprintf(", hot share %g", l.Hot)
	}
	if runs > 1 {
		return text + fmt.Sprintf(", median of %d runs", runs)
	}
	return text + ", one run"
}

func (m Measurement) row(name string) string {
	return fmt.Sprintf("%s\t%d\t%.2f\t%.0f\t%s\t%s\t%.0f",
		name, m.Events, m.Seconds, m.Rate, orDash("%.0f MB", float64(m.PeakMemory)/1e6), orDash("%.0f", m.TableBytes), m.WALBytes)
}

// aligned makes a table of rows whose cells are separated by tabs.
func aligned(rows ...string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // A Builder takes every write.
	return out.String()
}

func orDash(format string, figure float64) string {
	if figure == 0 {
		return "-"
	}
	return fmt.Sprintf(format, figure)
}
