//go:build unix

package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/status"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	psqlAddress = `psql '(\S+)'`
	natsAddress = `NATS +(nats://\S+)`
)

func (c *process) signal(signal syscall.Signal) *process {
	c.t.Helper()
	if err := c.Cmd.Process.Signal(signal); err != nil {
		c.t.Fatal(err)
	}
	return c
}

// scalar has a connection for each query, since these servers come and go.
func scalar(t *testing.T, database, sql string) string {
	t.Helper()
	db := testenv.Session(t, database)
	defer db.Pool.Close()
	return db.Query("SELECT (" + sql + ")::text")
}

func awaitScalar(t *testing.T, database, sql, want string) {
	t.Helper()
	testenv.Await(t, sql+" is "+want, func() bool { return scalar(t, database, sql) == want })
}

func TestAWorkerWaitsForNATSThenJoinsReportsAndStopsCleanly(t *testing.T) {
	t.Parallel()
	// Until NATS starts, its port hangs up on every caller.
	placeholder, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer placeholder.Close()
	go func() {
		for conn, err := placeholder.Accept(); err == nil; conn, err = placeholder.Accept() {
			conn.Close()
		}
	}()
	p, database := newProject(t), testenv.Database(t)
	p.Setenv("DATABASE_URL="+database, "NATS_URL=nats://"+placeholder.Addr().String())
	p.run(exitFailure, "worker").says("pgjoin migrate up")
	p.run(0, "generate")
	p.run(0, "migrate", "up")
	p.run(exitFailure, "status", "--check").says("lane 0 of shop has no owner")
	p.run(exitFailure, "worker", "--drain", "--wait", "1ms").says("gave up on NATS")

	worker := p.start("worker", "--listen", "127.0.0.1:0", "--log-format", "json", "--id", "tested")
	base := "http://" + worker.await(`"address":"(\S+?)"`)
	worker.await("waiting for NATS")
	p.run(0, "healthcheck", base+"/healthz")
	p.run(exitFailure, "healthcheck", base+"/readyz").says("503")

	placeholder.Close()
	testenv.PrivateNATS(t, placeholder.Addr().(*net.TCPAddr).Port)
	p.Write("more.jsonl", "not JSON\n")
	p.run(exitRejected, "publish", "events.jsonl", "more.jsonl").says("more.jsonl:1: invalid", "published 6 events, 1 rejected")
	awaitScalar(t, database, "SELECT read FROM pgjoin.ledger", "6")
	p.run(0, "healthcheck", base+"/readyz")

	response, err := http.Get(base + "/metrics")
	testenv.Must(t, err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	testenv.Contains(t, string(metrics), `pgjoin_ledger_read_total{join="shop"} 6`, `{join="shop",outcome="rejected"} 1`)

	testenv.Contains(t, p.run(0, "status", "--check").Stdout.String(), "owner tested", "1 invalid", "pending 1h")
	var report status.Report
	testenv.Must(t, json.Unmarshal([]byte(p.run(0, "status", "--json").Stdout.String()), &report))
	if join := report.Joins[0]; join.Ledger.Applied != 5 || join.Pending != 1 || *join.TTLs.Pending != 3600 {
		t.Errorf("status --json gave %+v", join)
	}

	worker.signal(syscall.SIGTERM).exits(0).prints("")
	p.run(exitFailure, "status", "--check").says("no owner")
	p.run(0, "publish", "events.jsonl", "--definition", "joins.yaml", "--again")
	p.run(0, "worker", "--drain")
	testenv.Contains(t, p.run(0, "status").Stdout.String(), "11 read = 5 applied + 5 duplicate")
}

func TestDevKeepsItsDataUntilReset(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	dev := p.start("dev")
	p.run(0, "publish", "events.jsonl", "--nats-url", dev.await(natsAddress))
	awaitScalar(t, dev.await(psqlAddress), "SELECT count(*) FROM shop.results", "2")
	p.run(exitFailure, "dev", "--reset").says("another `pgjoin dev`")
	dev.signal(syscall.SIGINT).exits(0)

	p.Write("joins.yaml", strings.Replace(shopYAML, "pending: 1h", "pending: 2h", 1))
	dev = p.start("dev")
	if got := scalar(t, dev.await(psqlAddress), "SELECT (pending, (SELECT count(*) FROM shop.results)) FROM pgjoin.ttls"); got != "(02:00:00,2)" {
		t.Errorf("after a restart with a longer TTL, the TTL and the count are %s", got)
	}
	dev.signal(syscall.SIGKILL).exits(-1)

	p.Write("joins.yaml", strings.Replace(shopYAML, "totals:", "sums:", 1))
	p.run(exitFailure, "dev").says("join shop differs", "--reset")
	dev = p.start("dev", "--reset", "--traffic")
	database := dev.await(psqlAddress)
	awaitScalar(t, database, "SELECT count(*) > 0 FROM shop.sums", "true")
	if got := scalar(t, database, "SELECT count(*) FROM shop.sums WHERE order_id = 'a'"); got != "0" {
		t.Error("the old data survived --reset")
	}
	dev.signal(syscall.SIGTERM).exits(0)
}

func TestRunKeepsItsServersUntilInterrupted(t *testing.T) {
	t.Parallel()
	run := newProject(t).start("run", "joins.yaml", "events.jsonl", "--keep")
	database := run.await(psqlAddress)
	awaitScalar(t, database, "SELECT sum(paid) FROM shop.totals", "12.50")
	run.signal(syscall.SIGINT).exits(0)
}

func TestAKilledDemoLeavesNoWorker(t *testing.T) {
	t.Parallel()
	// These servers outlive the demo, so a surviving worker would stay connected.
	database := testenv.Database(t)
	demo := newProject(t).start("demo", "--database-url", database, "--nats-url", testenv.PrivateNATS(t, 0))
	demo.await("holds the stream")
	demo.signal(syscall.SIGKILL).exits(-1)
	awaitScalar(t, database, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "+
		"AND backend_type = 'client backend' AND application_name NOT LIKE 'citus%' AND pid <> pg_backend_pid()", "0")
}
