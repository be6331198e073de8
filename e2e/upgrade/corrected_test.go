//go:build released

package upgrade

import (
	"fmt"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const daysYAML = `
events:
  order: {id: order_id, fields: {order_id: text, day: date}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins:
  j:
    kind: one_to_many
    left: order
    right: payment
    key: order_id
    partitions: 1
    store_results: false
    aggregates:
      by_day: {group_by: {order_id: l.order_id, day: l.day}, values: {paid: {sum: r.amount}}}
      by_text: {group_by: {day: l.day::text}, values: {largest: {max: r.amount}}}
  chain: {kind: equi, left: {join: j, aggregate: by_day}, right: order, key: order_id, partitions: 1, select: {paid: l.paid}}
`

func TestAnUpgradedJoinKeepsTheFormatsAndTheValuesThatItHad(t *testing.T) {
	t.Parallel()
	released, this := testenv.ReleasedBinary(t), testenv.Binary(t)
	d := newDeployment(t)
	d.project.Write("joins.yaml", daysYAML)
	setStyle := func(style string) {
		d.Exec(fmt.Sprintf("ALTER DATABASE %s SET datestyle = '%s'", d.Query("SELECT quote_ident(current_database())"), style))
	}
	pay := func(binary string, amount int) {
		t.Helper()
		d.project.Write("events.jsonl", fmt.Sprintf(`{"type":"order","order_id":"o","day":"2024-03-04"}
{"type":"payment","payment_id":"p","order_id":"o","amount":%d}`, amount))
		d.pgjoin(binary, "publish --definition joins.yaml events.jsonl", "worker --drain")
		d.Expect("SELECT * FROM j.by_text, chain.results", fmt.Sprintf("04/03/2024|%d|%[1]d", amount))
	}

	d.pgjoin(released, "generate", "migrate up")
	setStyle("SQL, DMY")
	pay(released, 9)
	d.pgjoin(this, "generate", "migrate up")
	setStyle("German")
	pay(this, 8)
	d.Expect("SELECT _value, isfinite(_at) FROM j._by_text_values_1", "8|t")

	setStyle("SQL, DMY")
	d.pgjoin(this, "migrate down", "migrate down --schema 13")
	pay(released, 7)
}

func TestANewChainReadsAFeedInTheFormatsThatItsUpstreamKept(t *testing.T) {
	t.Parallel()
	const yaml = `
events:
  order: {fields: {order_id: text}}
  payment: {fields: {order_id: text}}
joins:
  j: {kind: equi, how: left, left: order, right: payment, key: order_id, partitions: 1, changes: true,
      select: {order_id: l.order_id, wait: "make_interval(days => -1, hours => -2)"}}
`
	this := testenv.Binary(t)
	d := newDeployment(t)
	d.project.Write("joins.yaml", yaml)
	// This style prints one sign for all the parts of an interval.
	d.Exec("ALTER DATABASE " + d.Query("SELECT quote_ident(current_database())") + " SET intervalstyle = sql_standard")
	d.pgjoin(testenv.ReleasedBinary(t), "generate", "migrate up")
	d.project.Write("joins.yaml", yaml+"  chain: {kind: equi, left: {join: j}, right: order, key: order_id, partitions: 1, select: {wait: l.wait}}\n")
	d.project.Write("events.jsonl", `{"type":"order","order_id":"o"}`)
	d.pgjoin(this, "generate", "migrate up", "publish --definition joins.yaml events.jsonl", "worker --drain")
	d.Expect("SELECT wait = '-26 hours' FROM chain.results", "t")
}
