package ingest

import (
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestAWaitingHeartbeatIsNotTakenForAWithheldMessage(t *testing.T) {
	f := newFixture(t, withSource(`subjects: [NAME.order]`))
	f.publish("other", "{}")
	ctx, join := f.Context(), f.join()
	w := f.worker(Config{})
	log := w.logOf(join, 0, &status{metrics: w.metrics.open(laneID{Join: join.Name})}).(*jetStreamLog)
	saved, err := w.positions(ctx, join, 0)
	testenv.Must(f, err)
	router, err := newRouter(join, 0, saved)
	testenv.Must(f, err)
	queues := newQueues(router, fixedLimits(10, 0))
	defer log.status.watch(queues)()
	info, err := streamInfo(ctx, f.stream)
	testenv.Must(f, err)
	r := &reading{
		jetStreamLog: log, stream: f.stream, created: info.Created, sink: queues,
		auditor: newAuditor(audit{}, catalog.Position{}, info, false),
	}
	r.lane, err = findLane(ctx, f.stream, log.source, log.spec)
	testenv.Must(f, err)
	r.cursor, err = r.startTap(ctx)
	testenv.Must(f, err)
	defer w.taps.leave(ctx, r.cursor)
	testenv.Await(t, "a heartbeat comes", func() bool { return r.cursor.heard.Load() > 0 })
	for looked := time.Duration(0); looked <= maxSilence; looked += r.tick {
		r.silent = 0
		testenv.Must(f, r.look(ctx, r.tick))
	}
	if lag := log.status.current().LagEvents; lag == nil || *lag != 0 || r.withheld != 0 {
		t.Errorf("the lane seems behind: lag %v, withheld for %s", lag, r.withheld)
	}
}

func fixedLimits(batchSize int, rest time.Duration) queueLimits {
	return queueLimits{
		batchSize: batchSize, calls: 1, budget: func() int { return 1 << 20 },
		rest: func() time.Duration { return rest }, expectsFailures: func() bool { return false },
	}
}
