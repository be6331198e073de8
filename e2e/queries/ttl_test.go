package queries

import (
	"fmt"
	"testing"
	"time"
)

func TestExpiryRetractsNothingAndWhatNeedsExpiredRowsIsLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  paid:
    partitions: 2
    ttl: {state: 1h}
    query: select o.order_id, o.total, sum(p.amount) from orders o left join payments p using (order_id) group by 1
  spent: {partitions: 2, ttl: {state: 1h}, query: "select customer, count(*), sum(total), max(total), min(total) from orders group by 1"}
  top:
    partitions: 2
    ttl: {state: 1h}
    query: select customer, total from (select *, row_number() over (partition by customer order by total desc) as n from orders) r where n <= 2
`)
	for i := 1; i <= 5; i++ {
		r.add(fmt.Sprintf(`orders "order_id": "o%d", "customer": "c", "total": %[1]d0`, i))
	}
	r.send(`payments "payment_id": "p1", "order_id": "o1", "amount": 4`)
	r.wait(2 * time.Hour)
	r.expect("TABLE paid.results", "o1|10|4", "o2|20|", "o3|30|", "o4|40|", "o5|50|")
	if paid, spent, top := r.stored("paid", "_rows$"), r.stored("spent", "_rows$"), r.stored("top", "_rows$"); paid != 0 || spent != 2 || top != 2 {
		t.Errorf("%d, %d and %d rows are left, where only the best two of a key should be", paid, spent, top)
	}

	r.send(`orders "order_id": "o2", "customer": "c", "total": 1`, `payments "payment_id": "p2", "order_id": "o1", "amount": 6`,
		`orders "order_id": "o6", "customer": "c", "total": 99`, `payments "payment_id": "p3", "order_id": "o6", "amount": 9`)
	r.expect("TABLE paid.results", "o1|10|4", "o2|20|", "o3|30|", "o4|40|", "o5|50|", "o6|99|9")
	r.expect("SELECT event, reason, key, body IS NOT NULL FROM paid.dead_letters", `orders|late|{"order_id": "o2"}|t`, `payments|late|{"order_id": "o1"}|f`)
	r.expect("TABLE spent.results", "c|6|249|99|10")
	r.expect("TABLE top.results", "c|50", "c|99")

	// The extremes of the expired rows are still known.
	r.send(`orders "order_id": "o6", "_op": "delete"`)
	r.expect("TABLE spent.results", "c|5|150|50|10")
	r.expect("TABLE top.results", "c|40", "c|50")
	r.expect("SELECT join_name, read, rejected FROM pgjoin.ledger", "paid|11|1", "spent|11|1", "top|11|1")

	// A results TTL may be set later, and then ends everything.
	r.Exec("SELECT pgjoin.set_ttl(join_name, 'results', '1 day') FROM pgjoin.ledger")
	for range 3 {
		r.wait(26 * time.Hour)
	}
	for _, join := range r.joins {
		if left := r.stored(join.Name, "_(rows|kept)$") + r.Number("SELECT count(*) FROM "+join.Name+"._forgotten WHERE _key <> ''"); left > 0 {
			t.Errorf("%s still has %d rows", join.Name, left)
		}
	}
}

func TestAGroupLastsWhileItHasEventsAndNeverAppearsTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  pages: {partitions: 2, ttl: {state: 1h, results: 1h}, query: "select page, max(seconds) from views group by 1"}
  every: {partitions: 2, ttl: {state: 1h, results: 1h}, query: "select count(*) from views"}
`)
	r.send(`views "page": "busy", "seconds": 9`, `views "page": "quiet", "seconds": 9`)
	for range 3 {
		r.wait(50 * time.Minute)
		r.send(`views "page": "busy", "seconds": 1`)
	}
	r.send(`views "page": "quiet", "seconds": 1`)
	r.expect("TABLE pages.results", "busy|9")
	r.expect("SELECT reason, key FROM pages.dead_letters", `late|{"page": "quiet"}`)
	r.wait(24 * time.Hour)
	r.expect("TABLE every.results", "6")
}

// The hash of a numeric takes no notice of its sign.
func TestGroupsThatShareAHashKeepTheirOwnBestRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  most: {partitions: 2, ttl: {state: 1h, results: 3h}, query: "select round(total), max(customer) from orders group by 1"}
  top:  {partitions: 2, ttl: {state: 1h, results: 3h}, query: "select distinct on (1) round(total), customer from orders order by 1, 2 desc"}
`)
	expect := func(rows ...string) {
		t.Helper()
		r.expect("TABLE most.results", rows...)
		r.expect("TABLE top.results", rows...)
	}
	r.send(`orders "order_id": "o1", "total": 1, "customer": "b"`, `orders "order_id": "o2", "total": -1, "customer": "a"`)
	r.wait(2 * time.Hour)
	r.send(`orders "order_id": "o3", "total": -1, "customer": "c"`)
	r.send(`orders "order_id": "o3", "_op": "delete"`)
	expect("-1|a", "1|b")
	r.wait(150 * time.Minute)
	expect("-1|a")
	if most, top := r.stored("most", "store.*_rows$"), r.stored("top", "store.*_rows$"); most != 1 || top != 1 {
		t.Errorf("%d and %d rows are left, where the best of one group should be", most, top)
	}
}
