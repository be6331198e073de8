package tables

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var (
	seed   = flag.Uint64("tables.seed", 1, "the seed of the writes")
	rounds = flag.Int("tables.rounds", 6, "how many workers to kill")
)

const shopTables = `
	CREATE TABLE customers (id int PRIMARY KEY, region int, tier text, notes text);
	CREATE TABLE regions (id bigint PRIMARY KEY, parent bigint, rate numeric) PARTITION BY HASH (id);
	CREATE TABLE regions_0 PARTITION OF regions FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE regions_1 PARTITION OF regions FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint, total numeric);
	INSERT INTO customers SELECT n, n % 8, 'old' FROM generate_series(1, 20) n`

const shopEvents = `
events:
  customers: {table: customers, id: id, time: id, fields: {id: bigint, region: bigint, tier: text}}
  regions:   {table: regions, id: id, time: id, fields: {id: bigint, parent: bigint, rate: numeric}}
  orders:    {id: id, fields: {id: bigint, customer: bigint, total: numeric}}
joins:
`

var shopJoins = map[string][2]string{
	"spent": {"", "select tier, rate, count(*), sum(total) from orders o left join customers c on c.id = customer left join regions r on r.id = region group by 1, 2"},
	"pairs": {"kind: equi, how: full, left: {event: customers, key: region}, right: {event: regions, key: id}, select: {c: l.id, tier: l.tier, rate: r.rate}",
		"select c.id, tier, rate from customers c full join regions r on r.id = region"},
	"members": {"kind: one_to_many, how: left, left: {event: regions, key: id}, right: {event: customers, key: region, where: r.tier <> 'a'}, select: {r: l.id, c: r.id}",
		"select r.id, c.id from regions r left join customers c on r.id = region and tier <> 'a'"},
	"parents": {"kind: equi, left: {event: regions, key: parent}, right: {event: regions, key: id}, select: {child: l.id, rate: r.rate}",
		"select l.id, r.rate from regions l join regions r on r.id = l.parent and r.id <> l.id"},
	"nearest": {"kind: asof, left: {event: customers, key: region}, right: {event: regions, key: parent}, select: {c: l.id, r: r.id}",
		"select c.id, max(r.id) from customers c join regions r on parent = region and r.id <= c.id group by 1"},
}

func randomWrite(random *rand.Rand) string {
	customer, region := random.IntN(30), random.IntN(8)
	other := []string{"NULL", fmt.Sprint(random.IntN(8))}[min(random.IntN(6), 1)]
	writes := []string{
		fmt.Sprintf("INSERT INTO customers VALUES (%d, %s, '%c') ON CONFLICT (id) DO UPDATE SET tier = excluded.tier", customer, other, 'a'+random.IntN(3)),
		fmt.Sprintf("INSERT INTO regions VALUES (%d, %s, %d) ON CONFLICT (id) DO UPDATE SET rate = excluded.rate", region, other, random.IntN(3)),
		fmt.Sprintf("UPDATE customers SET region = %s WHERE id %% 7 = %d", other, customer%7),
		fmt.Sprintf("UPDATE customers SET id = %d WHERE id = %d", random.IntN(30), customer),
		fmt.Sprintf("UPDATE customers SET notes = 'seen' WHERE id = %d", customer),
		fmt.Sprintf("UPDATE regions SET id = %d, parent = %s WHERE id = %d", random.IntN(8), other, region),
		fmt.Sprintf("DELETE FROM customers WHERE id = %d", customer),
		fmt.Sprintf("DELETE FROM regions_%d WHERE id = %d", customer%2, region),
	}
	if random.IntN(150) == 0 {
		return fmt.Sprintf("TRUNCATE regions_%d", customer%2)
	}
	return writes[min(random.IntN(len(writes)), random.IntN(len(writes)+2))]
}

// write runs transactions that overlap, stay open, and now and then roll back. One that conflicts with another just ends.
func (r *rig) write(random *rand.Rand, stop <-chan struct{}) {
	session := testenv.Session(r.TB, r.URL)
	for {
		sql := "BEGIN; SET LOCAL lock_timeout = '50ms'"
		for range 1 + random.IntN(3) {
			sql += fmt.Sprintf("; %s; SELECT pg_sleep(%g)", randomWrite(random), []float64{0.3, 0.01, 0}[min(random.IntN(40), 1+random.IntN(2))])
		}
		_, _ = session.Pool.Exec(r.Context(), sql+[]string{"; ROLLBACK", "; COMMIT"}[min(random.IntN(5), 1)])
		select {
		case <-stop:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestJoinsEqualThePlainSelectWhateverIsWrittenAndWhoeverIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopTables)
	r.deploy(r.withStream() + shopEvents + declare(shopJoins))

	random := rand.New(rand.NewPCG(*seed, 0))
	for round := range *rounds {
		var writers sync.WaitGroup
		stop := make(chan struct{})
		for writer := range 3 {
			writers.Go(func() { r.write(rand.New(rand.NewPCG(*seed, uint64(1+3*round+writer))), stop) })
		}
		worker := r.Start("worker", "--lease", "1s", "--batch-size", fmt.Sprint(1+random.IntN(20)))
		for range 40 + random.IntN(60) {
			order := fmt.Sprintf(`{"id": %d, "customer": %d, "total": %d}`, random.IntN(60), random.IntN(30), random.IntN(100))
			r.publish("orders", order)
			r.Exec("INSERT INTO orders SELECT * FROM json_populate_record(NULL::orders, '" + order + "') " +
				"ON CONFLICT (id) DO UPDATE SET customer = excluded.customer, total = excluded.total")
			time.Sleep(15 * time.Millisecond)
		}
		// On a slow machine, the worker could otherwise be killed before it has begun.
		r.Await(fmt.Sprintf("SELECT min(read) > %d FROM pgjoin.ledger", 4*(round+1)), "t")
		testenv.Must(t, worker.Kill())
		close(stop)
		if writers.Wait(); round%3 < 2 {
			continue
		}
		r.pgjoin("worker --drain --lease 1s")
		for name, join := range shopJoins {
			r.Expect(difference(name+".results", join[1]), "")
			testenv.Contains(t, r.pgjoin("verify "+name), "found no difference")
		}
	}
	r.Want("(SELECT min(read) FROM pgjoin.ledger) > 20")
}
