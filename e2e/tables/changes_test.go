package tables

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	customers = `CREATE TABLE customers (id int PRIMARY KEY, tier text, spent numeric);
		INSERT INTO customers SELECT n, 't' || n % 3, n FROM generate_series(1, 12) n`
	byTier = "select tier, count(*), sum(spent) from customers group by 1"
	tiers  = `
events:
  customers: {table: public.customers, id: id, fields: {id: bigint, tier: text, spent: numeric}}
joins:
  j: {partitions: 2, query: "` + byTier + `"}
`
)

func TestATableIsFollowedWithoutNATSHoweverItIsWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, customers+"; INSERT INTO customers SELECT n, 'many' FROM generate_series(100, 12000) n")
	r.deploy(tiers)
	testenv.Contains(t, r.pgjoin("status"), "table public.customers, no owner, read 0 of about")
	r.drained("", "j", byTier)

	commit := r.begin("UPDATE customers SET tier = 'slow' WHERE id = 1")
	_, err := r.Pool.CopyFrom(t.Context(), pgx.Identifier{"customers"}, []string{"id", "tier"}, pgx.CopyFromRows([][]any{{20, "copied"}, {21, "copied"}}))
	testenv.Must(t, err)
	r.drained("DELETE FROM customers WHERE id > 200", "j", byTier)
	commit()
	r.drained("SET LOCAL session_replication_role = replica; UPDATE customers SET id = -id, spent = 2.50 WHERE id = 2", "j", byTier)
	r.Expect("SELECT count(*) FROM j.results WHERE tier = 'slow'", "1")

	worker := r.Start("worker", "--listen", "127.0.0.1:0")
	r.Exec("TRUNCATE customers; INSERT INTO customers VALUES (1, 'new', 1)")
	r.Await("TABLE j.results", "new|1|1")
	r.Await("SELECT count(*) FROM pgjoin._mirror_1", "1")
	r.Exec("ALTER TABLE customers ALTER spent TYPE int USING spent + 1")
	r.Await("TABLE j.results", "new|1|2")
	r.pgjoin("status --check")
	testenv.Must(t, worker.Kill())
}

func TestResyncRepairsWhatVerifyFinds(t *testing.T) {
	t.Parallel()
	r := newRig(t, customers)
	r.deploy(tiers)
	r.drained("", "j", byTier)
	r.Exec("UPDATE customers SET tier = 'waiting' WHERE id = 5")
	testenv.Contains(t, r.pgjoin("verify j"), "table public.customers: right")

	r.Exec("UPDATE customers SET tier = 'unseen' WHERE id = 1; DELETE FROM customers WHERE id = 2; DELETE FROM pgjoin._written_ids")
	r.fails("verify j", `missing:    {"id":1,"tier":"unseen","spent":1}`, `unexpected: {"id":2,"tier":"t2","spent":2}`, "pgjoin resync j")
	r.fails("resync orders", "the tables are public.customers")
	testenv.Contains(t, r.pgjoin("resync customers"), "with 3 changes")
	r.drained("DROP TRIGGER pgjoin_capture_1 ON customers; SELECT pgjoin._resync(name) FROM pgjoin._mirrors", "j", byTier)

	r.Exec("ALTER TABLE customers DISABLE TRIGGER ALL; DELETE FROM customers WHERE id = 3")
	r.fails("worker --drain", "ENABLE ALWAYS TRIGGER pgjoin_capture_1")
	r.drained("ALTER TABLE customers ENABLE ALWAYS TRIGGER pgjoin_capture_1", "j", byTier)
}

