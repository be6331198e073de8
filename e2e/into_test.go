package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// shopInto has the shop's order totals kept in a table.
func shopInto(t *testing.T, edits ...string) string {
	t.Helper()
	const values = "payments: {count: r.payment_id}}"
	return shopWith(t, append(edits, values, values+"\n        into: {table: public.totals, key: [order_id]}")...)
}

// logChanges has a trigger note each row that is written to a table.
func (s *system) logChanges(table string) {
	s.t.Helper()
	s.Exec(`CREATE TABLE public.log (n serial, op text, was text, is_now text);
		CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN INSERT INTO log (op, was, is_now) VALUES (TG_OP, OLD, NEW); RETURN NULL; END';
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON ` + table + ` FOR EACH ROW EXECUTE FUNCTION public.note()`)
}

// expectChanges checks what the trigger has noted since the last call.
func (s *system) expectChanges(want ...string) {
	s.t.Helper()
	s.Expect("WITH taken AS (DELETE FROM public.log RETURNING *) SELECT op, was, is_now FROM taken ORDER BY 1, 2, 3", strings.Join(want, "\n"))
}

func TestAnIntoTableGetsOneStatementForEachChangeAndNoneForARebuild(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopInto(t))
	s.logChanges("public.totals")
	s.publish(order("a", "ann"), order("b", "bo"), order("c", "cy"), payment("p", "b", 2))
	s.drain()
	s.Exec("DELETE FROM public.log")

	s.publish(payment("q", "a", 9), order("b", "bob"), event{"order", `{"_op":"delete","order_id":"c"}`})
	s.drain()
	s.expectChanges("DELETE|(c,,0)|", "UPDATE|(a,,0)|(a,9,1)")

	s.deploy(shopInto(t, "paid: r.amount}", "paid: r.amount * 2}"))
	s.deploy(shopInto(t, "how: left", "how: full"))
	s.Run("rebuild", "j")
	s.drain()
	s.expectChanges()

	s.deploy(shopInto(t, "amount > 0", "amount > 5"))
	s.Run("rebuild", "j")
	s.drain()
	s.expectChanges("UPDATE|(b,2,1)|(b,,0)")

	s.Exec("UPDATE public.totals SET paid = 1 WHERE order_id = 'a'; INSERT INTO public.totals VALUES ('stray', 1, 1)")
	s.Run("resync", "public.totals")
	s.expectEqualQueries("TABLE public.totals", "TABLE j.order_totals")
}

func TestARowThatChangesPartitionIsOneUpdate(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML[:strings.Index(shopYAML, "joins:")] + `joins:
  q:
    into: {table: mine.paid, key: [payment_id]}
    query: select payment_id, customer from payment join "order" using (order_id)`)
	s.logChanges("mine.paid")
	s.publish(payment("p", "o0", 1))
	for i := range 6 {
		s.publish(order(fmt.Sprint("o", i), fmt.Sprint("c", i)))
	}
	s.startWorker()
	s.Await("TABLE mine.paid", "p|c0")
	s.expectChanges("INSERT||(p,c0)")
	for i := 1; i < 6; i++ {
		s.publish(payment("p", fmt.Sprint("o", i), 1))
		s.Await("TABLE mine.paid", fmt.Sprint("p|c", i))
		s.expectChanges(fmt.Sprintf("UPDATE|(p,c%d)|(p,c%d)", i-1, i))
	}
	s.publish(payment("p", "nowhere", 1))
	s.Await("TABLE mine.paid", "")
}

func TestRowsThatATableRefusesAreNamedAndWrittenOnceItTakesThem(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.Exec("CREATE TABLE public.paid (order_id varchar(3) PRIMARY KEY, paid integer CONSTRAINT small CHECK (paid < 100), mine text DEFAULT 'kept')")
	s.deploy(shopWith(t, "ttl: {pending: 1h}", "into: {table: public.paid, key: [order_id]}"))
	s.publish(order("a", ""), order("b", ""), order("c", ""), order("long", ""), payment("p", "a", 1), payment("q", "b", 100), payment("r", "c", 1), payment("s", "c", 2))
	s.startWorker()
	s.Await("SELECT key ->> 'order_id' FROM pgjoin.refused_rows ORDER BY 1", "b\nc\nlong")
	output, err := s.Try("status", "--check")
	testenv.WantError(t, err)
	testenv.Contains(t, output, `{"order_id": "b"}: new row for relation "paid" violates check constraint "small"`,
		`{"order_id": "c"}: several rows of the results have this key`, "value too long")

	s.Exec("ALTER TABLE public.paid DROP CONSTRAINT small, ALTER order_id TYPE text")
	s.publish(event{"payment", `{"_op":"delete","payment_id":"r","order_id":"c"}`})
	s.Await("TABLE public.paid ORDER BY 1", "a|1|kept|p\nb|100|kept|q\nc|2|kept|s\nlong||kept|")
	s.Run("status", "--check")
}

