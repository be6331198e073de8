package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	salesEvents = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  sale: {id: sale, fields: {sale: bigint, shop: bigint}}
  line: {id: line, fields: {line: bigint, sale: bigint, amount: bigint}}
  shop: {id: shop, fields: {shop: bigint, region: text}}
joins:
`
	// A kind reads a query, and a query reads both.
	salesQueries = `
  takings:
    partitions: 3
    query: select shop, sum(amount) as taken from line join sale using (sale) group by shop
  placed: {kind: equi, left: takings, right: shop, key: shop, partitions: 2, select: {shop: l.shop, region: r.region}}
  best:
    partitions: 2
    query: select distinct on (region) region, shop, taken from placed join takings.results using (shop) order by region, taken desc
`
)

func saleIn(id, shop int) event {
	return event{"sale", fmt.Sprintf(`{"sale": %d, "shop": %d}`, id, shop)}
}

func saleLine(id, sale, amount int) event {
	return event{"line", fmt.Sprintf(`{"line": %d, "sale": %d, "amount": %d}`, id, sale, amount)}
}

func TestQueriesChainAndAreChangedLikeAnyJoin(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(salesEvents + salesQueries)
	s.publish(event{"shop", `{"shop": 1, "region": "north"}`}, event{"shop", `{"shop": 2, "region": "north"}`},
		saleIn(1, 1), saleIn(2, 2), saleLine(1, 1, 10), saleLine(2, 2, 7), event{"line", `{"line": 3, "sale": 2, "amount": "5 EUR"}`})
	s.drain()
	s.Expect("TABLE best.results", "north|1|10")
	testenv.Contains(t, s.Run("plan"), "takings: 3 steps in 3 partitions", "id: [sale, line] avoids the step")
	testenv.Contains(t, s.Run("explain", "takings", "2"), `step 3, keep taken for each shop`, `"taken": 7`)

	// A running worker passes each change through the steps and the chains by itself.
	s.startWorker()
	s.publish(saleLine(4, 2, 20), event{"line", `{"line": 1, "_op": "delete"}`})
	s.Await("TABLE best.results", "north|2|27")
	testenv.Contains(t, s.Run("verify", "best"), "found no difference")

	s.deploy(salesEvents + strings.Replace(salesQueries, "sum(amount)", "sum(2 * amount)", 1))
	s.Expect("TABLE takings.results", "2|27")
	s.Run("rebuild", "takings")
	s.Expect("TABLE takings.results", "2|54")
	s.Await("TABLE best.results", "north|2|54")
	s.Expect("SELECT read, applied, ignored, rejected FROM pgjoin.ledger WHERE join_name = 'takings'", "9|6|2|1")
	s.Expect("SELECT join_name FROM pgjoin.ledger ORDER BY 1", "best\nplaced\ntakings")
}

func TestAQueryReplaysItsDeadLettersAndKeepsTimeOnASilentStream(t *testing.T) {
	t.Parallel()
	const definition = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  sale: {id: sale, fields: {sale: bigint, shop: bigint, due: timestamptz}}
joins:
  overdue: {partitions: 2, query: "select shop, count(*), max(100 / sale) from sale where due < now() group by 1"}
`
	s := newSystem(t)
	s.deploy(definition)
	s.startWorker()
	soon := s.Query(`SELECT to_json(now() + interval '1 second')`)
	s.publish(event{"sale", `{"sale": 1, "shop": 1, "due": ` + soon + `}`}, event{"sale", `{"sale": 2, "shop": 1, "due": "31.01.2020"}`},
		event{"sale", `{"sale": 0, "shop": 1, "due": "2020-01-01"}`})
	s.Await("TABLE overdue.results", "1|1|100")

	s.deploy(strings.Replace(definition, "due: timestamptz", `due: {type: timestamptz, format: ["%d.%m.%Y"]}`, 1))
	testenv.Contains(t, s.Run("dead-letters", "replay", "overdue", "--reason", "invalid"), "1 joined")
	s.Expect("TABLE overdue.results", "1|2|100")
	s.Expect("SELECT reason, detail FROM overdue.dead_letters", "failed|division by zero")
}
