package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

const (
	finalTrips = "kind: interval, how: left, between: [0, 10], emit: final"
	tripsQuery = "SELECT string_agg(start || '-' || coalesce(stop::text, 'none'), ' ' ORDER BY start) FROM j.results"
)

// keyIn gives the n-th key that falls in one of two lanes.
func keyIn(lane, n int) string {
	for i := 0; ; i++ {
		key := fmt.Sprint("k", i)
		if conn.BucketOf(key, 1)%2 == lane {
			if n--; n < 0 {
				return key
			}
		}
	}
}

// trip is an event whose time is also its id.
func trip(name, key string, at int) event {
	return event{name, fmt.Sprintf(`{"n":%d,"k":%q,"t":%[1]d}`, at, key)}.under(key)
}

func inTwoLanes(t *testing.T, yaml string) *system {
	t.Helper()
	s := newSystem(t)
	s.deploy(inLanes(yaml, 2))
	s.repairStream()
	return s
}

// stallSecondLane leases it to a worker that never reads, so that it falls behind.
func (s *system) stallSecondLane() (release func()) {
	s.t.Helper()
	s.Exec("SET LOCAL pgjoin.worker_schema = 9999; INSERT INTO pgjoin._workers VALUES ('stalled', 'infinity', true)")
	s.Exec("UPDATE pgjoin._leases SET owner = 'stalled' WHERE lane = 1")
	return func() { s.Exec("DELETE FROM pgjoin._workers WHERE id = 'stalled'") }
}

// passTime waits until a lane's stream time is a span past now, and sweeps. By then anything due has had its chance.
func (s *system) passTime(lane int, span time.Duration) {
	s.t.Helper()
	until := s.streamState().LastTime.Add(span).Format(time.RFC3339Nano)
	s.Await(fmt.Sprintf("SELECT stream_time > '%s' FROM pgjoin.lanes WHERE lane = %d", until, lane), "t")
	joins, err := procedures.Load(s.t.Context(), s.Pool)
	testenv.Must(s.t, err)
	_, err = ttl.Drain(s.t.Context(), joins[0], ttl.DefaultLimit)
	testenv.Must(s.t, err)
}

func (s *system) expectStored(rows int) {
	s.t.Helper()
	if stored := s.storage(); stored.rows != rows {
		s.t.Fatalf("%d rows are stored, want %d", stored.rows, rows)
	}
}

func TestALaneFarBehindHasItsOwnLatenessAndHoldsBackFinality(t *testing.T) {
	t.Parallel()
	s := inTwoLanes(t, fmt.Sprintf(tripsYAML, "start", "stop", finalTrips))
	release := s.stallSecondLane()
	fast, slow := keyIn(0, 0), keyIn(1, 0)
	s.publish(trip("start", fast, 1), trip("start", fast, 1000), trip("stop", fast, 1005), trip("start", fast, 2),
		trip("start", slow, 3), trip("stop", slow, 8))
	s.startWorker()
	s.passTime(0, time.Second)
	s.Expect(tripsQuery, "1000-1005")
	s.expectStored(3)

	// Times that were late in the first lane are on time here, and this lane's clocks make nothing final.
	release()
	s.passTime(1, time.Second)
	s.Expect(tripsQuery, "3-8 1000-1005")
	s.Expect("SELECT reason, key ->> 'k' FROM j.dead_letters", "late|"+fast)
	s.expectStored(5)

	s.publish(trip("start", slow, 900), trip("stop", slow, 901))
	s.Await(tripsQuery, "1-none 3-8 900-901 1000-1005")
	s.passTime(1, time.Second)
	s.expectStored(4)
}

func TestALaneFarBehindHoldsBackTTLs(t *testing.T) {
	t.Parallel()
	s := inTwoLanes(t, shopWith(t, "pending: 1h", "pending: 1s"))
	release := s.stallSecondLane()
	// The order is in time, but a producer has put it in the other lane.
	s.publish(payment("met", "o1", 1).under(keyIn(0, 0)), order("o1", "c").under(keyIn(1, 0)), payment("alone", "o2", 2).under(keyIn(0, 0)))
	s.startWorker()
	s.passTime(0, 2*time.Second)
	s.Expect("SELECT count(*) FROM j.pending", "2")
	s.Expect("SELECT count(*) FROM j.dead_letters", "0")

	release()
	s.Await("SELECT reason, key ->> 'order_id' FROM j.dead_letters", "expired|o2")
	s.Expect(paymentsSQL, "met=1")
}

func TestALaneWithoutEventsHoldsBackReleaseButNotTTLs(t *testing.T) {
	t.Parallel()
	s := inTwoLanes(t, fmt.Sprintf(tripsYAML, "start", "stop", "kind: equi, delay: 10, ttl: {dead_letters: 1s}"))
	busy := keyIn(0, 0)
	s.publish(trip("start", busy, 1), trip("stop", busy, 2), trip("start", keyIn(0, 1), 100), trip("stop", keyIn(0, 2), 100),
		event{"start", "not JSON"}.under(busy))
	s.startWorker()
	s.passTime(1, 2*time.Second)
	s.Await(ledgerSQL, "5|4|0|0|0|1")
	s.Await("SELECT count(*) FROM j.dead_letters", "0")
	s.Expect(tripsQuery, "")

	s.publish(trip("start", keyIn(1, 0), 50), trip("stop", keyIn(1, 1), 50))
	s.Await(tripsQuery, "1-2")
}

func TestQuietAfterMovesTheClocksOfALaneWithoutEvents(t *testing.T) {
	t.Parallel()
	yaml := fmt.Sprintf(tripsYAML, "start", "stop", "kind: interval, how: left, between: [0s, 10s], emit: final, quiet_after: 500ms")
	s := inTwoLanes(t, strings.NewReplacer("t: bigint", "t: {type: timestamptz, format: epoch_s}", "cutoff: 50", "cutoff: 50s").Replace(yaml))
	s.publish(trip("start", keyIn(0, 0), 1), trip("start", keyIn(0, 1), 1000), trip("stop", keyIn(0, 1), 1005))
	s.startWorker()
	s.Await(tripsQuery, "1-none 1000-1005")
}

func TestALaneHoldsBackOnlyTheSidesThatItCanCarry(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := fmt.Sprintf(tripsYAML, "start", "stop", finalTrips)
	s.deploy(strings.Replace(yaml, "[$STREAM.>]", "[$STREAM.>], lanes: [$STREAM.start.*, $STREAM.stop.*]", 1))
	s.publish(trip("start", "a", 1), trip("start", "b", 1000), trip("stop", "b", 1005))
	s.startWorker()
	s.Await(tripsQuery, "1-none 1000-1005")
}
