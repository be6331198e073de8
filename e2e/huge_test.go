package e2e

import (
	"strings"
	"testing"
)

func TestTheRelayPrintsNoMoreHugeRowsThanAPageHolds(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(strings.Replace(publishedYAML, "partitions: 3", "partitions: 1", 1) + "{subject: $OTHER.j}")
	s.publish(order("a", "ann"), order("b", "bo"), order("c", "cy"), order("d", "di"))
	s.drain()
	s.Exec(`UPDATE j._changes SET fields = to_jsonb(array_fill(1e999, '{9000}')) WHERE seq < 4`)
	s.Exec(`UPDATE pgjoin._relay_cursors SET seq = 0`)
	s.Expect(`SELECT count(*), count(fields), max(bytes) FROM pgjoin._relays r, pgjoin._unpublished('j', r.id, 2000, 1000)`, "2|0|9018000")
	s.drain()
	s.Expect(relayIdle, "0|")
}

func TestADeadLetterKeepsOnlyTheStartOfAValueThatPostgresQuotes(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(strings.Replace(publishedYAML, "customer: l.customer", `customer: "repeat(l.customer, 1000000)::bigint"`, 1) + "false")
	s.publish(order("a", "ann"))
	s.drain()
	// Of two in a batch, apply sets each aside by itself.
	s.publish(order("b", "bo"), order("b", "cy"))
	s.drain()
	s.Expect("SELECT reason, length(detail), count(*) FROM j.dead_letters GROUP BY 1, 2", "failed|1000|3")
}
