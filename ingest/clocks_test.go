package ingest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const timed = `
sources:
  s: {stream: NAME, subjects: ["NAME.>"]}
events:
  a: {time: t, fields: {k: bigint, t: timestamptz}}
  b: {time: t, fields: {k: bigint, t: timestamptz}}
joins:
  j:
    kind: interval
    left: a
    right: b
    key: [k]
    between: [0s, 5s]
    partitions: 3
    select: {k: l.k}
`

func timedWith(options ...string) string {
	return timed + "    " + strings.Join(options, "\n    ") + "\n"
}

func second(n int) time.Time { return time.Date(2030, 1, 1, 0, 0, n, 0, time.UTC) }

// happening is an event with a key, its event time and its arrival, both in seconds.
type happening struct {
	event            string
	key, at, arrives int
}

func (f *fixture) record(happenings ...happening) (log []Stored) {
	for i, h := range happenings {
		body := fmt.Appendf(nil, `{"k":%d,"t":%q}`, h.key, second(h.at).Format(time.RFC3339))
		message := catalog.Message{Subject: f.name + "." + h.event, Body: body}
		log = append(log, Stored{Message: message, Seq: uint64(i + 1), StoredAt: second(h.arrives)})
	}
	return log
}

func (f *fixture) expectClocks(lane, left, right int) {
	f.Helper()
	f.expect(fmt.Sprint(`SELECT left_clock, right_clock FROM pgjoin.lanes WHERE lane = `, lane),
		fmt.Sprintf("(%d,%d)", second(left).UnixMicro(), second(right).UnixMicro()))
}

const deadLetters = `SELECT seq, reason, field FROM pgjoin._dead_letters ORDER BY seq`

func TestAnEventIsLateByItsOwnSidesClockBeforeIt(t *testing.T) {
	f := newFixture(t, timedWith("cutoff: 0s"))
	log := f.record(happening{"a", 1, 10, 0}, happening{"b", 1, 3, 0}, happening{"a", 2, 10, 0}, happening{"a", 3, 11, 0})
	testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log[:2], LogOptions{}))
	testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log, LogOptions{}))
	f.expect(deadLetters, "(3,late,t)")
	f.expectClocks(0, 11, 3)
}

func TestAFutureEventIsSetAsideAndMovesNoClock(t *testing.T) {
	f := newFixture(t, timedWith("cutoff: 30s", "max_ahead: 10s"))
	log := f.record(happening{"a", 1, 10, 0}, happening{"a", 2, 11, 0}, happening{"b", 1, 9000, 1}, happening{"b", 1, 11, 1})
	testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log, LogOptions{}))
	f.expect(deadLetters, "(2,future,t) (3,future,t)")
	f.expect(`SELECT key ->> 'k', detail LIKE '%max_ahead (10s)%' FROM pgjoin._dead_letters WHERE seq = 2`, "(2,t)")
	f.expect(`SELECT k FROM j.results`, "(1)")
	f.expectClocks(0, 10, 11)
}

func TestATickMovesAQuietClockOnlyAsTheNextMessageWould(t *testing.T) {
	for _, tick := range []bool{false, true} {
		t.Run(fmt.Sprint("tick ", tick), func(t *testing.T) {
			f := newFixture(t, timedWith("cutoff: 1s", "quiet_after: 10s"))
			log := f.record(happening{"a", 1, 100, 200}, happening{"b", 1, 104, 216}, happening{"b", 1, 106, 216})
			if tick {
				testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log[:1], LogOptions{Until: second(209)}))
				f.expect(`SELECT right_clock FROM pgjoin.lanes`, "()")
				testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, nil, LogOptions{Until: second(213)}))
				f.expectClocks(0, 103, 103)
			}
			testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log, LogOptions{}))
			f.expect(deadLetters, "(2,late,t)")
			f.expectClocks(0, 106, 106)
		})
	}
}

func TestALaneWithoutEventsFollowsTheOthersOnceItIsQuiet(t *testing.T) {
	yaml := timedWith("how: anti", "emit: final", "cutoff: 0s", "quiet_after: 200ms")
	yaml = strings.Replace(yaml, `["NAME.>"]`, `["NAME.>"], lanes: [NAME.a, NAME.b]`, 1)
	f := newFixture(t, strings.Replace(yaml, "5s]", "100ms]", 1))
	f.publish("a", `{"k":7,"t":"2020-01-01T00:00:00Z"}`)
	f.run(Config{})
	f.await(`SELECT k FROM j.results`, "(7)")
}

func TestEveryPartitionGetsEveryStepOnceAcrossRestarts(t *testing.T) {
	f := newFixture(t, timedWith("how: full", "delay: 3s", "quiet_after: 4s"))
	// The steps are recorded by the function that each batch opens with.
	f.Exec(`CREATE TABLE steps (n serial, part integer, step pgjoin._step);
		ALTER FUNCTION pgjoin._open(text, integer, pgjoin._batch, bigint[], bigint[]) RENAME TO _open_plainly;
		CREATE FUNCTION pgjoin._open(j text, p integer, b pgjoin._batch, f bigint[], t bigint[]) RETURNS pgjoin._moment LANGUAGE sql AS $$
			INSERT INTO public.steps (part, step) SELECT p, s FROM unnest(b.steps) s;
			SELECT pgjoin._open_plainly(j, p, b, f, t) $$`)
	log := f.record(
		happening{"a", 1, 0, 0}, happening{"b", 2, 0, 1}, happening{"a", 3, 2, 2}, happening{"a", 4, 1, 3},
		// The right is quiet by now. Its second move comes with no stream time passing.
		happening{"a", 5, 9, 5}, happening{"a", 6, 8, 5}, happening{"b", 1, 20, 5})

	killed := errors.New("killed")
	for commits := 1; ; commits++ {
		done := 0
		err := ApplyLog(t.Context(), f.join(), 0, log, LogOptions{BatchSize: 1, AfterBatch: func(int) error {
			if done++; done == commits {
				return killed
			}
			return nil
		}})
		if !errors.Is(err, killed) {
			testenv.Must(f, err)
			break
		}
	}
	for partition := range 3 {
		f.expect(fmt.Sprintf(`SELECT (greatest((step).clock_0, %[1]d - 1000000) - %[1]d) / 1000000,
			(greatest((step).clock_1, %[1]d - 1000000) - %[1]d) / 1000000 FROM steps WHERE part = %d ORDER BY n`,
			second(0).UnixMicro(), partition),
			"(0,-1) (0,0) (2,0) (2,1) (9,1) (9,5) (9,20)")
	}
	f.expect(`SELECT k FROM j.results ORDER BY k`, "(1) (3) (4) ()")
	f.expect(ledger, "(7,7,0,0)")
}
