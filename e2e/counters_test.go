package e2e

import (
	"fmt"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestTheLedgersCountersDoNotFallWhenAMessageChangesItsHeading(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(unpaidYAML("emit: 100ms", "select: {share: 1 / length(l.customer)}"))
	base, _ := s.startScrapedWorker(testenv.NATS(t))
	outcome := func(name string, count int) string {
		return fmt.Sprintf(`pgjoin_ledger_outcomes_total{join="j",outcome=%q} %d`, name, count)
	}
	s.publish(order("fails when it is due", ""))
	s.Await("SELECT applied, rejected FROM pgjoin.ledger", "0|1")
	awaitMetrics(t, base, outcome("applied", 1), outcome("rejected", 1))

	s.publish(payment("p", "fails when it is due", 5))
	s.awaitRead(2)
	s.Run("dead-letters", "replay", "j")
	s.Expect("SELECT applied, duplicate, rejected FROM pgjoin.ledger", "1|1|0")
	awaitMetrics(t, base, outcome("applied", 2), outcome("duplicate", 1), outcome("rejected", 1))
}
