package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// setDefaults changes the database's settings for the sessions that start from now on.
func (s *system) setDefaults(settings ...string) {
	s.t.Helper()
	database := s.Query("SELECT quote_ident(current_database())")
	if testenv.Citus() {
		// Citus needs these at their defaults, and its users are told to give the worker's role its isolation and timeouts.
		settings = slices.DeleteFunc(slices.Clone(settings), func(setting string) bool {
			return slices.Contains([]string{"datestyle", "standard_conforming_strings", "array_nulls"}, strings.Fields(setting)[0])
		})
		for _, setting := range []string{"default_transaction_isolation = 'read committed'", "statement_timeout = 0"} {
			s.Exec("ALTER ROLE " + s.Query("SELECT quote_ident(current_user)") + " IN DATABASE " + database + " SET " + setting)
		}
	}
	for _, setting := range settings {
		s.Exec("ALTER DATABASE " + database + " SET " + setting)
	}
}

var oddSettings = []string{
	"datestyle = 'SQL, DMY'", "intervalstyle = sql_standard", "timezone = 'Asia/Kathmandu'", "extra_float_digits = -10",
	"bytea_output = escape", "standard_conforming_strings = off", "quote_all_identifiers = on", "array_nulls = off",
	"transform_null_equals = on", "default_text_search_config = simple", "default_transaction_isolation = serializable",
	"enable_indexscan = off", "search_path = ''",
}

const formatsYAML = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>]}
events:
  order: {id: order_id, fields: {order_id: text, day: date, rate: double}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins:
  j:
    kind: one_to_many
    left: order
    right: payment
    key: order_id
    partitions: 2
    store_results: false
    aggregates:
      by_day:
        group_by: {order_id: l.order_id, day: l.day, wait: "interval '-1 day 2 hours'"}
        values: {paid: {sum: r.amount}}
      by_text:
        group_by:
          words: >-
            concat_ws(' ', l.day::text, interval '1 day' * l.rate, l.rate, convert_to(l.order_id, 'UTF8'), 'a\b',
                      to_tsvector('orders'), to_char(l.day::timestamptz, 'OF'))
        values: {paid: {sum: r.amount}}
  chain:
    kind: equi
    left: {join: j, aggregate: by_day}
    right: order
    key: order_id
    partitions: 2
    select: {day: l.day, wait: l.wait, paid: l.paid}
`

func TestResultsDoNotDependOnTheDatabasesSettings(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"before the migration", "before a correction"} {
		t.Run(moment, func(t *testing.T) {
			s := newSystem(t)
			// The test's one session keeps the usual settings.
			s.DB = testenv.Session(t, s.URL)
			if moment == "before the migration" {
				s.setDefaults(oddSettings...)
			}
			s.deploy(formatsYAML)
			s.publish(event{"order", `{"order_id":"o","day":"2024-03-04","rate":1.000001}`}, payment("p", "o", 5))
			s.drain()
			s.setDefaults(oddSettings...)
			s.publish(payment("p", "o", 7), event{"payment", `"not an object"`})
			s.drain()

			check := func() {
				s.Expect("SELECT * FROM j.by_text", `2024-03-04 1 day 00:00:00.0864 1.000001 \x6f a\b 'order':1 +00|7`)
				s.Expect("SELECT * FROM chain.results", "2024-03-04|-1 days +02:00:00|7")
			}
			check()
			testenv.Contains(t, s.Run("export", "chain"), "2024-03-04,-1 days +02:00:00,7")
			testenv.Contains(t, s.Run("migrate", "status"), "0001_joins.up.sql")
			testenv.Contains(t, s.Run("explain", "j", "o"), "joined")
			testenv.Contains(t, s.Run("dead-letters", "ls"), "invalid")
			s.Run("status")

			s.Run("generate", "joins.yaml", "--rebuild", "chain")
			s.Run("migrate", "up")
			s.Run("rebuild", "chain")
			s.drain()
			check()
		})
	}
}

func TestAnEventMayTakeLongerThanTheStatementTimeout(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopWith(t, "paid: r.amount}", "paid: r.amount, slow: 'pg_sleep(r.amount / 1000.0)::text', level: \"current_setting('transaction_isolation')\"}"))
	s.setDefaults("statement_timeout = '1s'", "default_transaction_isolation = serializable")
	s.publish(payment("p1", "a", 600), payment("p2", "a", 600), order("a", "ann"))
	s.startWorker()
	s.Await("SELECT level, count(payment_id) FROM j.results GROUP BY 1", "read committed|2")
}

func TestAPublicationOfAllTablesStopsNoJoin(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.writeCustomSQL("last.sql", `
		CREATE TABLE last_seen (_part integer, order_id text, at timestamptz);
		SELECT expire('last_seen', 'at', 'state');
		CREATE FUNCTION on_order(part integer, events order_event[]) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			DELETE FROM last_seen WHERE _part = part AND order_id IN (SELECT order_id FROM unnest(events));
			INSERT INTO last_seen SELECT part, order_id, _at FROM unnest(events);
		END $$;`)
	s.deploy(shopYAML + "    changes: true\n  last: {kind: custom, sql: last.sql, events: [order], key: order_id, changes: true}\n")
	s.Expect(`SELECT oid::regclass FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('pgjoin', 'j', 'last')
		AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL`, "")
	s.Exec("CREATE PUBLICATION everything FOR ALL TABLES")
	s.publish(order("a", "ann"), order("a", "bob"))
	s.drain()
	s.Expect("SELECT order_id FROM last.last_seen", "a")
}
