package ingest

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/procedures"
)

const owners = `SELECT owner, count(*) FROM pgjoin.lanes GROUP BY 1 ORDER BY 1`

func TestWorkersShareLanesEvenlyAsTheyComeAndGo(t *testing.T) {
	f := newFixture(t, withSource(`subjects: ["NAME.>"], lanes: ["NAME.*.a", "NAME.*.b", "NAME.*.c", "NAME.*.d"]`))
	f.expect(`SELECT count(*), count(owner), sum(position), count(stream_time), min(stream) FROM pgjoin.lanes`, "(4,0,0,0,"+f.name+")")
	id := 0
	publish := func() {
		for _, lane := range []string{"a", "b", "c", "d"} {
			id++
			f.publish("order."+lane, order(id))
		}
	}

	_, stopA := f.run(Config{ID: "a"})
	f.await(owners, "(a,4)")
	publish()
	f.run(Config{ID: "b"})
	f.await(owners, "(a,2) (b,2)")
	publish()
	c, _ := f.run(Config{ID: "c"})
	f.await(owners, "(a,2) (b,1) (c,1)")
	publish()
	stopA()
	f.expect(`SELECT count(*) FROM pgjoin.lanes WHERE owner = 'a'`, "(0)")
	f.await(owners, "(b,2) (c,2)")
	publish()

	testenv.Must(f, f.tryDrain(c))
	f.expect(`SELECT seq, reason, detail FROM pgjoin._dead_letters`, "")
	f.expect(ledger, "(16,16,0,0)")
	f.expect(`SELECT sum(messages_lost) FROM pgjoin.lanes`, "(0)")
}

func TestAStandbyTakesOverOnlyWhenTheLeaseHasRunOut(t *testing.T) {
	f := newFixture(t, shop)
	f.Exec(`SET LOCAL pgjoin.worker_schema = 9999; SELECT pgjoin._heartbeat('killed', '1 hour', true, '[]')`)
	f.orders(1, 3)
	standby, _ := f.run(Config{ID: "a"})
	testenv.Eventually(t, func() error { return standby.Ready(t.Context()) })
	f.expect(owners, "(killed,1)")
	f.expect(ledger, "(0,0,0,0)")

	f.Exec(`UPDATE pgjoin._workers SET expires_at = now() WHERE id = 'killed'`)
	f.await(ledger, "(3,3,0,0)")
	f.expect(owners, "(a,1)")
}

func TestAWorkerCutOffFromNATSGivesWay(t *testing.T) {
	f := newFixture(t, shop)
	js := testenv.JetStream(t, testenv.NATS(t))
	a, _ := f.run(Config{ID: "a", JetStream: js})
	f.await(owners, "(a,1)")
	js.Conn().Close()
	f.await(`SELECT owner, last_error LIKE '%NATS%' FROM pgjoin.lanes`, "(a,t)")
	if a.Ready(t.Context()) == nil {
		t.Error("a worker without NATS is ready")
	}

	f.run(Config{ID: "b"})
	f.await(`SELECT owner, last_error FROM pgjoin.lanes`, "(b,)")
}

func TestAWorkerFollowsChangedDroppedAndNewJoins(t *testing.T) {
	f := newFixture(t, shop)
	f.run(Config{ID: "a"})
	f.orders(1, 3)
	f.await(ledger, "(3,3,0,0)")

	f.Exec(`WITH j AS (UPDATE pgjoin._joins SET generation = nextval('pgjoin._generations') RETURNING generation)
		UPDATE pgjoin._partitions SET generation = j.generation FROM j`)
	f.orders(4, 6)
	f.await(ledger, "(6,6,0,0)")

	f.Exec(`SELECT pgjoin._unregister('paid')`)
	f.Exec(`DROP SCHEMA paid CASCADE`)
	f.expect(`SELECT count(*) FROM pgjoin._leases`, "(0)")

	again := f.definition.Joins[0]
	again.Name = "again"
	sql, err := procedures.Create(again)
	testenv.Must(f, err)
	f.Exec(sql)
	f.await(`SELECT join_name, applied FROM pgjoin.ledger`, "(again,6)")
}
