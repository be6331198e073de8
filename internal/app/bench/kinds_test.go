package bench

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestEveryKindMatchesItsTotalsWithAHotKey(t *testing.T) {
	opts := onOutsideServers(t, 1001)
	opts.Kinds, opts.Hot = []string{allKinds}, 0.5
	reports, err := Run(t.Context(), opts)
	testenv.Must(t, err)
	if len(reports) != len(Kinds()) {
		t.Fatalf("%d reports for the kinds %v", len(reports), Kinds())
	}
	for _, r := range reports {
		if r.Totals[resultsTotal] < 400 || r.Floor.Events != opts.Events || r.PerEvent.Events != 0 {
			t.Errorf("unexpected report: %+v", r)
		}
	}
}

func TestSalesSpreadOverTheKeysAskedFor(t *testing.T) {
	const events = 10_001
	for _, c := range []struct {
		load    Load
		keys    int
		hottest float64
	}{
		{Load{}, events/2 + 1, 0},
		{Load{Keys: 1}, 1, 1},
		{Load{Keys: 10}, 10, 0.1},
		{Load{Keys: 10, Hot: 0.6}, 10, 0.6},
	} {
		for _, backlog := range []sales{byOrder, byCustomer} {
			c.load.Events = events
			counts, sent, most := map[string]int{}, 0, 0
			_, err := backlog.generate(c.load, func(m message) error {
				var e floorEvent
				err := json.Unmarshal(m.body, &e)
				key := e.CustomerID
				if backlog.byOrder {
					key = e.OrderID
				}
				counts[key]++
				sent, most = sent+1, max(most, counts[key])
				return err
			})
			if err != nil || sent != events || len(counts) != c.keys || math.Abs(float64(most)/events-c.hottest) > 0.02 {
				t.Errorf("%+v: %d events on %d keys, %d on the hottest: %v", c.load, sent, len(counts), most, err)
			}
		}
	}
}

func TestGrowthMeasuresTenTimesTheEventsWithManyKeysAndOne(t *testing.T) {
	opts := onOutsideServers(t, 100)
	opts.Kinds = []string{"asof"}
	report, err := Grow(t.Context(), opts)
	if err != nil || len(report.Growths) != 2 {
		t.Fatalf("got %+v, %v", report, err)
	}
	for i, g := range report.Growths {
		if g.OneKey != (i == 1) || g.Short.Results != 50 || g.Long.Results != 500 {
			t.Errorf("unexpected growth: %+v", g)
		}
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil || !strings.Contains(table.String(), "from 100 to 1000 events") {
		t.Errorf("got %s, %v", &table, err)
	}
}

func TestGrowthLeavesOutTheStartUp(t *testing.T) {
	short, long := Cost{Measurement{Events: 600, Seconds: 3}, 400, 0}, Cost{Measurement{Events: 6000, Seconds: 31}, 4000, 0}
	if g := newGrowth("equi", false, Measurement{Seconds: 1}, short, long); g.Short.Micros != 2000 || g.Ratio != 1.5 {
		t.Errorf("got %+v", g)
	}
	if g := newGrowth("equi", false, Measurement{Seconds: 2.9}, short, long); g.Ratio != 0 {
		t.Errorf("a run that is nearly all start-up gave the ratio %v", g.Ratio)
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, opts := range map[string]Options{
		"--kind":   {Load: Load{Events: 2}, Runs: 1, Kinds: []string{"outer"}},
		"--citus":  {Load: Load{Events: 2}, Runs: 1, Citus: 1, DatabaseURL: "dbname=shop"},
		"--soak":   {Load: Load{Events: 2}, Runs: 1, Soak: time.Hour, TTL: time.Minute, Kinds: []string{"latest"}},
		"--ttl":    {Load: Load{Events: 2}, Runs: 1, Soak: time.Hour},
		"--idle":   {Load: Load{Events: 2}, Runs: 1, Idle: -1},
		"--events": {Runs: 1},
		"--keys":   {Load: Load{Events: 2, Keys: 3}, Runs: 1},
		"--hot":    {Load: Load{Events: 2, Hot: math.NaN()}, Runs: 1, Kinds: []string{"equi"}},
	} {
		if err := opts.Check(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}
