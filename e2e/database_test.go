package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// rowVersions lists where each row of the join's tables lies, and the transaction that wrote it.
func (s *system) rowVersions() string {
	s.t.Helper()
	var selects []string
	tables := s.Query("SELECT format('j.%I', tablename) FROM pg_tables WHERE schemaname = 'j'")
	for table := range strings.SplitSeq(tables, "\n") {
		selects = append(selects, fmt.Sprintf("SELECT tableoid::regclass::text, ctid, xmin FROM %s", table))
	}
	versions := s.Query(strings.Join(selects, " UNION ALL ") + " ORDER BY 1, 2")
	if versions == "" {
		s.t.Fatal("the join's tables are empty")
	}
	return versions
}

func TestRepeatsAndFilteredEventsWriteNoRowVersion(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	events := []event{order("a", "ann"), payment("p1", "a", 5), order("unpaid", "bob"), payment("p2", "early", 7)}
	s.publish(events...)
	s.drain()
	before := s.rowVersions()

	s.publish(events...)
	s.publish(payment("p3", "a", 0), payment("p4", "unknown", -1))
	s.drain()
	s.Expect("SELECT applied, duplicate, filtered FROM pgjoin.ledger", "4|4|2")
	if after := s.rowVersions(); after != before {
		t.Errorf("the row versions were\n%s\nand now are\n%s", before, after)
	}
}

func TestALookupByJoinKeyUsesAnIndex(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopYAML)
	s.publish(newTraffic(2000).events...)
	s.drain()
	s.Exec("ANALYZE")

	byKey := regexp.MustCompile(`Index Cond: .*'o7'`)
	for _, view := range []string{"j.results", "j.order_totals"} {
		s.Expect("SELECT DISTINCT order_id FROM "+view+" WHERE order_id = 'o7'", "o7")
		plan := s.Query("EXPLAIN SELECT * FROM " + view + " WHERE order_id = 'o7'")
		if !byKey.MatchString(plan) || strings.Contains(plan, "Seq Scan") {
			t.Errorf("the plan for %s is\n%s", view, plan)
		}
	}
}

func TestARoleThatIsNoSuperuserCanMigrateAndWork(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	role, password := testenv.Name(t), testenv.Name(t)
	s.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", role, password))
	t.Cleanup(func() { s.Exec(fmt.Sprintf("DROP OWNED BY %s CASCADE; DROP ROLE %[1]s", role)) })
	s.Exec(fmt.Sprintf("GRANT CREATE ON DATABASE %s TO %s", s.Query("SELECT current_database()"), role))
	address, err := url.Parse(s.URL)
	testenv.Must(t, err)
	address.User = url.UserPassword(role, password)
	s.Setenv("DATABASE_URL=" + address.String())

	s.deploy(shopYAML)
	s.Expect("SELECT DISTINCT nspowner::regrole FROM pg_namespace WHERE nspname IN ('pgjoin', 'j')", role)
	tr := newTraffic(100)
	s.publish(tr.events...)
	s.drain()
	s.expectTotals(tr)

	s.Run("migrate", "down", "--dir", "migrations", "--drop-data")
	s.Expect("SELECT count(*) FROM pg_namespace WHERE nspname = 'j'", "0")
}

func TestExpressionsLookThingsUpInAnotherTable(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.Exec("CREATE TABLE public.people (id text PRIMARY KEY, name text); INSERT INTO public.people VALUES ('ann', 'Ann')")
	s.generate(`
sources: {default: {stream: $STREAM, subjects: [$STREAM.>]}}
events:
  order: {fields: {order_id: text, customer: text}, where: customer IN (SELECT id FROM public.people)}
  payment: {fields: {order_id: text}}
joins:
  j: {kind: equi, how: left, left: order, right: payment, key: order_id,
      select: {name: (SELECT name FROM public.people WHERE id = l.customer)}}
`)
	if testenv.Citus() {
		s.expectOutput(false, "create_reference_table('public.people')", "migrate", "up")
		s.Exec("SELECT create_reference_table('public.people')")
	}
	s.Run("migrate", "up")
	s.publish(order("a", "ann"), order("b", "bob"))
	s.drain()
	s.Expect("SELECT name FROM j.results", "Ann")
}
