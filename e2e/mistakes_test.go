package e2e

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

//go:embed testdata/objects.sql
var objectsQuery string

func TestAMistakeInAnExpressionFailsAtMigrateAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	migrations := filepath.Join(s.Dir, "migrations")
	testenv.Must(t, os.Mkdir(migrations, 0o700))
	s.Run("migrate", "up", "--dir", "migrations")
	before := s.Query(objectsQuery)

	for _, mistake := range []struct{ key, old, new string }{
		{"events.payment.where", "amount > 0", "amount > customer"},
		{"joins.j.left.where", "left: order", "left: {event: order, where: customer + 1 > 0}"},
		{"joins.j.match", "how: left", "how: left\n    match: r.amount"},
		{"joins.j.match", "how: left", "how: left\n    match: now() > '2020-01-01'"},
		{"joins.j.match", "how: left", "how: left\n    match: exists (select from pg_am)"},
		{"joins.j.filter", "how: left", "how: left\n    store_results: false\n    filter: random() < 2"},
		{"joins.j.filter", "how: left", "how: left\n    filter: r.amount > > 1"},
		{"joins.j.select.paid", "paid: r.amount}", "paid: no_such_function(r.amount)}"},
		{"joins.j.select.paid", "paid: r.amount}", "paid: sum(r.amount)}"},
		{"joins.j.aggregates.customer_totals.group_by.customer", "l.customer}", "l.customer / 2}"},
		{"joins.j.aggregates.customer_totals.group_by.customer", "l.customer}", "'unnest(ARRAY[l.customer])'}"},
		{"joins.j.aggregates.order_totals.values.paid", "{sum: r.amount}", "{sum: l.customer}"},
		{"joins.j.aggregates.customer_totals.values.largest.where", "{max: r.amount}", "{max: r.amount, where: l.customer}"},
	} {
		s.generate(shopWith(t, mistake.old, mistake.new))
		output, err := s.Try("migrate", "up", "--dir", "migrations")
		if err == nil {
			t.Fatalf("migrate accepted %q", mistake.new)
		}
		// A message that quoted the whole migration would name every key.
		if !strings.Contains(output, mistake.key) || strings.Contains(output, "select.payment_id") || strings.Contains(output, "in WHERE") {
			t.Errorf("migrate should blame only %s for %q, but says:\n%s", mistake.key, mistake.new, output)
		}
		s.Expect(objectsQuery, before)
		testenv.Must(t, os.RemoveAll(migrations))
	}

	s.deploy(shopYAML)
	s.Expect("SELECT join_name FROM pgjoin.ledger", "j")
}

func TestASelectErrorFailsOnlyTheEventThatCausedIt(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(shopWith(t, "paid: r.amount}", "paid: 100 / (r.amount - 13)}"))
	s.publish(
		order("a", "ann"), payment("p1", "a", 14), payment("p2", "a", 13), payment("p3", "a", 15),
		// Here the payment only waits, and it is the order that causes the row.
		payment("p4", "b", 13), order("b", "bob"),
	)
	s.drain()

	s.Expect("SELECT payment_id, paid FROM j.results ORDER BY 1", "p1|100\np3|50")
	s.Expect("SELECT order_id, paid FROM j.order_totals", "a|29")
	s.Expect("SELECT fields ->> 'payment_id' FROM j.pending", "p4")
	s.Expect(deadLettersQuery, "failed|payment|a\nfailed|order|b")
	s.Expect("SELECT bool_and(detail LIKE '%division by zero%') FROM j.dead_letters", "t")
	s.Expect("SELECT read, applied, rejected FROM pgjoin.ledger", "6|4|2")
}
