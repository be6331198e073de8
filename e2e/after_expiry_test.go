package e2e

import (
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const day = 24 * time.Hour

func (p *player) run(args ...string) string {
	p.t.Helper()
	project := testenv.NewProject(p.t, "DATABASE_URL="+p.URL)
	return project.Run(args...)
}

const refundsYAML = `
events:
  order: {id: order_id, fields: {order_id: text, customer: text}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins:
  j: {kind: one_to_many, how: left, left: order, right: payment, key: order_id, filter: r.amount IS DISTINCT FROM 13,
      select: {order_id: l.order_id, paid: r.amount}}
  q: {ttl: {state: 30d}, query: 'select order_id, sum(amount) from "order" join payment using (order_id) group by 1'}`

func TestAnEventForAKeyWhoseRowsHaveExpiredIsCountedWhetherOrNotTheyWereSwept(t *testing.T) {
	t.Parallel()
	for _, swept := range []bool{true, false} {
		p := newPlayer(t, refundsYAML).add(0, order("a", "ann"), payment("p", "a", 5))
		if p.play(); swept {
			p.sweepAt(44 * day)
		}
		p.add(45*day, payment("refund", "a", -5), payment("early", "b", 1), order("b", "bo")).play()
		p.Expect("SELECT events, last_key FROM pgjoin.after_expiry WHERE join_name = 'j'", `1|{"order_id": "a"}`)
		testenv.Contains(t, p.run("status"), "after expiry  1 event came after rows of the same key had expired")
		testenv.Contains(t, p.run("explain", "j", "a"), "1 event(s) came afterwards", "result: frozen", `{"paid": 5, "order_id": "a"}`)
		if swept {
			p.Expect("SELECT events FROM pgjoin.after_expiry WHERE join_name = 'q'", "1")
			testenv.Contains(t, p.run("explain", "q", "a"), "rows of this key have expired")
		}
	}
}

func TestExplainKnowsNearSpellingsAndFilteredPairs(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, refundsYAML).add(0, order("O4 ", "ann"), order("o-5", "bo"), order("o6", "cy"), payment("p", "o6", 13))
	p.play()
	for _, join := range []string{"j", "q"} {
		for asked, stored := range map[string]string{"o4": `["O4 "]`, "o5": `["o-5"]`, " O6": `["o6"]`} {
			testenv.Contains(t, p.run("explain", join, asked), "did you mean "+stored+"?")
		}
	}
	p.Expect("SELECT pgjoin.similar_keys('j', 'o7')", "")
	testenv.Contains(t, p.run("explain", "j", "o6"), "the filter has refused its pairs")
}

func TestGenerateSaysWhichJoinsRelyOnTheDefaultTTL(t *testing.T) {
	t.Parallel()
	project := testenv.NewProject(t)
	project.Write("joins.yaml", refundsYAML)
	testenv.Contains(t, project.Run("generate"), "note: j sets no ttl.state, so it keeps a row for the default of 30 days")
}
