package queries

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// touched counts the rows and index entries that something reads or writes in a join's tables.
func (r *rig) touched(join string, do func()) int {
	count := func() int {
		r.Exec("SELECT pg_stat_force_next_flush()")
		return r.Number(`SELECT (SELECT sum(seq_tup_read + n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables WHERE schemaname = '` + join + `')
			+ (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = '` + join + `')`)
	}
	before := count()
	do()
	return count() - before
}

func TestAHotKeysHistoryAddsNothingToTheCostOfAnEventOrARead(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
  total:   {partitions: 2, query: "select customer, sum(total), max(total) from orders group by 1"}
  buyers:  {partitions: 2, query: "select customer, count(distinct total) from orders group by 1"}
  top:
    partitions: 2
    query: select customer, total from (select *, rank() over (partition by customer order by total desc) as n from orders) r where n <= 3
  overall: {partitions: 2, query: "select order_id, total from orders order by total desc limit 3"}
`)
	all, random, orders := r.joins, rand.New(rand.NewPCG(1, 1)), 0
	order := func(id int) {
		r.add(fmt.Sprintf(`orders "order_id": "o%d", "customer": "c%d", "total": %d`, id, id%3, random.IntN(1e9)))
	}
	costs := map[string][2]int{}
	for _, history := range []int{500, 5000} {
		for ; orders < history; orders++ {
			order(orders)
		}
		r.joins = all
		r.send()
		r.Exec("VACUUM ANALYZE")
		for i := range 50 {
			order(orders + i)
			order(i * 7)
		}
		for i, join := range all {
			r.joins = all[i : i+1]
			cost := [2]int{r.touched(join.Name, func() { r.send() }), r.touched(join.Name, func() { r.Exec("TABLE " + join.Name + ".results") })}
			t.Logf("%s after %d events: %d rows for 100 more, and %d for a read", join.Name, history, cost[0], cost[1])
			if cost[0] == 0 && !testenv.Citus() {
				t.Errorf("no row of %s was counted", join.Name)
			}
			if before, known := costs[join.Name]; known && (cost[0] > before[0]*11/10 || cost[1] > before[1]+3) {
				t.Errorf("%s touched %v rows, and with ten times the history %v", join.Name, before, cost)
			}
			costs[join.Name] = cost
		}
	}
}
