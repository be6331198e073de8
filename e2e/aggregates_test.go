package e2e

import (
	"fmt"
	"testing"
	"time"
)

const extremesYAML = `
events:
  order: {fields: {order_id: text, customer: text}}
  payment: {id: payment_id, fields: {payment_id: text, order_id: text, amount: bigint}}
joins:
  j:
    kind: one_to_many
    left: order
    right: payment
    key: order_id
    partitions: 1
    store_results: %t
    ttl: {state: 1h}
    aggregates:
      overall: {values: {payments: {count: "*"}, paid: {sum: r.amount}, largest: {max: r.amount}}}
      by_customer: {group_by: {customer: l.customer}, values: {least: {min: r.amount}, largest: {max: r.amount}}}
`

func TestAnAggregateWithoutGroupsHasOneRowOverNothing(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, fmt.Sprintf(extremesYAML, true))
	p.Expect("SELECT * FROM j.overall", "0||")
	p.add(0, order("o", "ann"), payment("p", "o", 5)).play()
	p.Expect("SELECT * FROM j.overall", "1|5|5")
	p.add(0, payment("p", "o", 5).with(`"_op":"delete"`)).play()
	p.Expect("SELECT * FROM j.overall", "0||")
	p.Expect("SELECT count(*) FROM j.by_customer", "0")
}

func TestTheValuesOfFrozenResultsAreFoldedIntoTheirExtremes(t *testing.T) {
	t.Parallel()
	for _, stored := range []bool{true, false} {
		p := newPlayer(t, fmt.Sprintf(extremesYAML, stored))
		for hour := range 6 {
			at, id := time.Duration(hour)*time.Hour, fmt.Sprint("o", hour)
			p.add(at, order(id, []string{"ann", "bob"}[hour%2]))
			for i := range 20 {
				p.add(at, payment(fmt.Sprint(i), id, 100*hour+i+10))
			}
			p.sweepAt(at)
		}
		// This result is kept alive by corrections that leave it as it is, so it can still be retracted.
		for i := range 8 {
			at := 6*time.Hour + time.Duration(i)*30*time.Minute
			p.add(at, order("live", "bob"), order("live", "ann"), payment("big", "live", 1), payment("big", "live", 9000)).sweepAt(at)
		}
		p.Expect("SELECT (SELECT count(*) FROM j._overall_values_1), (SELECT count(*) FROM j._by_customer_values_1)", "2|5")
		p.Expect("SELECT * FROM j.by_customer ORDER BY 1", "ann|10|9000\nbob|110|529")

		p.add(10*time.Hour, payment("big", "live", 300)).play()
		p.Expect("SELECT largest FROM j.overall", "529")
		p.Expect("SELECT * FROM j.by_customer ORDER BY 1", "ann|10|429\nbob|110|529")
	}
}
