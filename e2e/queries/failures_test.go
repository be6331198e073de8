package queries

import (
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
)

func TestARowThatFailsIsADeadLetterAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  own:    {partitions: 2, query: "select order_id, 100 / total as share from orders"}
  pairs:  {partitions: 2, query: "select payment_id, total / amount as parts from orders join payments using (order_id)"}
  groups: {partitions: 2, query: "select order_id, 100 / sum(amount) as share from payments group by 1"}
  single: {partitions: 2, query: "select order_id, (select amount from payments p where p.order_id = o.order_id) from orders o"}
  sorted: {partitions: 2, query: "select max(customer) from orders"}
`)
	r.send(`orders "order_id": "o1", "total": 0, "customer": "`+strings.Repeat("z", 3000)+`"`, `orders "order_id": "o2", "total": 50, "customer": "c"`,
		`payments "payment_id": "p1", "order_id": "o2", "amount": 0`, `payments "payment_id": "p2", "order_id": "o1", "amount": 5`)
	r.expect("SELECT order_id, share::int FROM own.results", "o2|2")
	r.expect("SELECT event, reason, key, detail, body IS NOT NULL FROM own.dead_letters", `orders|failed|{"order_id": "o1"}|division by zero|t`)
	r.expect("SELECT read, applied, ignored, rejected FROM pgjoin.ledger WHERE join_name = 'own'", "4|1|2|1")
	r.expect("SELECT payment_id FROM pairs.results", "p2")
	r.expect("SELECT reason, fields ->> 'payment_id' FROM pairs.dead_letters", "failed|p1")
	r.expect("SELECT read, applied FROM pgjoin.ledger WHERE join_name = 'pairs'", "4|4")
	r.expect("SELECT order_id FROM groups.results", "o1")
	r.expect("SELECT status FROM pgjoin.explain('groups', 'o2')", "failed", "stored")
	r.expect("TABLE sorted.results", "c")
	r.expect("SELECT detail FROM sorted.dead_letters", "a value that the query sorts by has 3000 bytes; the limit is 2000")

	// A correction brings a failed row back, and takes a good one out.
	r.send(`orders "order_id": "o1", "total": 25`, `orders "order_id": "o2", "total": 0`, `payments "payment_id": "p3", "order_id": "o2", "amount": 10`)
	r.expect("SELECT order_id, share::int FROM own.results", "o1|4")
	r.expect("SELECT payment_id, parts::int FROM pairs.results", "p2|5", "p3|0")
	r.expect("SELECT order_id, share::int FROM groups.results", "o1|20", "o2|10")
	r.expect("TABLE single.results", "o1|5")
	r.expect("SELECT DISTINCT detail FROM single.dead_letters", "more than one row returned by a subquery used as an expression")
}

func TestNoRowStopsALaterStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  syntax:   {partitions: 2, query: "select order_id, to_tsquery('simple', max(customer)) from orders join payments using (order_id) group by 1"}
  unit:     {partitions: 2, query: "select order_id, date_trunc(customer, at) from orders join payments using (order_id)"}
  compared: {partitions: 2, query: "select order_id from orders join payments using (order_id) where amount > total::float8"}
  united:   {partitions: 2, query: "select order_id, amount from orders join payments using (order_id) union select page, seconds::float8 from views"}
  either:   {partitions: 2, query: "select order_id, coalesce(amount, n) from (select *, total::float8 n from orders) o join payments using (order_id)"}
  moment:   {partitions: 2, query: "select min(order_id) as order_id from payments group by payment_id::timestamptz"}
`)
	r.send(`orders "order_id": "bad", "customer": "timezone", "total": 1, "at": "2020-01-01T00:00:00Z"`, `orders "order_id": "good", "customer": "day", "total": 1`,
		`orders "order_id": "worse", "customer": "a & & b", "total": 1, "at": "2020-01-01T00:00:00Z"`,
		`payments "payment_id": "Now", "order_id": "bad", "amount": 1e400`, `payments "payment_id": "2020-01-01", "order_id": "good", "amount": 2`,
		`payments "payment_id": "today 10:00", "order_id": "worse", "amount": -1e400`)
	for _, join := range r.joins {
		r.Expect("SELECT order_id FROM "+join.Name+".results WHERE order_id <> 'bad'", "good")
		r.Expect("SELECT DISTINCT reason FROM "+join.Name+".dead_letters", "failed")
	}
}

func TestSumsAreWhatPostgreSQLGivesWhateverWasRetracted(t *testing.T) {
	t.Parallel()
	const sums = `sum(customer::numeric) as exact, avg(customer::numeric) as mean, sum(customer::float8) as double,
		sum(length(customer)) as whole, sum(length(customer) * interval '1 day') as span`
	r := newRig(t, `  j: {partitions: 2, query: "select `+strings.Join(strings.Fields(sums), " ")+` from orders"}`)
	live := []string{"1.5"}
	r.send(`orders "order_id": "stays", "customer": "1.5"`)
	for _, value := range []string{"0.125", "Infinity", "NaN", "-Infinity", "1e30", "2"} {
		r.send(`orders "order_id": "changes", "customer": "` + value + `"`)
		r.Expect("TABLE j.results", r.Query("SELECT "+sums+" FROM unnest('{"+strings.Join(append(live, value), ",")+"}'::text[]) customer"))
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  j:
    partitions: 2
    query: |
      select page as "a ""$$"" b", count(*) as "select", max($x$'; drop schema j; -- $$
      $sql$ \ ?$x$ || page) as "line
      break"
      from views where page <> E'\\$$\n' and extract(year from at) is null and page similar to '_%' group by 1 -- $$
`)
	r.send(`views "page": "p"`)
	r.Expect("SELECT to_jsonb(r) FROM (TABLE j.results OFFSET 0) r", `{"select": 1, "a \"$$\" b": "p", "line\nbreak": "'; drop schema j; -- $$\n$sql$ \\ ?p"}`)
}

func TestWhatOnlyPostgreSQLCanTellFailsTheMigrationWithItsPlace(t *testing.T) {
	t.Parallel()
	db := testenv.Connect(t, testenv.Database(t))
	db.Exec(`CREATE FUNCTION shaky(text) RETURNS text LANGUAGE sql STABLE RETURN $1;
		CREATE FUNCTION letters(text) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS 'SELECT string_to_table($1, NULL)';
		CREATE AGGREGATE glue(text) (sfunc = textcat, stype = text);
		CREATE TYPE size AS ENUM ('small')`)
	for query, want := range map[string]string{
		"select page\n      from views where page > seconds":                        "joins.yaml:10:29: joins.j.query: operator does not exist: text > bigint",
		"select page, 1 / 0 as n from views":                                        "division by zero",
		"select seconds from views union select 1 / n from (values (0), (1)) v (n)": "division by zero",
		"select shaky(page) from views":                                             "joins.j.query: public.shaky(text) is not immutable",
		"select letters(page) from views":                                           "returns rows, which was not known",
		"select glue(page) from views":                                              "add FILTER (WHERE true)",
		"select page::size, count(*) from views group by 1":                         "rows cannot be joined or grouped by a value of type size",
	} {
		_, err := testjoin.TryInstall(t.Context(), db.URL, shopEvents+"  j:\n    query: |\n      "+query)
		testenv.WantError(t, err, strings.ReplaceAll(want, "public.", ""), "This migration changed nothing")
		db.Want("to_regnamespace('j') IS NULL")
	}
}
