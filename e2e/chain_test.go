package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

const chainEvents = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  sale: {id: [sale], fields: {sale: bigint, shop: bigint}}
  line: {id: [line], fields: {line: bigint, sale: bigint, amount: bigint}}
  shop: {id: [shop], fields: {shop: bigint, region: bigint}}
joins:
  sold:
    kind: one_to_many
    left: sale
    right: line
    key: [sale]
    partitions: 3
    select: {sale: l.sale, shop: l.shop, line: r.line, amount: r.amount}
    aggregates:
      totals: {group_by: {sale: l.sale}, values: {total: {sum: r.amount}}}
    ttl: {changes: 1ms}
`

const chainToShops = `
  placed:
    kind: equi
    how: left
    left: {join: sold}
    right: shop
    key: [shop]
    partitions: 2
    select: {line: l.line, amount: l.amount, region: r.region}
`

const chainsOnOneUpstream = `
  shares:
    kind: equi
    left: {join: sold}
    right: {join: sold, aggregate: totals}
    key: [sale]
    partitions: 2
    select: {line: l.line, total: r.total}
  siblings:
    kind: equi
    left: {join: sold}
    right: {join: sold}
    key: [sale]
    partitions: 2
    select: {one: l.line, other: r.line}
`

// chainTraffic draws from few ids, so that most events correct or delete a row. regions is what is left of the shops.
func chainTraffic(count int) (events []event, regions map[int]int) {
	random, regions := rand.New(rand.NewPCG(1, 2)), map[int]int{}
	for range count {
		op, deletes := "", random.IntN(6) == 0
		if deletes {
			op = `,"_op":"delete"`
		}
		switch line, shop, value := random.IntN(150), random.IntN(8), random.IntN(100); random.IntN(5) {
		case 0:
			events = append(events, event{"shop", fmt.Sprintf(`{"shop":%d,"region":%d%s}`, shop, value, op)})
			if regions[shop] = value; deletes {
				delete(regions, shop)
			}
		case 1:
			events = append(events, event{"sale", fmt.Sprintf(`{"sale":%d,"shop":%d%s}`, line%40, shop, op)})
		default:
			events = append(events, event{"line", fmt.Sprintf(`{"line":%d,"sale":%d,"amount":%d%s}`, line, line%40, value, op)})
		}
	}
	return events, regions
}

func (s *system) expectSameRows(chain, plain string) {
	s.t.Helper()
	want := s.Query(plain + " ORDER BY 1, 2")
	if want == "" {
		s.t.Fatalf("%s gives no rows", plain)
	}
	s.Expect(chain+" ORDER BY 1, 2", want)
}

func TestChainsEqualThePlainJoinOfTheirUpstreamsAcrossAKill(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(chainEvents + chainToShops + chainsOnOneUpstream)
	events, regions := chainTraffic(1200)
	s.publish(events[:200]...)
	kill := s.startWorker()
	s.Await("SELECT min(read) > 0 FROM pgjoin.ledger", "t")
	s.publish(events[200:700]...)
	s.Await("SELECT read > 200 FROM pgjoin.ledger WHERE join_name = 'sold'", "t")
	kill()
	s.publish(events[700:]...)
	s.Exec("DELETE FROM pgjoin._workers") // spares the wait for the leases to run out
	s.drain()

	var shops []string
	for shop, region := range regions {
		shops = append(shops, fmt.Sprintf("(%d, %d)", shop, region))
	}
	s.expectSameRows("SELECT line, amount, region FROM placed.results",
		"SELECT line, amount, region FROM sold.results LEFT JOIN (VALUES "+strings.Join(shops, ", ")+") s (shop, region) USING (shop)")
	s.expectSameRows("SELECT line, total FROM shares.results", "SELECT line, total FROM sold.results JOIN sold.totals USING (sale)")
	s.expectSameRows("SELECT one, other FROM siblings.results",
		"SELECT l.line, r.line FROM sold.results l JOIN sold.results r ON l.sale = r.sale AND l.line <> r.line")
	s.Expect("SELECT read FROM pgjoin.ledger WHERE join_name = 'shares'", s.Query("SELECT sum(feed_seq) FROM pgjoin._partitions WHERE join_name = 'sold'"))

	if status, _ := s.Try("status"); !strings.Contains(status, "lanes 1-3     feed of sold, no owner") {
		t.Errorf("status printed\n%s", status)
	}
}

func TestAChainSetsAsideRowsWithANullKeyOrThatFail(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(chainEvents + strings.NewReplacer("how: left", "how: inner", "l.amount", "100 / l.amount").Replace(chainToShops))
	s.publish(event{"shop", `{"shop":5}`})
	s.drain()
	s.publish(event{"sale", `{"sale":1}`}, event{"line", `{"line":1,"sale":1,"amount":1}`},
		event{"sale", `{"sale":2,"shop":5}`}, event{"line", `{"line":2,"sale":2,"amount":0}`}, event{"line", `{"line":3,"sale":2,"amount":4}`})
	s.drain()
	s.publish(event{"sale", `{"sale":1,"shop":5}`})
	s.drain()
	s.Expect("SELECT line, amount FROM placed.results ORDER BY 1", "1|100\n3|25")
	s.Expect(`SELECT reason, key, stream, convert_from(body, 'UTF8')::jsonb -> 'line' FROM pgjoin._dead_letters ORDER BY 1`,
		`failed|{"shop": 5}|sold.changes|2`+"\n"+`no_key|{"shop": null}|sold.changes|1`)
}

func TestAFeedIsKeptUntilItsChainHasReadIt(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(chainEvents + chainToShops)
	sweep := func() {
		joins, err := procedures.Load(t.Context(), s.Pool)
		testenv.Must(t, err)
		for _, join := range joins {
			if join.Name == "sold" {
				_, err := ttl.Pass(t.Context(), join, ttl.DefaultLimit)
				testenv.Must(t, err)
			}
		}
	}
	gate, err := s.Pool.Begin(t.Context())
	testenv.Must(t, err)
	defer func() { _ = gate.Rollback(t.Context()) }()
	_, err = gate.Exec(t.Context(), "SELECT pgjoin._lock_join('placed')")
	testenv.Must(t, err)

	s.publish(event{"sale", `{"sale":1,"shop":5}`}, event{"line", `{"line":1,"sale":1,"amount":3}`})
	s.startWorker()
	s.Await(`SELECT c.max + '1 ms' < p.min
		FROM (SELECT max(at) FROM sold.changes) c, (SELECT min(stream_time) FROM pgjoin._partitions WHERE join_name = 'sold') p`, "t")
	sweep()
	s.Expect("SELECT count(*) FROM sold.changes", "1")

	testenv.Must(t, gate.Commit(t.Context()))
	s.Await("SELECT sum(position) FROM pgjoin.lanes WHERE upstream = 'sold'", "1")
	sweep()
	s.Expect("SELECT count(*) FROM sold.changes", "0")
	s.Expect("SELECT line, amount FROM placed.results", "1|3")
}

func TestADrainFailsOnAFeedThatLacksRows(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(chainEvents + chainToShops)
	s.Exec("UPDATE pgjoin._partitions SET feed_seq = 1 WHERE join_name = 'sold' AND partition = 2")
	if output, err := s.Try("worker", "--drain"); err == nil || !strings.Contains(output, "partition 2 of the feed of sold lacks row 1") {
		t.Errorf("the drain ended with %v, and printed\n%s", err, output)
	}
}
