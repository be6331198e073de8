package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestRunPrintsEveryViewAndIgnoresServersInTheEnvironment(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Setenv("DATABASE_URL=not a URL", "NATS_URL=not a URL", "NATS_CREDS=absent.creds")
	p.run(0, "run", "joins.yaml", "events.jsonl").prints(`shop.results
 order_id | paid | parts
----------+------+-------
 a        |   10 |     2
 b        | 2.50 |     1
(2 rows)

shop.totals
 order_id | paid
----------+------
 a        |   10
 b        | 2.50
(2 rows)
`).says("shop: 5 read = 5 applied", "1 pending")
}

func TestRunNamesRejectedLinesAndJoinsTheRest(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write("payments.csv", "payment_id,order_id,amount,parts\n"+strings.Repeat("p4,a,lots,1\n", 30)+"p5,a,1,0\np6,a,5,1\n")
	run := p.run(exitRejected, "run", "joins.yaml", "events.jsonl", "payment=payments.csv", "--output", "out.jsonl",
		"--query", "SELECT * FROM shop.totals ORDER BY paid", "--query", "SELECT rejected FROM pgjoin.ledger")
	run.prints("").says("payments.csv:2: invalid: payment.amount", "payments.csv:32: failed", "division by zero",
		"and 10 more", "30  invalid: payment.amount", "31 rejected")
	got, _ := os.ReadFile(filepath.Join(p.Dir, "out.jsonl"))
	if want := `{"order_id":"b","paid":2.50}` + "\n" + `{"order_id":"a","paid":15}` + "\n" + `{"rejected":31}` + "\n"; string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestRunRefusesOutsideServersThatHoldData(t *testing.T) {
	t.Parallel()
	p, database, nats := newProject(t), testenv.Database(t), testenv.PrivateNATS(t, 0)
	run := func(code int, database, nats string) *process {
		return p.run(code, "run", "joins.yaml", "events.jsonl", "--format", "csv", "--database-url", database, "--nats-url", nats)
	}
	run(0, database, nats).prints("order_id,paid,parts\na,10,2\nb,2.50,1\n")
	run(exitFailure, database, nats).prints("").says("stream PGJOIN", "is in use")
	run(exitFailure, database, "").prints("").says("already holds joins (shop)")
	testenv.Contains(t, p.run(0, "status", "--database-url", database).Stdout.String(), "5 read")
}

func TestDemoLosesAWorkerAndNoEvent(t *testing.T) {
	t.Parallel()
	testenv.Contains(t, newProject(t).run(0, "demo").Stdout.String(), "kill -9", "takes over", "\ntotals match\n")
}
