package ttl_test

import (
	"context"
	"fmt"
	"strings"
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

func TestSweepsAreBoundedWithinADateAndPassOverRowsThatStay(t *testing.T) {
	ctx, url := t.Context(), testenv.Database(t)
	testjoin.Install(t, url, strings.Replace(shop, "one_to_many, left: order, right: payment, key: [order_id], partitions: 2, ttl: {pending",
		"latest, left: order, right: payment, key: [order_id], partitions: 1, ttl: {state", 1))
	db := testenv.Connect(t, url)
	joins, err := procedures.Load(ctx, db.Pool)
	testenv.Must(t, err)

	// Twenty keys get one payment each, which stays as their newest. Then one key gets twenty at one instant.
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var log []ingest.Stored
	for i := 1; i <= 40; i++ {
		key := min(i, 21)
		message := catalog.Message{Subject: "events.payment", Body: fmt.Appendf(nil, `{"order_id":%d}`, key)}
		log = append(log, ingest.Stored{Message: message, Seq: uint64(i), StoredAt: start.Add(time.Duration(key) * time.Second)})
	}
	testenv.Must(t, ingest.ApplyLog(ctx, joins[0], 0, log, ingest.LogOptions{Until: start.Add(2 * time.Hour)}))

	const limit, stored = 3, `SELECT count(*) FROM paid._payment_rows`
	for count, rows := limit, 40; count >= limit; {
		count, err = ttl.Pass(ctx, joins[0], limit)
		testenv.Must(t, err)
		left := db.Number(stored)
		if rows-left > limit {
			t.Fatalf("a sweep of %d rows freed %d", limit, rows-left)
		}
		rows = left
	}
	db.Expect(stored, "21")
}
