package ttl_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

func TestMain(m *testing.M) {
	testenv.Suite{Quick: "TheTimer"}.Main(m)
}

const shop = `
events:
  order: {fields: {order_id: bigint}}
  payment: {fields: {order_id: bigint}}
joins:
  paid: {kind: one_to_many, left: order, right: payment, key: [order_id], partitions: 2, ttl: {pending: 1h}}
`

func TestAPassIsBoundedAndDrainLeavesOnlyLiveRows(t *testing.T) {
	ctx, url := t.Context(), testenv.Database(t)
	testjoin.Install(t, url, shop)
	db := testenv.Connect(t, url)
	joins, err := procedures.Load(ctx, db.Pool)
	testenv.Must(t, err)
	const expired = `SELECT count(*) FROM pgjoin._dead_letters WHERE reason = 'expired'`

	// A payment a minute, of which the first 30 have waited an hour by the end.
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var log []ingest.Stored
	for i := 1; i <= 40; i++ {
		message := catalog.Message{Subject: "events.payment", Body: fmt.Appendf(nil, `{"order_id":%d}`, i)}
		log = append(log, ingest.Stored{Message: message, Seq: uint64(i), StoredAt: start.Add(time.Duration(i) * time.Minute)})
	}
	testenv.Must(t, ingest.ApplyLog(ctx, joins[0], 0, log, ingest.LogOptions{Until: start.Add(90*time.Minute + time.Second)}))

	count, err := ttl.Pass(ctx, joins[0], 3)
	testenv.Must(t, err)
	if got := db.Number(expired); count == 0 || got == 0 || got > 6 {
		t.Fatalf("a pass of 3 rows in 2 partitions looked at %d and expired %d", count, got)
	}
	_, err = ttl.Drain(ctx, joins[0], 3)
	testenv.Must(t, err)
	if got := db.Number(expired); got != 30 {
		t.Fatalf("%d payments expired, want 30", got)
	}
}

func TestTheTimerPassesAfterEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
		defer cancel()
		start := time.Now()
		var passes []time.Duration
		ttl.Every(ctx, time.Minute, func() { passes = append(passes, time.Since(start)) })
		if got, want := fmt.Sprint(passes), "[1m0s 2m0s]"; got != want {
			t.Errorf("passes at %s, want %s", got, want)
		}
	})
}
