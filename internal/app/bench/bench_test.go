package bench

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Suite{Quick: "ScratchDatabase|Sales|GrowthLeaves|BadOptions|AFailingService|Backlog|Median|LatencyTakes|SoakCompares"}.Main(m)
}

// onOutsideServers also checks, when the test ends, that the servers hold nothing new.
func onOutsideServers(t *testing.T, events int) Options {
	opts := Options{
		Load: Load{Events: events, Seed: 7}, Runs: 1, PerEvent: true, Binary: testenv.Binary(t),
		Log: slog.New(slog.DiscardHandler), Stderr: term.New(t.Output()),
		DatabaseURL: testenv.Database(t), NATSURL: testenv.NATS(t),
	}
	s, err := openServers(t.Context(), opts)
	testenv.Must(t, err)
	before := benchNames(t, s)
	t.Cleanup(func() {
		if after := benchNames(t, s); after != before {
			t.Errorf("the servers held %q before and hold %q now", before, after)
		}
		if err := s.close(); err != nil {
			t.Error(err)
		}
	})
	return opts
}

func benchNames(t *testing.T, s *servers) string {
	ctx := context.WithoutCancel(t.Context())
	var names string
	err := s.postgres[0].admin.QueryRow(ctx, `SELECT coalesce(string_agg(datname, ' ' ORDER BY datname), '')
		FROM pg_database WHERE datname LIKE 'pgjoin_bench%'`).Scan(&names)
	testenv.Must(t, err)
	streams := s.js.StreamNames(ctx)
	for name := range streams.Name() {
		if strings.HasPrefix(name, "pgjoin_bench") {
			names += " " + name
		}
	}
	testenv.Must(t, streams.Err())
	return names
}

func TestBenchChecksTheIntoTable(t *testing.T) {
	opts := onOutsideServers(t, 2000)
	opts.Into, opts.Steady, opts.PerEvent = true, true, false
	reports, err := Run(t.Context(), opts)
	testenv.Must(t, err)
	var table strings.Builder
	testenv.Must(t, reports.WriteTable(&table))
	testenv.Contains(t, table.String(), "with into, steady  2000", "with into, young   2000", "with into it kept")
}

func TestBenchMeasuresAllFourAndMatchesTheTotals(t *testing.T) {
	const events = 2000
	opts := onOutsideServers(t, events)
	opts.Steady = true
	reports, err := Run(t.Context(), opts)
	testenv.Must(t, err)
	report := reports[0]
	if got := report.Totals["orders"] + report.Totals["payments"]; got != events {
		t.Errorf("the totals cover %d events, want %d", got, events)
	}
	for _, m := range []Measurement{report.Pgjoin, report.Floor, report.PerEvent} {
		if m.Events != events || m.TableBytes <= 0 || m.WALBytes <= 0 {
			t.Errorf("incomplete measurement: %+v", m)
		}
	}
	if m := report.Steady; m.Events != events || m.WALBytes <= 0 || m.CPU.Worker == nil || report.SteadyRatio != m.Rate/report.Floor.Rate {
		t.Errorf("incomplete steady state: %+v", report)
	}
	if cpu := report.Pgjoin.CPU; cpu.Worker == nil || *cpu.Worker <= 0 || cpu.NATS != nil || cpu.Nodes != nil {
		t.Errorf("want the worker's CPU, and none for an outside NATS: %+v", cpu)
	}
	if report.PerEvent.PeakMemory == 0 {
		t.Error("the worker's memory was not measured")
	}
	var table strings.Builder
	testenv.Must(t, reports.WriteTable(&table))
	for _, want := range []string{steadyName, floorName, perEventName, "totals match", "PostgreSQL " + report.Machine.Postgres} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}

func TestBenchFailsWhenTheDatabaseDiffersFromTheInput(t *testing.T) {
	faulty := orderJob
	faulty.definition = strings.Replace(faulty.definition, "id: [payment_id]", "id: [payment_id]\n    where: amount > 100", 1)
	_, err := run(t.Context(), []job{faulty}, onOutsideServers(t, 300))
	if err == nil {
		t.Fatal("a join that drops payments passed the check")
	}
	for _, want := range []string{"cents is", "checksum is", "filtered is"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}

func TestScratchDatabaseReplacesTheOneInTheURL(t *testing.T) {
	for _, connection := range []string{
		"postgres://ann:secret@127.0.0.1/shop?application_name=a%20b",
		"postgresql://ann:secret@127.0.0.1?dbname=shop&application_name=a%20b",
		"host=127.0.0.1 user=ann password=secret dbname=shop application_name='a b'",
	} {
		changed, err := withDatabase(connection, "scratch")
		testenv.Must(t, err)
		config, err := pgconn.ParseConfig(changed)
		testenv.Must(t, err)
		if config.Database != "scratch" || config.Password != "secret" || config.RuntimeParams["application_name"] != "a b" {
			t.Errorf("%s became %s", connection, changed)
		}
	}
}
