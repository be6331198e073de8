package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	customExample = "../examples/custom/"
	customSource  = "sources:\n  shop: {stream: $STREAM, subjects: [$STREAM.>]}\n"
)

func (s *system) writeCustomSQL(name, sql string) {
	s.t.Helper()
	s.Write(name, sql)
}

// deployCustomExample installs the example, and any joins that follow it in the file.
func (s *system) deployCustomExample(joins string) {
	s.t.Helper()
	sql, err := os.ReadFile(customExample + "totals.sql")
	testenv.Must(s.t, err)
	s.writeCustomSQL("totals.sql", string(sql))
	yaml, err := os.ReadFile(customExample + "joins.yaml")
	testenv.Must(s.t, err)
	s.deploy(customSource + string(yaml) + joins)
}

func TestTheCustomExampleRunsOnItsEvents(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deployCustomExample("")
	lines, err := os.ReadFile(customExample + "events.jsonl")
	testenv.Must(t, err)
	for line := range strings.Lines(string(lines)) {
		s.publish(event{"any", line})
	}
	s.drain()
	s.Expect("SELECT * FROM totals.results ORDER BY 1", "o1|ann|55|2|40\no2|bob|39|2|30\no3|ann||0|")
	s.Expect("SELECT payment_id FROM totals.pending", "p6")
	s.Expect("SELECT read, applied, duplicate, filtered FROM pgjoin.ledger", "11|9|1|1")

	// A row that is locked or written gets a new xmax or xmin.
	const maximum = "SELECT xmin, xmax, amount FROM totals.largest WHERE order_id = 'o1'"
	before := s.Query(maximum)
	s.publish(payment("p7", "o1", 40))
	s.drain()
	s.Expect("SELECT paid FROM totals.results WHERE order_id = 'o1'", "95")
	s.Expect(maximum, before)
}

func TestTheCustomExampleGivesOneToManysTotalsAcrossKills(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deployCustomExample(`
  j:
    kind: one_to_many
    how: left
    left: order
    right: payment
    key: [order_id]
    aggregates:
      totals:
        group_by: {order_id: l.order_id, customer: l.customer}
        values: {paid: {sum: r.amount}, payments: {count: r.payment_id}, largest: {max: r.amount}}
`)
	// Few ids and amounts make for repeats, corrections, and corrections that fail the `where`.
	random := rand.New(rand.NewPCG(3, 4))
	events := make([]event, 4500)
	for i := range events {
		id := fmt.Sprint("o", random.IntN(500))
		events[i] = payment(fmt.Sprint("p", random.IntN(4)), id, random.IntN(8))
		if random.IntN(4) == 0 {
			events[i] = order(id, fmt.Sprint("c", random.IntN(2)))
		}
		if random.IntN(10) == 0 {
			events[i].body = `{"_op":"delete",` + events[i].body[1:]
		}
	}
	third := len(events) / 3
	for _, from := range []int{0, third} {
		s.publish(events[from : from+third]...)
		kill := s.startWorker()
		s.Await(fmt.Sprintf("SELECT read > %d FROM pgjoin.ledger WHERE join_name = 'totals'", from), "t")
		kill()
	}
	s.publish(events[2*third:]...)
	s.startWorker()
	s.Await("SELECT DISTINCT read, rejected FROM pgjoin.ledger", fmt.Sprint(len(events), "|0"))

	const ledger = "SELECT applied, duplicate, filtered FROM pgjoin.ledger WHERE join_name = "
	s.Expect(ledger+"'totals'", s.Query(ledger+"'j'"))
	s.Expect("SELECT * FROM totals.results ORDER BY 1", s.Query("SELECT * FROM j.totals ORDER BY 1"))
	s.Expect("SELECT sum(diff), sum(diff * (fields ->> 'amount')::numeric) FROM totals.changes",
		s.Query("SELECT sum(payments), sum(paid) FROM j.totals"))
}

func TestTheCustomExamplesTTLsDeleteRows(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deployCustomExample("")
	s.Exec("SELECT pgjoin.set_ttl('totals', 'pending', '2 seconds')")

	// By the time a worker starts, both payments are past the TTL, but only one was when its order came.
	s.publish(payment("p1", "prompt", 5), order("prompt", "ann"), payment("p2", "slow", 7))
	time.Sleep(2200 * time.Millisecond)
	s.publish(order("slow", "bob"))
	s.startWorker()
	s.Await("SELECT order_id, paid FROM totals.results ORDER BY 1", "prompt|5\nslow|")
	s.Await("SELECT reason, event, key, fields -> 'amount' FROM totals.dead_letters", `expired|payment|{"order_id": "slow"}|7`)
	s.Expect("SELECT count(*) FROM totals.waiting", "0")

	s.Exec("SELECT pgjoin.set_ttl('totals', 'state', '1 second')")
	s.Await("SELECT (SELECT count(*) FROM totals.orders), (SELECT count(*) FROM totals.payments)", "0|0")
	s.Expect("SELECT count(*) FROM totals.dead_letters", "1")
}

