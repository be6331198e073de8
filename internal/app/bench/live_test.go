package bench

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func wantInTable(t *testing.T, write func(io.Writer) error, wants ...string) {
	t.Helper()
	var table strings.Builder
	testenv.Must(t, write(&table))
	for _, want := range wants {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}

func TestLatencyTimesTheSamePaymentsForBothReaders(t *testing.T) {
	opts := onOutsideServers(t, 401)
	opts.Rate = 1000
	report, err := Latency(t.Context(), opts)
	testenv.Must(t, err)
	for _, d := range []Delays{report.Pgjoin, report.Bare} {
		if d.Timed != 180 || d.P50 <= 0 || d.P50 > d.P99 || d.P99 > d.Max {
			t.Errorf("unexpected delays: %+v", d)
		}
	}
	wantInTable(t, report.WriteTable, "400 events at 1000 a second", bareName, "totals match")
}

func TestSoakSamplesAJoinAtHalfSpeed(t *testing.T) {
	opts := onOutsideServers(t, 200)
	opts.Soak, opts.TTL, opts.Kinds = 3*time.Second, time.Second, []string{"equi"}
	report, err := Soak(t.Context(), opts)
	testenv.Must(t, err)
	if last := report.LastThird; report.Rate != report.FullSpeed.Rate/2 || last.TableBytes <= 0 || last.Memory <= 0 {
		t.Errorf("unexpected report: %+v", report)
	}
	wantInTable(t, report.WriteTable, "job equi", "TTLs of 1 s", "last third over second")
}

func TestIdleMeasuresAWorkerThatHasCaughtUp(t *testing.T) {
	opts := onOutsideServers(t, minEvents)
	opts.Idle, opts.Joins = 200*time.Millisecond, 3
	report, err := Idle(t.Context(), opts)
	if err != nil || len(report.Joins) != 1 {
		t.Fatalf("got %+v, %v", report, err)
	}
	if j := report.Joins[0]; j.CPU.Worker == nil || j.Memory == 0 || (j.Total == nil) != (j.CPU.Postgres == nil) {
		t.Errorf("unexpected report: %+v", j)
	}
	wantInTable(t, report.WriteTable, "3 join(s)", "% of a core", "totals match", "transaction ids")
}

func TestAFailingServiceEndsTheMeasurementBesideIt(t *testing.T) {
	broken := errors.New("broken")
	err := beside(t.Context(),
		func(context.Context) error { return broken },
		func(ctx context.Context) error { return sleep(ctx, time.Hour) })
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
