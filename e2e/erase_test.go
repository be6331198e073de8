package e2e

import (
	_ "embed"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/erasure.yaml
var erasureYAML string

const erased, erasedAddress = "zq7", "Secret Lane"

// customerEvents are those of one customer. The payments do not say whose they are.
func customerEvents(customer, address string, amount int) (own, payments []event) {
	for i := range 4 {
		id := fmt.Sprint(amount, "-", i)
		own = append(own, event{"login", fmt.Sprintf(`{"login_id":%q,"customer":%q,"at":%d}`, id, customer, i)},
			event{"order", fmt.Sprintf(`{"order_id":%q,"customer":%q,"address":"%s %d","at":%d}`, id, customer, address, i%2, i)})
		payments = append(payments, event{"payment", fmt.Sprintf(`{"payment_id":%q,"order_id":%[1]q,"amount":%d,"at":9}`, id, amount+i)})
	}
	return append(own, event{"order", fmt.Sprintf(`{"customer":%q,"address":%q}`, customer, address)}), payments
}

// shoppers gives the events of the customer to be erased, and all the rest, of which the payments come last.
func shoppers() (theirs, others, payments []event) {
	theirs, payments = customerEvents(erased, erasedAddress, 900)
	for i, customer := range []string{"zq", "q7", "ann", "bo"} {
		own, paid := customerEvents(customer, "Road "+customer, 100*i)
		others, payments = append(others, own...), append(payments, paid...)
	}
	return theirs, others, payments
}

// tablesWith lists those whose data, as pg_dump would write it, has one of some texts, in any case or as bytes.
func (s *system) tablesWith(texts ...string) (tables []string) {
	s.t.Helper()
	session, err := s.Pool.Acquire(s.t.Context())
	testenv.Must(s.t, err)
	defer session.Release()
	for _, table := range testenv.Column[string](s.DB, `SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND oid >= 16384 ORDER BY 1`) {
		var data strings.Builder
		_, err := session.Conn().PgConn().CopyTo(s.t.Context(), &data, "COPY "+table+" TO STDOUT")
		testenv.Must(s.t, err)
		dump := strings.ToLower(data.String())
		if slices.ContainsFunc(texts, func(text string) bool {
			return strings.Contains(dump, strings.ToLower(text)) || strings.Contains(dump, "01"+hex.EncodeToString([]byte(text))) ||
				strings.Contains(dump, "22"+hex.EncodeToString([]byte(text)))
		}) {
			tables = append(tables, table)
		}
	}
	return tables
}

func (s *system) expectErased() {
	s.t.Helper()
	if tables := s.tablesWith(erased, erasedAddress); tables != nil {
		s.t.Fatalf("the customer is still in %v", tables)
	}
	s.Expect("SELECT join_name FROM pgjoin.ledger WHERE read <> applied + duplicate + filtered + ignored + rejected", "")
	s.expectFeedsAddUp()
}

var erasedRelations = []string{
	"paid.results", "paid.orders", "paid.customers", "paid.overall", "seen.results", "labels.results", "spending.results", "ranking.results",
	"public.orders", "public.spending", "(SELECT body FROM paid.dead_letters)",
}

func TestAnErasureLeavesWhatAJoinWithoutTheCustomerHas(t *testing.T) {
	t.Parallel()
	theirs, others, payments := shoppers()
	s, without := newSystem(t), newSystem(t)
	for each, events := range map[*system][]event{s: slices.Concat(theirs, others), without: others} {
		each.deploy(erasureYAML)
		for _, part := range [][]event{events, payments} {
			each.publish(part...)
			each.drain()
		}
	}
	operator, operatorName := s.withNewRole("Operator")
	reader, readerName := s.withNewRole("Reader")
	script, err := s.Command("grants", "--operator", operatorName, "--reader", readerName).Output()
	testenv.Must(t, err)
	s.Exec(string(script))
	before := s.tablesWith(erased, erasedAddress)
	reader.expectOutput(false, "permission denied", "erase", "customer="+erased, "--yes")
	s.expectOutput(false, "add --dry-run", "erase", "customer="+erased)
	s.expectOutput(false, "did you mean customer?", "erase", "custmer="+erased, "--yes")
	testenv.Contains(t, strings.Join(strings.Fields(s.Run("erase", "customer="+erased, "--dry-run")), " "), "paid order 4", "seen login 4", "paid dead letters 1")
	if after := s.tablesWith(erased, erasedAddress); !slices.Equal(before, after) || len(after) < 20 {
		t.Fatalf("the customer was in %v, and after a dry run is in %v", before, after)
	}

	testenv.Contains(t, operator.Run("erase", "customer="+erased, "--yes", "--grace", "0"), "labels", "ranking", "cannot reach the WAL")
	s.expectErased()
	s.expectSameAs(without, erasedRelations...)
	s.Run("verify", "spending")
	s.Run("verify", "ranking")
	s.expectOutput(true, "found nothing", "erase", "customer="+erased, "--yes")

	s.Run("generate", "--rebuild", "seen")
	s.Run("migrate", "up")
	s.expectOutput(true, "come back", "rebuild", "seen")
	s.startWorker()
	operator.Run("erase", "customer="+erased, "--yes", "--grace", "0", "--from-stream")
	s.Run("generate", "--rebuild", "seen")
	s.Run("migrate", "up")
	s.Run("rebuild", "seen")
	s.drain()
	s.expectErased()
	s.expectSameAs(without, erasedRelations...)
	s.Expect("SELECT sum(messages_lost) FROM pgjoin.lanes", "0")
}

func TestAnErasureThatIsKilledGoesOnAndWaitsForTheFeedsReaders(t *testing.T) {
	t.Parallel()
	theirs, others, payments := shoppers()
	s := newSystem(t)
	s.deploy(erasureYAML)
	s.publish(slices.Concat(theirs, others, payments)...)
	s.drain()

	gate, err := s.Pool.Begin(t.Context())
	testenv.Must(t, err)
	defer func() { _ = gate.Rollback(t.Context()) }()
	_, err = gate.Exec(t.Context(), "SELECT pgjoin._lock_join('seen')")
	testenv.Must(t, err)
	erasure := s.Start("erase", "customer="+erased, "--yes")
	s.Await("SELECT count(*) FROM paid.results WHERE address LIKE 'Secret%'", "0")
	testenv.Must(t, erasure.Kill())
	testenv.Must(t, gate.Rollback(t.Context()))

	s.Run("pause", "ranking")
	s.expectOutput(false, "the feed of spending keeps erased rows", "erase", "customer="+erased, "--yes", "--grace", "1h")
	s.Expect("SELECT count(*) FROM spending.changes WHERE diff < 0 AND fields ->> 'address' LIKE 'Secret%' HAVING count(*) < 2", "")
	s.Exec("UPDATE pgjoin._erased_changes SET due = now()")
	s.startWorker()
	s.Await("SELECT DISTINCT join_name FROM pgjoin._erased_changes", "spending")
	s.Run("resume", "ranking")
	s.Await("TABLE pgjoin._erased_changes", "")
	s.expectErased()
}

func TestAnErasureReachesFrozenResultsAndRowsWithoutIDs(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(`
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, fields: {order_id: text, customer: text}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
  login: {fields: {customer: text}}
joins:
  j:
    {kind: equi, left: order, right: payment, key: order_id, partitions: 1, changes: true, select: {buyer: l.customer, amount: r.amount},
     aggregates: {overall: {values: {total: {sum: r.amount}, largest: {max: r.amount}}}}}
  visits: {kind: equi, how: left, left: order, right: login, key: customer, partitions: 2, select: &by {customer: l.customer},
           aggregates: {each: {group_by: *by, values: {n: {count: "*"}}}}}
  q: {partitions: 2, changes: true, query: "select customer, count(*) as n from \"order\" group by 1"}
  logins: {partitions: 2, changes: true, query: "select sum(n) as logins from (select customer, count(*) as n from login group by 1) each"}`)
	s.Exec("SELECT pgjoin.set_ttl(name, 'state', '1 ms') FROM pgjoin._joins")
	s.publish(order("a", erased), payment("p", "a", 9), order("b", "bo"), payment("q", "b", 5), order("c", "cy"), payment("r", "c", 2),
		event{"login", `{"customer":"zq7"}`}, event{"login", `{"customer":"bo"}`})
	s.startWorker()
	s.Await("SELECT _value, _at FROM j._overall_values_1", "9|infinity")
	s.Await("SELECT count(*) FROM visits._departures WHERE EXISTS (SELECT FROM q._forgotten)", "3")

	s.expectOutput(true, "login has no id", "erase", "customer="+erased, "--yes", "--grace", "0")
	s.expectErased()
	s.Expect("TABLE j.overall", "7|5")
	s.Expect("SELECT customer FROM q.results UNION ALL SELECT customer FROM visits.results ORDER BY 1", "bo\nbo\ncy\ncy")
	s.Expect("TABLE logins.results", "1")
}

func TestAnErasureSaysWhereTheValueRemains(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.Exec("CREATE TABLE people (customer text PRIMARY KEY, address text); INSERT INTO people VALUES ('zq7', 'Secret Lane'), ('bo', 'Road')")
	s.deploy(`
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, fields: {order_id: text, customer: text, referrer: text}}
  person: {table: public.people, id: customer, fields: {customer: text, address: text}}
joins:
  q: {partitions: 2, query: "select order_id, address from \"order\" join person using (customer)"}`)
	s.publish(order("a", erased), order("b", "bo"), event{"order", `[{"order_id":"c","customer":"zq7"},{"order_id":"d","referrer":"zq7"}]`})
	s.drain()

	output, err := s.Try("erase", "customer="+erased, "--yes", "--from-stream")
	testenv.WantError(t, err, "exit status 3")
	testenv.Contains(t, output, "your table public.people has the value in 1 row", "within referrer", "also hold other events: [3]")
	s.Expect("TABLE q.results", "b|Road")

	s.Exec("DELETE FROM people WHERE customer = 'zq7'")
	s.Run("erase", "referrer="+erased, "--yes")
	s.Run("erase", "customer="+erased, "--yes")
	s.expectErased()
	s.Run("verify", "q")
}

func TestAnErasureFollowsWorkedOutColumnsAndSparesWhatOnlyLooksAlike(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(`
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, fields: {order_id: text, customer: text, number: bigint}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint, note: text}}
joins:
  j: {kind: equi, how: left, left: order, right: payment, key: order_id, partitions: 1, changes: true, select: {login: lower(l.customer), paid: r.amount}}
  top: {partitions: 1, changes: true, query: "select count(*) as orders, max(customer) as last from \"order\""}
  takings: {partitions: 1, query: "select sum(amount) from payment"}`)
	for _, e := range []event{
		order("a", "earlier"), order("a", "ZQ7"), order("b", "Bo"), order("c", "Cy"), {"order", `{"order_id":"d","number":42}`},
		{"payment", `{"payment_id":"p","amount":42}`}, {"order", `{"number":42}`},
	} {
		s.publish(e)
		s.drain()
	}
	s.expectOutput(false, "no value of the type", "erase", "number=abc", "--yes")
	s.expectOutput(true, "is also in 1 dead letter", "erase", "number=42", "--yes", "--grace", "0", "--from-stream")
	s.Expect("SELECT join_name, event FROM pgjoin._dead_letters", "j|payment")

	s.Run("erase", "login="+erased, "--yes", "--grace", "0", "--from-stream")
	s.Expect("SELECT (_fields).order_id FROM j._order_rows ORDER BY 1", "b\nc")
	s.Run("erase", "customer=ZQ7", "--yes", "--grace", "0")
	s.expectErased()

	s.Run("generate", "--rebuild", "j", "--rebuild", "takings")
	s.Run("migrate", "up")
	s.Run("rebuild", "j")
	s.Run("rebuild", "takings")
	s.Expect("SELECT login, (TABLE takings.results) FROM j.results ORDER BY 1", "bo|42\ncy|42")
}