const recorderYAML = customSource + `
events:
  a: {id: [id], fields: {k: bigint, id: bigint, n: bigint}}
  b: {fields: {k: bigint, id: bigint, n: bigint}, where: n % 7 <> 0}
  end: {id: [id], fields: {k: bigint, id: bigint, n: bigint}}
joins:
  j: {kind: custom, sql: j.sql, events: [a, b, end], key: [k], partitions: 2}
`

// recorderSQL logs every event that it is given, and refuses the 100th.
func recorderSQL() string {
	sql := "CREATE TABLE j.log (_part integer, place bigint, call timestamptz, event text, k bigint, id bigint, n bigint, seq bigint);\n"
	for _, name := range []string{"a", "b", "end"} {
		sql += fmt.Sprintf(`CREATE FUNCTION on_%[1]s(part integer, events %[1]s_event[]) RETURNS void LANGUAGE plpgsql AS $$
			DECLARE this timestamptz := clock_timestamp();
			BEGIN
				INSERT INTO log SELECT part, ordinality, this, '%[1]s', k, id, n, _seq FROM unnest(events) WITH ORDINALITY;
				IF EXISTS (SELECT FROM unnest(events) WHERE n = 100) THEN RAISE 'not the 100th'; END IF;
			END $$;
		`, name)
	}
	return sql
}

func TestACustomJoinGetsEachKeysEventsInOrderAndARaiseFailsOne(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.writeCustomSQL("j.sql", recorderSQL())
	s.deploy(recorderYAML)
	random := rand.New(rand.NewPCG(5, 6))
	events, filtered := make([]event, 900), 0
	for n := range events {
		name := []string{"a", "b", "end"}[random.IntN(3)]
		events[n] = event{name, fmt.Sprintf(`{"k":%d,"id":%d,"n":%d}`, random.IntN(30), random.IntN(3), n)}
		if name == "b" && n%7 == 0 {
			filtered++
		}
	}
	s.publish(events...)
	s.drain()

	applied := len(events) - filtered - 1
	s.Expect("SELECT applied, filtered, rejected FROM pgjoin.ledger", fmt.Sprintf("%d|%d|1", applied, filtered))
	s.Expect("SELECT reason, detail FROM j.dead_letters", "failed|not the 100th")
	s.Expect("SELECT count(*), count(DISTINCT n), count(DISTINCT call) < count(*) FROM j.log", fmt.Sprintf("%d|%[1]d|t", applied))
	s.Expect(`SELECT n FROM (SELECT n, n <= lag(n) OVER w OR seq <= lag(seq) OVER w AS early
		FROM j.log WINDOW w AS (PARTITION BY k ORDER BY call, place)) l WHERE early`, "")
	s.Expect("SELECT call FROM j.log WHERE event <> 'b' GROUP BY call, k, id HAVING count(*) > 1", "")
	s.Run("status")
}

func TestAMistakeInACustomJoinFailsAtMigrate(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	for _, mistake := range []struct{ old, new, want string }{
		{"on_b", "on_c", "the function on_b is missing"},
		{"b_event[]", "a_event[]", "the signature is wrong in on_b(part integer, events j.a_event[])"},
		{"CREATE TABLE", "CREATE TABBLE", `syntax error at or near "TABBLE"`},
		{"'end', k", "'end', kay", `in on_end: column "kay" does not exist`},
		{"seq bigint);", "seq bigint); SELECT expire('log', 'n', 'state');", "log cannot expire: it has no timestamptz column n"},
	} {
		s.writeCustomSQL("j.sql", strings.Replace(recorderSQL(), mistake.old, mistake.new, 1))
		s.generate(recorderYAML)
		output, err := s.Try("migrate", "up", "--dir", "migrations")
		if err == nil || !strings.Contains(output, "joins.j.sql: "+mistake.want) {
			t.Errorf("migrate should say %q, but ends with %v:\n%s", mistake.want, err, output)
		}
		s.Expect("SELECT to_regnamespace('j')", "")
		testenv.Must(t, os.RemoveAll(filepath.Join(s.Dir, "migrations")))
	}
}
