// Package bench times a worker over a backlog, beside baselines taken on the same servers in the same run.
package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/term"
)

const (
	// minEvents is one order and its payment.
	minEvents = 2
	// perEventLimit shortens the backlog for one call per event, which would take many minutes over all of it.
	perEventLimit = 20_000

	pgjoinName     = "pgjoin"
	steadyName     = "pgjoin, steady"
	youngName      = "pgjoin, young"
	steadyIntoName = "with into, steady"
	youngIntoName  = "with into, young"
	floorName      = "the floor"
	perEventName   = "one call per event"
)

// Load describes a backlog.
type Load struct {
	Events int    `json:"-"`
	Seed   uint64 `json:"seed"`
	// Keys is how many keys the events share. With 0, every order has its own.
	Keys int `json:"keys,omitempty"`
	// Hot is the share of all events that have one key.
	Hot float64 `json:"hot,omitempty"`
}

// Options configures Run, Grow, Latency, Soak and Idle.
type Options struct {
	Load
	Runs int
	// Kinds holds names from Kinds, or "all". Without any, the order job is measured.
	Kinds []string
	// Queries holds names from QueryNames. With Nexmark and no names, all of that benchmark's are measured.
	Queries []string
	Nexmark bool
	// Steady also measures each job with TTLs that run out.
	Steady bool
	// Joins is how many copies of a job Idle watches at once. With 0 it is one.
	Joins int
	// PerEvent also measures the order job with one call per event.
	PerEvent bool
	// Into also measures the order job with an `into` table.
	Into bool
	// Citus is the number of nodes of a private cluster, which then stands in for Postgres. It has no baselines.
	Citus int
	// Rate is the events per second of Latency.
	Rate int
	// Soak and Idle say how long the functions of those names go on. TTL is for the soak's rows and results.
	Soak, Idle, TTL time.Duration
	// Binary is the pgjoin command whose worker is measured.
	Binary string
	// An empty URL stands for a private server. On an outside one, Run makes and removes names of its own.
	DatabaseURL, NATSURL string
	Log                  *slog.Logger
	// Stderr shows progress, and takes the warnings of the workers.
	Stderr *term.Meter
}

// Check names the flag whose value cannot be measured, if there is one.
func (o Options) Check() error {
	for _, kind := range o.Kinds {
		if kind != allKinds && !slices.Contains(Kinds(), kind) {
			return fmt.Errorf("--kind %q is unknown; use %s or %s", kind, strings.Join(Kinds(), ", "), allKinds)
		}
	}
	for _, name := range o.Queries {
		if !slices.Contains(QueryNames(), name) {
			return fmt.Errorf("--query %q is unknown; use %s", name, strings.Join(QueryNames(), ", "))
		}
	}
	switch {
	case o.Events < minEvents:
		return fmt.Errorf("--events must be at least %d", minEvents)
	case o.Runs < 1:
		return errors.New("--runs must be at least 1")
	case o.Citus < 0:
		return errors.New("--citus is a number of nodes, and cannot be negative")
	case o.Citus > 0 && o.DatabaseURL != "":
		return errors.New("--citus starts a private cluster; leave out --database-url")
	case o.Into && (o.Citus > 0 || len(o.Kinds) > 0):
		return errors.New("--into is for the order job on one server; leave out --kind and --citus")
	case o.Keys < 0:
		return errors.New("--keys cannot be negative")
	case !(o.Hot >= 0 && o.Hot <= 1):
		return errors.New("--hot is a share of the events, from 0 to 1")
	case len(o.Kinds) == 0 && (o.Keys > 0 || o.Hot > 0):
		return errors.New("--keys and --hot need --kind, since the order job has a fixed shape")
	}
	return o.checkLive()
}

// checkLive covers the measurements in which a worker keeps running.
func (o Options) checkLive() error {
	switch {
	case o.Idle < 0:
		return errors.New("--idle cannot be negative")
	case o.Soak == 0:
		return nil
	case o.Soak < minSoak:
		return fmt.Errorf("--soak must be at least %s", minSoak)
	case o.TTL < time.Second:
		return errors.New("--ttl must be at least 1s")
	case len(o.Kinds) > 0 && !slices.Equal(o.Kinds, []string{"equi"}):
		return errors.New("--soak takes the order job or --kind equi, in which every row expires")
	}
	return nil
}