func TestARowThatATriggerSkipsIsNamed(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopInto(t))
	s.Exec(`CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER skip BEFORE INSERT ON public.totals FOR EACH ROW WHEN (NEW.order_id = 'b') EXECUTE FUNCTION skip()`)
	s.publish(order("a", ""), order("b", ""))
	s.drain()
	s.Expect("SELECT key ->> 'order_id', cause FROM pgjoin.refused_rows", "b|a trigger, a rule or a policy of the table has skipped the row")
}

func TestATableThatPgjoinMadeFollowsItsTypesAndItsKey(t *testing.T) {
	t.Parallel()
	before, after := versions(shopYAML[:strings.Index(shopYAML, "joins:")] + `joins:
  q:
    into: {table: public.paid, key: [order_id«|, large»]}
    query: select order_id, «false as large, count(*)|amount > 5 as large, avg(amount)» as value from payment group by 1«|, 2»`)
	s := newSystem(t)
	s.deploy(before)
	s.publish(payment("p", "a", 1), payment("q", "a", 2), payment("r", "a", 7))
	s.drain()
	s.deploy(after)
	s.Run("rebuild", "q")
	s.drain()
	s.Expect("SELECT order_id, large, round(value, 1) FROM public.paid ORDER BY 2", "a|f|1.5\na|t|7.0")
}

func TestDeclaredIndexesServeTheViewsThroughEveryChange(t *testing.T) {
	t.Parallel()
	const query = `  q: {indexes: [[total]], query: 'select order_id, sum(amount) as total from payment group by 1'}`
	indexed := func(edits ...string) string {
		return shopWith(t, append(edits, "ttl: {pending: 1h}", "indexes: [[payment_id]]", "payments: {count: r.payment_id}}",
			"payments: {count: r.payment_id}}\n        indexes: [[paid]]", "largest: {max: r.amount}}", "largest: {max: r.amount}}\n        indexes: [[customer]]")...) + query
	}
	s := newSystem(t)
	s.deploy(shopYAML + strings.Replace(query, "indexes: [[total]], ", "", 1))
	s.publish(newTraffic(50).events...)
	s.drain()
	for _, yaml := range []string{indexed(), indexed("paid: r.amount}", "paid: -r.amount}"), indexed("how: left", "how: inner")} {
		s.deploy(yaml)
		s.Run("rebuild", "j")
		reader := testenv.Session(t, s.URL)
		reader.Exec("SET enable_seqscan = off")
		for _, lookup := range []string{"j.results WHERE payment_id = 'p1'", "j.order_totals WHERE paid = 5", "j.customer_totals WHERE customer = 'c1'", "q.results WHERE total = 5"} {
			testenv.Contains(t, reader.Query("EXPLAIN SELECT * FROM "+lookup), "Index Cond")
		}
	}
}

func TestAMigrationThatWouldDropWhatTheUserAddedNamesIt(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(order("a", "ann"))
	s.drain()
	s.logChanges("j._results")
	s.Exec("CREATE INDEX by_amount ON j._results (paid); CREATE PUBLICATION sales FOR TABLE j._results")
	added := []string{"index by_amount on j._results", "publication sales on j._results", "trigger note on j._results"}

	s.generate(shopWith(t, "paid: r.amount}", "paid: -r.amount}"))
	for _, name := range added {
		s.expectOutput(false, name, "migrate", "up")
	}
	s.Exec("DROP INDEX j.by_amount; DROP PUBLICATION sales; DROP TRIGGER note ON j._results")
	s.Run("migrate", "up")

	s.deploy(shopWith(t, "how: left", "how: inner"))
	s.Exec("CREATE INDEX by_amount ON j._results (paid)")
	s.expectOutput(false, added[0], "rebuild", "j")
	s.Exec("DROP INDEX j.by_amount")
	s.Run("rebuild", "j")
}
