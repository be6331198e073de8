package bench

import (
	"context"
	"fmt"
	"io"
)

const growthFactor = 10

// GrowthReport says how the cost of each kind changes when its backlog grows tenfold.
type GrowthReport struct {
	Seed    uint64   `json:"seed"`
	Runs    int      `json:"runs"`
	Growths []Growth `json:"growths"`
	Machine Machine  `json:"machine"`
}

// Growth compares two backlogs of one job. With one key its history grows, and otherwise the number of keys.
type Growth struct {
	Job    string `json:"job"`
	OneKey bool   `json:"one_key"`
	// StartUp is a worker over two events. Left in, that fixed cost would make every long backlog look cheap.
	StartUp Measurement `json:"start_up"`
	Short   Cost        `json:"short"`
	Long    Cost        `json:"long"`
	// Ratio is the long backlog's Micros over the short one's, or 0 if either is.
	Ratio float64 `json:"ratio,omitzero"`
}

// Cost is a measurement set against the work done.
type Cost struct {
	Measurement
	Results int64 `json:"results"`
	// Micros is the time after start-up, over events plus results. It is 0 if the run is too short to tell.
	Micros float64 `json:"microseconds_per_event_and_result,omitzero"`
}

// Grow measures each kind over opts.Events and ten times as many, with many keys and with one.
func Grow(ctx context.Context, opts Options) (GrowthReport, error) {
	if len(opts.Kinds) == 0 {
		opts.Kinds = []string{allKinds}
	}
	var growths []Growth
	machine, err := eachJob(ctx, opts.jobs(), opts, func(s *servers, j job) error {
		for _, keys := range []int{0, 1} {
			growth, err := s.grow(ctx, j, Load{Events: opts.Events, Seed: opts.Seed, Keys: keys})
			if err != nil {
				return err
			}
			growths = append(growths, growth)
		}
		return nil
	})
	return GrowthReport{Seed: opts.Seed, Runs: opts.Runs, Growths: growths, Machine: machine}, err
}

func (s *servers) grow(ctx context.Context, j job, load Load) (Growth, error) {
	var costs [3]Cost
	var contenders []contender
	for i, events := range [len(costs)]int{minEvents, load.Events, growthFactor * load.Events} {
		load.Events = events
		b, err := s.publish(ctx, j, load)
		if err != nil {
			return Growth{}, err
		}
		costs[i].Results = b.totals[resultsTotal]
		contenders = append(contenders, contender{pgjoinName, s.workerTrial(j, b), &costs[i].Measurement})
	}
	if err := s.interleave(ctx, contenders); err != nil {
		return Growth{}, err
	}
	return newGrowth(j.name, load.Keys == 1, costs[0].Measurement, costs[1], costs[2]), nil
}

func newGrowth(job string, oneKey bool, startUp Measurement, short, long Cost) Growth {
	g := Growth{Job: job, OneKey: oneKey, StartUp: startUp, Short: short, Long: long}
	for _, c := range []*Cost{&g.Short, &g.Long} {
		// Below this, the noise in the start-up would decide the figure.
		if c.Seconds >= 2*startUp.Seconds {
			c.Micros = (c.Seconds - startUp.Seconds) * 1e6 / float64(int64(c.Events)+c.Results)
		}
	}
	if g.Short.Micros > 0 {
		g.Ratio = g.Long.Micros / g.Short.Micros
	}
	return g
}

// WriteTable prints the report for a person.
func (r GrowthReport) WriteTable(w io.Writer) error {
	rows := []string{"kind\tkeys\tstart-up s\tshort s\tlong s\tshort cost\tlong cost\tratio"}
	advice := ""
	for _, g := range r.Growths {
		keys := "many"
		if g.OneKey {
			keys = "one"
		}
		if g.Ratio == 0 {
			advice = "a dash marks a run under twice the start-up; raise --events\n"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%.2f\t%.2f\t%.2f\t%s\t%s\t%s", g.Job, keys, g.StartUp.Seconds, g.Short.Seconds,
			g.Long.Seconds, orDash("%.1f", g.Short.Micros), orDash("%.1f", g.Long.Micros), orDash("%.2f", g.Ratio)))
	}
	heading := fmt.Sprintf("growth from %d to %d events, %s",
		r.Growths[0].Short.Events, r.Growths[0].Long.Events, Load{Seed: r.Seed}.describe(r.Runs))
	_, err := fmt.Fprintf(w, "%s\n\n%s\ntotals match; a cost is microseconds per event and result, after start-up\n%s\n%s\n",
		heading, aligned(rows...), advice, r.Machine.describe())
	return err
}
