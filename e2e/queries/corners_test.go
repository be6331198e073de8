package queries

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// The random queries seldom or never have these forms.
var corners = []string{
	// What guards an expression still does when that is computed in an earlier step.
	`select order_id, case when customer ~ '^\d+$' then (select count(*) from views where visitor = customer::bigint) end from orders`,
	`select order_id, case total when 0 then 0 else (select sum(amount) / total from payments p where p.order_id = o.order_id) end from orders o`,
	`select order_id from orders where customer !~ '^\d+$' or exists (select from views where visitor = customer::bigint)`,
	`select order_id, coalesce(nullif(customer ~ '^\d+$', true), exists (select from views where visitor = customer::bigint)) from orders`,
	`select order_id, case when customer like '19%' then customer::timestamptz < now() end from orders`,
	// A subquery's order lasts.
	`select order_id from (select * from orders order by total desc) o limit 2`,
	`select distinct on (order_id) payment_id from (select * from payments order by amount desc) p`,
	`select order_id, row_number() over () from (select * from orders order by total desc) o`,
	// Values that differ are equal as doubles.
	`select order_id, (select count(*) from views where visitor = total::float8) from orders`,
	`select order_id, (select count(*) from views where visitor = total::real) from orders`,
	`select total::float8 from orders union select visitor from views`,
	`select x, y, count(*) from (select page x, page y from views) v group by rollup (x, y)`,
	`select order_id, visitor from views join orders on page::varchar = customer::char(4)`,
	`select order_id from orders o where 5 = any (array(select amount from payments p where p.order_id = o.order_id))`,
	`select page from views where now() - seconds * interval '1 month' > at`,
	`select page, extract(epoch from now() - at) > 2700000 as a, 31 < current_date - at::date as b,
		extract(epoch from now()) - extract(epoch from at) <= 2678400 as c, date_trunc('day', now()) - at > '31 days' as d from views`,
	`select avg((visitor = 7)::int * 5e-324::float8) from views`,
}

func TestCornersGiveWhatPostgreSQLGives(t *testing.T) {
	t.Parallel()
	var joins string
	for i, query := range corners {
		joins += fmt.Sprintf("  q%d: {partitions: 3, query: %q}\n", i, query)
	}
	r := newRig(t, joins)
	messages := []string{
		`orders "order_id": "o1", "customer": "7", "total": 0`, `orders "order_id": "o2", "customer": "ann", "total": 2`,
		`orders "order_id": "o3", "customer": "1999-01-01", "total": 9007199254740992`, `orders "order_id": "o4", "customer": "bo", "total": 1`,
		`payments "payment_id": "p1", "order_id": "o1", "amount": 5`, `payments "payment_id": "p2", "order_id": "o1", "amount": 6`,
		`payments "payment_id": "p3", "order_id": "o2", "amount": 4`, `payments "payment_id": "p4", "order_id": "o2", "amount": 3`,
		`views "page": "ann ", "visitor": 7, "seconds": 1, "at": "2019-11-30T12:00:00Z"`,
		`views "page": "bo", "visitor": 9007199254740992, "seconds": 2, "at": "2019-11-30T12:00:00Z"`,
		`views "page": "c", "visitor": 9007199254740993, "seconds": 1, "at": "2019-12-01T00:00:00Z"`,
	}
	r.send(messages...)
	r.Exec(`CREATE TABLE orders (order_id text PRIMARY KEY, customer text, total numeric, at timestamptz);
		CREATE TABLE payments (payment_id text PRIMARY KEY, order_id text, amount numeric);
		CREATE TABLE views (page text, visitor bigint, seconds bigint, at timestamptz)`)
	for _, message := range messages {
		event, members, _ := strings.Cut(message, " ")
		r.Exec(fmt.Sprintf("INSERT INTO %s SELECT * FROM jsonb_populate_record(NULL::%[1]s, '{%s}')", event, members))
	}
	for i, query := range corners {
		fault := difference(r.DB, asOf(query, r.now), fmt.Sprintf("TABLE q%d.results", i)) + r.Query(fmt.Sprintf("SELECT detail FROM q%d.dead_letters", i))
		if fault != "" {
			t.Errorf("%s\n%s", query, fault)
		}
	}
}

func TestStoredResultsAreTheSameInEveryTimeZone(t *testing.T) {
	t.Parallel()
	r := newRig(t, `  j: {query: "select page from views group by 1 having max(at) >= date '2020-01-01'"}`)
	r.send(`views "page": "early", "at": "2019-12-31T23:00:00Z"`, `views "page": "late", "at": "2020-01-01T01:00:00Z"`)
	for _, zone := range []string{"Asia/Tokyo", "America/Lima"} {
		reader := testenv.Session(t, r.URL)
		reader.Exec("SET timezone = '" + zone + "'")
		reader.Expect("TABLE j.results", "late")
	}
}
