package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

// windowTicks is the cutoff of tripsYAML, and the longest window of the joins that use it.
const windowTicks = 50

const tripsYAML = `
sources:
  trips: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  start: {id: n, time: t, fields: {n: bigint, k: text, t: bigint}}
  stop: {id: n, time: t, fields: {n: bigint, k: text, t: bigint}}
joins:
  j: {left: %s, right: %s, key: k, cutoff: 50, select: {start: l.n, stop: r.n}, %s}
`

func TestStoredRowsLevelOffUnderACutoff(t *testing.T) {
	t.Parallel()
	const lasting = "{event: %s, lifetime: {length: 50}}"
	for name, yaml := range map[string]string{
		"interval": fmt.Sprintf(tripsYAML, "start", "stop", "kind: interval, how: full, between: [0, 50]"),
		"asof":     fmt.Sprintf(tripsYAML, "start", "stop", "kind: asof, how: left, tolerance: 50"),
		"overlap":  fmt.Sprintf(tripsYAML, fmt.Sprintf(lasting, "start"), fmt.Sprintf(lasting, "stop"), "kind: overlap"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSystem(t)
			s.deploy(yaml)
			s.startWorker()
			joins, err := procedures.Load(t.Context(), s.Pool)
			testenv.Must(t, err)

			const windows, warmUp = 10, 3
			var level storage
			for window := range windows {
				s.publish(tripsIn(window)...)
				s.Await(fmt.Sprintf("SELECT position >= %d FROM pgjoin.lanes", s.streamState().LastSeq), "t")
				// This is what the worker's sweeper would do within seconds.
				_, err := ttl.Drain(t.Context(), joins[0], ttl.DefaultLimit)
				testenv.Must(t, err)

				stored := s.storage()
				t.Logf("after window %d: %+v", window+1, stored)
				switch {
				case window < warmUp:
					level = stored
				case stored.rows > level.rows || stored.pending > level.pending:
					t.Fatalf("the state grew from %+v to %+v", level, stored)
				}
			}
			if min(level.rows, level.pending) == 0 {
				t.Errorf("rows that can still match should be stored, but there are %+v", level)
			}
			s.Expect("SELECT read - applied FROM pgjoin.ledger", "0")
			s.Expect("SELECT count(*) FROM j.results WHERE start = stop", strconv.Itoa(2*windows*windowTicks))
		})
	}
}

// tripsIn has, for each tick of a window, a pair on a key that is always busy. It also has a pair, a lone start and
// a lone stop, on keys that are never heard of again.
func tripsIn(window int) []event {
	var events []event
	for tick := window * windowTicks; tick < (window+1)*windowTicks; tick++ {
		add := func(name string, n int, key string, number int) {
			events = append(events, event{name, fmt.Sprintf(`{"n":%d,"k":"%s%d","t":%d}`, 4*tick+n, key, number, tick)})
		}
		for _, name := range []string{"start", "stop"} {
			add(name, 0, "busy", tick%10)
			add(name, 1, "pair", tick)
		}
		add("start", 2, "start", tick)
		add("stop", 3, "stop", tick)
	}
	return events
}

type storage struct{ rows, pending int }

func (s *system) storage() (stored storage) {
	s.t.Helper()
	count := func(tables string) (total int) {
		sql := s.Query(`SELECT 'SELECT ' || string_agg(format('(SELECT count(*) FROM j.%I)', tablename), ' + ')
			FROM pg_tables WHERE schemaname = 'j' AND tablename ~ '` + tables + `'`)
		testenv.Must(s.t, s.Pool.QueryRow(s.t.Context(), sql).Scan(&total))
		return total
	}
	stored.rows, stored.pending = count("^_.*_rows$"), count("^_.*_pending$")
	return stored
}

func TestAWaitingRowExpiresWithinABatchAfterTheSweeperForgotOthersOfItsDate(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, pricesYAML("kind: interval", "between: [0, 1]", "cutoff: 5", "partitions: 1", "ttl: {state: 10s}"))
	waiting := func(cents int) event { return event{"price", fmt.Sprintf(`{"sku":"b","t":100,"cents":%d}`, cents)} }
	p.add(0, price(0, 1), waiting(1)).add(8*time.Second, waiting(2), sale(100)).sweepAt(8 * time.Second)
	p.add(9*time.Second, waiting(2)).add(11*time.Second, waiting(2)).play()
	p.Expect("SELECT fields ->> 'cents' FROM j.pending WHERE event = 'price'", "2")
}
