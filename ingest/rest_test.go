package ingest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
)

// runResting runs a worker whose idle partitions rest for as long as they can.
func (f *fixture) runResting() *Worker {
	w, _ := f.run(Config{SweepEvery: 100 * time.Millisecond})
	w.partitions.Add(int64(10 * maxRest / restPerPartition))
	return w
}

// awaitLooks returns once the worker's only lane has looked at its stream so often.
func (f *fixture) awaitLooks(w *Worker, looks int) {
	f.Helper()
	var last time.Time
	testenv.Await(f, "the lane looks at its stream", func() bool {
		s := w.supervisor.Load()
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, l := range s.lanes {
			if at := l.status.current().LookedAt; at.After(last) {
				last, looks = at, looks-1
			}
		}
		return looks < 0
	})
}

func TestAnIdleJoinWritesNothingUntilSomethingIsDue(t *testing.T) {
	f := newFixture(t, strings.Replace(shop, "partitions: 3", "partitions: 1\n    ttl: {pending: 8s}", 1))
	f.publish("payment", payment(1, 1))
	w := f.runResting()
	f.await(`SELECT count(*) FROM paid.pending`, "(1)")
	f.awaitLooks(w, 3)

	const writes = `SELECT calls, looked_at FROM pgjoin._partitions, pgjoin._leases`
	before := f.Query(writes)
	f.awaitLooks(w, 1)
	if after := f.Query(writes); after != before && f.Number(`SELECT count(*) FROM paid.pending`) > 0 {
		t.Errorf("an idle partition and its lease went from %s to %s", before, after)
	}
	f.await(`SELECT reason FROM paid.dead_letters`, "(expired)")
}

func TestATimerEndsARest(t *testing.T) {
	f := newFixture(t, strings.Replace(shop, "partitions: 3", "partitions: 3\n    how: left\n    emit: 2s", 1))
	f.runResting()
	f.orders(1, 6)
	f.await(`SELECT count(*) FROM paid.results`, "(6)")
}

func TestMessagesThatAreOnlyCountedWaitForATick(t *testing.T) {
	yaml := strings.Replace(withSource(`subjects: ["NAME.>"], unknown_types: ignore`), "parts: bigint}", "parts: bigint}\n    where: order_id > 0", 1)
	f := newFixture(t, yaml)
	join := f.join()
	saved, err := join.Positions(f.Context(), 0)
	testenv.Must(t, err)
	r, err := newRouter(join, 0, saved)
	testenv.Must(t, err)
	q := newQueues(r, fixedLimits(100, time.Hour))
	for seq := 1; seq <= 20; seq += 2 {
		q.Add(stored(seq, "click", `{"type":"click"}`))
		q.Add(stored(seq+1, "payment", payment(-seq, 1)))
	}
	q.Flush()
	for i := range q.parts {
		if q.parts[i].due {
			t.Errorf("partition %d is due before a tick", i)
		}
	}

	q.Tick()
	for i, w := range newWriters(join, 0, saved, join.Apply) {
		w.apply = func(ctx context.Context, b *procedures.Batch) (bool, error) {
			if len(b.Events) > 0 {
				return false, fmt.Errorf("%d events were sent", len(b.Events))
			}
			return join.Apply(ctx, b)
		}
		batch, head, last := q.take(&q.parts[i])
		testenv.Must(t, writePack(f.Context(), w, batch, head, last))
	}
	f.expect(`SELECT read, ignored, filtered FROM pgjoin.ledger`, "(20,10,10)")
}