// Run measures each job beside the floor. It fails if any run leaves totals other than those of its input.
func Run(ctx context.Context, opts Options) (Reports, error) {
	return run(ctx, opts.jobs(), opts)
}

func run(ctx context.Context, jobs []job, opts Options) (reports Reports, err error) {
	machine, err := eachJob(ctx, jobs, opts, func(s *servers, j job) error {
		report, err := s.compare(ctx, j)
		reports = append(reports, report)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range reports {
		reports[i].Machine = machine
	}
	return reports, nil
}

// eachJob gives the jobs the same servers in turn, and describes those.
func eachJob(ctx context.Context, jobs []job, opts Options, do func(*servers, job) error) (machine Machine, err error) {
	if err := opts.Check(); err != nil {
		return Machine{}, err
	}
	s, err := openServers(ctx, opts)
	if err != nil {
		return Machine{}, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if machine, err = s.machine(ctx); err != nil {
		return Machine{}, err
	}
	if machine.Fsync == "off" || machine.SynchronousCommit == "off" {
		opts.Log.Warn("commits are not durable on this server, so its figures flatter every row")
	}
	for _, j := range jobs {
		if err := s.scope(func() error { return do(s, j) }); err != nil {
			return Machine{}, fmt.Errorf("job %s: %w", j.name, err)
		}
	}
	return machine, nil
}

// compare measures a worker and its baselines on the same events.
func (s *servers) compare(ctx context.Context, j job) (Report, error) {
	whole, err := s.publish(ctx, j, s.Load)
	if err != nil {
		return Report{}, err
	}
	report := Report{Job: j.name, Load: s.Load, Runs: s.Runs, Totals: whole.totals}
	contenders := []contender{{youngName, s.workerTrial(j, whole), &report.Pgjoin}}
	if !s.onCitus() {
		contenders = append(contenders, contender{floorName, s.floorTrial(orderFloor, whole), &report.Floor})
	}
	steady := s.Steady && !s.onCitus()
	if steady {
		contenders = append(contenders, contender{steadyName, s.steadyTrial(j, whole), &report.Steady})
	}
	if s.Into {
		contenders = append(contenders, contender{youngIntoName, s.workerTrial(intoJob, whole), &report.Into})
	}
	if s.Into && steady {
		contenders = append(contenders, contender{steadyIntoName, s.steadyTrial(intoJob, whole), &report.SteadyInto})
	}
	perEvent := s.PerEvent && j.name == orderJob.name && !s.onCitus()
	if perEvent {
		short := whole
		if s.Events > perEventLimit {
			if short, err = s.publish(ctx, j, Load{Events: perEventLimit, Seed: s.Seed}); err != nil {
				return Report{}, err
			}
		}
		contenders = append(contenders, contender{perEventName, s.workerTrial(j, short, "--batch-size", "1"), &report.PerEvent})
	}
	if err := s.interleave(ctx, contenders); err != nil {
		return Report{}, err
	}
	if !s.onCitus() {
		report.FloorRatio = report.Pgjoin.Rate / report.Floor.Rate
	}
	if steady {
		// Its tables end empty.
		report.SteadyRatio, report.Steady.TableBytes = report.Steady.Rate/report.Floor.Rate, 0
		report.SteadyIntoRatio, report.SteadyInto.TableBytes = report.SteadyInto.Rate/report.Steady.Rate, 0
	}
	report.IntoRatio = report.Into.Rate / report.Pgjoin.Rate
	if perEvent {
		report.PerEventRatio = report.Pgjoin.Rate / report.PerEvent.Rate
	}
	return report, nil
}

// contender is a trial, and the place for its median run.
type contender struct {
	name   string
	trial  trial
	result *Measurement
}

// interleave spreads a machine's slow spells over all the contenders.
func (s *servers) interleave(ctx context.Context, contenders []contender) error {
	runs := make([][]Measurement, len(contenders))
	for round := 1; round <= s.Runs; round++ {
		for i, c := range contenders {
			err := s.withScratch(ctx, func(db *scratch) error {
				m, err := s.measure(ctx, db, c.trial, s.Log.With("what", c.name, "run", round))
				runs[i] = append(runs[i], m)
				return err
			})
			if err != nil {
				return fmt.Errorf("measure %s: %w", c.name, err)
			}
			*c.result = median(runs[i])
		}
	}
	return nil
}
