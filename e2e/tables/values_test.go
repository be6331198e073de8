package tables

import (
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestInitDeclaresEveryTypeAndTheValuesArriveWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE SCHEMA "My Shop"; CREATE TYPE size AS ENUM ('s'); CREATE DOMAIN code AS varchar(9);
		CREATE TABLE "My Shop"."user" (t code, k uuid, "a b" smallint, n numeric, d float8, b bool, at timestamptz, local timestamp, day date,
			j json, list int[], size size, span interval, _hidden text, PRIMARY KEY (k, t));
		INSERT INTO "My Shop"."user" VALUES
			('NULL', gen_random_uuid(), -1, 1.50, 0.1::float8 + 0.2, true, '2024-03-31 09:15:00.123456+02', '2024-03-31 09:15', 'infinity',
			 'null', '{1,NULL}', 's', '1 day', E'''\n"\\'),
			('', gen_random_uuid(), NULL, NULL, NULL, NULL, '-infinity', NULL, '2024-02-29', '"NA"', NULL, NULL, NULL, 'é')`)
	r.Run("init", "--table", `"My Shop".user`)
	text, _, _ := strings.Cut(r.Run("init", "--table", `"My Shop".user`), "joins.yaml exists and was left as it is")
	r.deploy(text + `joins: {j: {query: 'table "user"'}}`)
	const query = `select t, k, "a b", n, d, b, at, local at time zone 'UTC', day, j::jsonb, to_jsonb(list), size, span::text, _hidden from "My Shop"."user"`
	r.drained("", "j", query)
	r.drained(`UPDATE "My Shop"."user" SET n = 1.5, j = NULL`, "j", query)

	// A row that cannot be read is left out, and not left as it was.
	r.drained(`UPDATE "My Shop"."user" SET d = 'NaN' WHERE b`, "j", query+" where b is null")
	r.Expect("SELECT reason, field FROM j.dead_letters", "invalid|d")
	r.drained(`UPDATE "My Shop"."user" SET d = 1`, "j", query)
}

func TestATablesRowsNeverExpire(t *testing.T) {
	t.Parallel()
	r := newRig(t, customers)
	const ttl = "partitions: 1, ttl: {state: 1s}"
	r.deploy(r.withStream() + `
events:
  customers: {table: customers, id: id, fields: {id: bigint, tier: text, spent: numeric}}
  orders: {fields: {id: bigint, n: bigint}}
joins:
  q: {` + ttl + `, query: "select n, tier from orders left join customers using (id)"}
  k: {` + ttl + `, kind: equi, left: orders, right: customers, key: id, select: {n: l.n, tier: r.tier, share: 1 / r.spent}}
`)
	worker := r.Start("worker")
	r.publish("orders", `{"id": 1, "n": 1}`)
	r.Await("SELECT n FROM k.results", "1")
	r.Await("SELECT status, detail FROM pgjoin.explain('k', '1') WHERE event = 'orders'", "expired|rows of this key have expired")
	r.Await("SELECT count(*) FROM q._forgotten", "1")
	r.Exec("UPDATE customers SET tier = 'gold' WHERE id = 1; UPDATE customers SET spent = 0 WHERE id = 2")
	r.Await("SELECT count(*) FROM pgjoin.explain('k', '1') WHERE fields ->> 'tier' = 'gold'", "1")
	r.publish("orders", `{"id": 1, "n": 2}`)
	for _, join := range []string{"q", "k"} {
		r.Await("SELECT n, tier FROM "+join+".results ORDER BY 1", "1|t1\n2|gold")
		r.Expect("TABLE "+join+".dead_letters", "")
		testenv.Contains(t, r.pgjoin("explain "+join+" 1"), "gold")
	}
	testenv.Must(t, worker.Kill())
}

func TestRunFillsATableFromAFileAndLeavesARealOneAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.withStream()
	r.Write("joins.yaml", tiers)
	r.Write("customers.csv", "id,tier,spent\n1,a,1.5\n2,b,2\n1,b,3\n3,c,1\nx,c,1\n")
	r.Write("gone.jsonl", `{"type": "customers", "id": 3, "_op": "delete"}`)
	r.fails("run joins.yaml customers=customers.csv gone.jsonl --format csv --database-url "+r.URL, "b,2,5\n", "customers.csv:6: invalid")
	r.fails("publish --definition joins.yaml gone.jsonl", "gone.jsonl:1: customers is the table public.customers")

	existing := newRig(t, customers)
	r.fails("run joins.yaml gone.jsonl --database-url "+existing.URL, "the database has public.customers already")
	existing.Expect("SELECT count(*) FROM customers", "12")
}

func TestAnIdMayHaveAnExtensionsType(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions; CREATE TABLE users (email extensions.citext PRIMARY KEY);
		INSERT INTO users SELECT (ARRAY['a', 'B', 'c', 'D'])[1 + n % 4] || n FROM generate_series(1, 11000) n`)
	r.deploy("events: {users: {table: users, id: email, fields: {email: text}}}\njoins: {j: {query: table users}}")
	r.drained("", "j", "table users")
	r.drained("UPDATE users SET email = 'A4' WHERE email::text = 'a4'", "j", "table users")
}

func TestAnIdSurvivesTheWritersSettingsAndAChangeOfItsType(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TYPE size AS ENUM ('s', 'm'); CREATE TABLE t (span daterange, size size, id text, doc json, PRIMARY KEY (span, size, id));
		INSERT INTO t VALUES ('empty', 's', 'legacy'), ('empty', 's', upper(gen_random_uuid()::text))`)
	r.deploy("events: {t: {table: t, id: [span, size, id], fields: {span: text, size: text, id: text, doc: jsonb}}}\njoins: {j: {query: table t}}")
	r.drained("", "j", "table t")
	r.drained("SET LOCAL datestyle = 'SQL, DMY'; INSERT INTO t VALUES ('[2024-02-01,2024-03-25)', 'm', gen_random_uuid())", "j", "table t")
	r.drained("DELETE FROM t WHERE id = 'legacy'; ALTER TABLE t ALTER id TYPE uuid USING id::uuid", "j", "table t")
	r.Exec("ALTER TYPE size RENAME VALUE 's' TO 'small'")
	r.pgjoin("resync")
	r.drained("", "j", "table t")

	r.drained(`UPDATE t SET doc = '"\u0000"' WHERE size = 'm'`, "j", "select * from t where doc is null")
	r.Expect("SELECT field FROM j.dead_letters", "doc")
	r.Exec("ALTER TABLE t RENAME id TO renamed; DELETE FROM t")
}