func TestPartitionsComeAndGo(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE customers (id int PRIMARY KEY, tier text, spent numeric) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF customers FOR VALUES FROM (0) TO (10); CREATE TABLE high (LIKE customers);
		INSERT INTO low VALUES (1, 'low', 1); INSERT INTO high VALUES (11, 'high', 1)`)
	r.deploy(tiers)
	r.drained("INSERT INTO low VALUES (2, 'low', 1)", "j", byTier)
	r.drained("ALTER TABLE customers ATTACH PARTITION high FOR VALUES FROM (10) TO (20)", "j", byTier)
	r.drained("UPDATE customers SET id = 12, tier = 'moved' WHERE id = 2", "j", byTier)
	r.drained("ALTER TABLE customers DETACH PARTITION low", "j", byTier)
	r.Expect("SELECT count(*) FROM j.results", "2")
}

func TestTheApplicationCanAlwaysWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, customers)
	commit := r.begin("UPDATE customers SET spent = 0 WHERE id = 1")
	r.Write("joins.yaml", tiers)
	r.pgjoin("generate")
	migration := r.Start("migrate", "up")
	r.Await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()", "1")
	// It would wait for ever behind a migration that stood in the queue for its lock.
	r.Exec("UPDATE customers SET spent = 0 WHERE id = 2")
	commit()
	testenv.Must(t, migration.Wait())

	role := strings.ToLower(testenv.Name(t))
	r.Exec("CREATE ROLE " + role + "; GRANT ALL ON customers TO " + role)
	t.Cleanup(func() { _, _ = r.Pool.Exec(context.Background(), "DROP OWNED BY "+role+"; DROP ROLE "+role) })
	app := testenv.Session(t, r.URL)
	app.Exec("SET ROLE " + role + "; UPDATE customers SET spent = 5 WHERE id = 3")
	r.drained("ALTER TABLE customers ALTER id TYPE bigint", "j", byTier)
	app.Exec("UPDATE customers SET spent = 6 WHERE id = 3")
	r.drained("", "j", byTier)

	r.Exec("ALTER TABLE customers RENAME id TO customer_id; ALTER TABLE customers RENAME tier TO rank")
	app.Exec("UPDATE customers SET rank = 'renamed' WHERE customer_id = 4; DELETE FROM customers WHERE customer_id = 5")
	r.fails("worker --drain", "public.customers has no column id")
	renamed := strings.NewReplacer("id: bigint", "id: {type: bigint, from: customer_id}", "tier: text", "tier: {type: text, from: rank}").Replace(tiers)
	r.deploy(renamed)
	r.drained("", "j", strings.Replace(byTier, "tier", "rank", 1))

	r.Exec("ALTER TABLE customers DROP spent")
	app.Exec("INSERT INTO customers VALUES (50, 'dropped')")
	r.deploy(strings.NewReplacer(", spent: numeric", "", ", sum(spent)", "").Replace(renamed))
	r.pgjoin("rebuild j")
	r.drained("", "j", "select rank, count(*) from customers group by 1")
	const triggers = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'customers'::regclass"
	r.Expect(triggers, "1")
}

func TestATableThatCannotBeFollowedFailsTheMigration(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.Write("joins.yaml", tiers)
	r.pgjoin("generate")
	for _, c := range [][2]string{
		{"", "there is no table public.customers"},
		{"CREATE TABLE customers (id int, spent text)", "public.customers has no column tier"},
		{"ALTER TABLE customers ADD tier text", "public.customers.spent has the type text, but the field spent is declared as numeric"},
		{"ALTER TABLE customers ALTER spent TYPE int USING 0", "its id column id may be null"},
		{"ALTER TABLE customers ALTER id SET NOT NULL, ADD UNIQUE (id, tier)", "has no primary key or unique index within the event's id"},
		{"ALTER TABLE customers ADD UNIQUE (id), SET UNLOGGED", "ALTER TABLE public.customers SET LOGGED"},
		{"ALTER TABLE customers SET LOGGED; CREATE TABLE child () INHERITS (customers)", "public.child inherits from it"},
	} {
		r.Exec(c[0])
		r.fails("migrate up", c[1], "This migration changed nothing")
	}
	r.Exec("DROP TABLE child")
	r.pgjoin("migrate up")
	r.pgjoin("migrate down --drop-data")
	r.Want("NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'customers'::regclass) AND to_regclass('pgjoin._mirror_1') IS NULL")
}

func TestAWorkerNeverDeadlocksWithAJobThatReloadsPartitions(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE customers (id int PRIMARY KEY, tier text, spent numeric) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF customers FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF customers DEFAULT;
		INSERT INTO customers VALUES (1, 'low', 1), (11, 'high', 1)`)
	r.deploy(tiers)
	r.Start("worker")
	r.Await("SELECT count(*) FROM j.results", "2")
	var reload sync.WaitGroup
	reload.Go(func() { r.Exec("BEGIN; TRUNCATE high; SELECT pg_sleep(2); TRUNCATE low; COMMIT") })
	r.Await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()", "1")
	r.Exec("UPDATE low SET spent = 2")
	reload.Wait()
	r.Await("TABLE j.results", "")
}
