package queries

import (
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestRowsComeAndGoWithStreamTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  overdue:
    partitions: 3
    changes: true
    query: select order_id from orders o where at < now() - interval '2 days' and not exists (select from payments where order_id = o.order_id)
  recent: {partitions: 2, query: "select page, count(*) from views where at > now() - interval '1 hour' group by 1"}
  closed:
    partitions: 2
    query: select date_trunc('hour', at) as hour, count(*) from views group by 1 having date_trunc('hour', at) + interval '70 minutes' < now()
`)
	r.send(`orders "order_id": "paid", "at": "2020-01-01T00:00:00Z"`, `orders "order_id": "unpaid", "at": "2020-01-01T00:00:00Z"`,
		`views "page": "a", "at": "2020-01-01T00:00:00Z"`, `views "page": "a", "at": "2020-01-01T00:30:00Z"`)
	r.expect("TABLE recent.results", "a|2")
	r.wait(time.Hour)
	r.expect("TABLE recent.results", "a|1")
	r.expect("TABLE closed.results")
	r.wait(30 * time.Minute)
	r.expect("TABLE closed.results", "2020-01-01 00:00:00+00|2")
	if r.expect("TABLE recent.results"); r.stored("recent", "_(waiting|rows|kept)$") > 0 {
		t.Error("rows that cannot qualify again are still stored")
	}

	// The payment is in a backlog, and then between two steps, while its order's time comes.
	r.now = logStart.Add(48*time.Hour - time.Second)
	r.add(`payments "payment_id": "p1", "order_id": "paid"`)
	r.now = r.now.Add(time.Hour)
	for range 20 {
		r.add(`orders "order_id": "later", "at": "2030-01-01T00:00:00Z"`, `payments "payment_id": "p2", "order_id": "other"`)
	}
	for _, join := range r.joins {
		testenv.Must(t, ingest.ApplyLog(t.Context(), join, 0, r.log, ingest.LogOptions{BatchSize: 2}))
	}
	r.expect("SELECT diff, fields FROM overdue.changes", `1|{"order_id": "unpaid"}`)
	r.send(`payments "payment_id": "p1", "order_id": "unpaid"`)
	r.expect("TABLE overdue.results", "paid")
}
