package queries

import (
	"io"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/export"
	"github.com/pgjoin/pgjoin/internal/admin/verify"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/internal/term/output"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestExplainFollowsAKeyAndVerifyFindsAWrongRow(t *testing.T) {
	t.Parallel()
	r := newRig(t, `  j: {partitions: 3, query: "select customer, sum(amount) as paid from payments join orders using (order_id) group by 1"}`)
	r.send(`orders "order_id": "o1", "customer": "c1"`, `payments "payment_id": "p1", "order_id": "o1", "amount": 5`,
		`orders "order_id": "o2", "customer": "c2"`, `payments "payment_id": "p2", "order_id": "o2", "amount": 7`,
		`payments "payment_id": "p1", "order_id": "o1", "amount": "x"`)
	r.Expect("SELECT left(detail, 6), status, fields FROM pgjoin.explain('j', 'p1')", strings.Join([]string{
		`step 1|stored|{"amount": 5, "order_id": "o1"}`,
		`step 2|stored|{"customer": "c1", "order_id": "o1"}`,
		`step 2|stored|{"amount": 5, "order_id": "o1"}`,
		`step 3|result|{"paid": 5, "customer": "c1"}`,
		`amount|invalid|`,
	}, "\n"))

	var out strings.Builder
	testenv.Must(t, verify.Run(t.Context(), r.URL, "j", &out))
	testenv.Contains(t, out.String(), "checked 2 of 2 tables, and found no difference")
	r.Exec(r.Query(`SELECT format('UPDATE %s SET %I = 6 WHERE %2$I = 5', attrelid::regclass, attname) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relnamespace = 'j'::regnamespace AND relname ~ '_kept$' AND attname ~ '^sum'`))
	testenv.WantError(t, verify.Run(t.Context(), r.URL, "j", &out), "j differs in 2 rows")
	testenv.Contains(t, out.String(), `missing:    {"paid": 5, "customer": "c1"}`, `unexpected: {"paid": 6, "customer": "c1"}`)
}

func TestAnExportKeepsTheQuerysOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, `  j: {partitions: 3, query: "select customer from orders group by 1 order by sum(total) desc limit 5"}`)
	r.send(`orders "order_id": "o1", "customer": "a", "total": 5`, `orders "order_id": "o2", "customer": "b", "total": 9`,
		`orders "order_id": "o3", "customer": "c", "total": 5`)
	var out strings.Builder
	testenv.Must(t, export.Run(t.Context(), export.Job{DatabaseURL: r.URL, Name: "j", Format: output.CSV, Stdout: &out, Stderr: term.New(io.Discard)}))
	if got := strings.Join(strings.Fields(out.String()), " "); got != "customer b a c" {
		t.Errorf("got %q", got)
	}
}
