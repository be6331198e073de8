package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/admin/deadletters"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// idUnder gives a payment whose id is under another key.
func idUnder(key, id string, amount int) event {
	e := paymentAt(id, "o", amount, isoLayout)
	return event{e.name, strings.Replace(e.body, "payment_id", key, 1)}
}

func withIDFrom(key string) string {
	return strings.Replace(replayYAML, "{payment_id: text,", "{payment_id: {type: text, from: "+key+"},", 1)
}

func TestReplayReadsLaterMessagesUnderTheFieldsOwnNames(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(replayYAML)
	s.publish(order("o", "c"), idUnder("ref", "alone", 1),
		idUnder("ref", "corrected", 1), idUnder("payment_id", "corrected", 2),
		idUnder("ref", "deleted", 1), idUnder("payment_id", "deleted", 1).with(`"_op":"delete"`))
	s.drain()
	s.deploy(withIDFrom("ref"))
	s.expectReplay(deadletters.Report{Joined: 1, Stale: 2})
	s.Expect(paymentsSQL, "alone=1 corrected=2")
}

func TestReplayFallsBackOnStoredRowsWhenALaterMessageIsUnreadable(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	s.deploy(withIDFrom("old"))
	s.publish(order("o", "c"), idUnder("ref", "alone", 1),
		idUnder("ref", "corrected", 1), idUnder("old", "corrected", 2), idUnder("ref", "last", 3))
	s.drain()
	s.deploy(withIDFrom("ref"))
	s.expectReplay(deadletters.Report{Joined: 2, Stale: 1, Unverified: 2})
	s.Expect(paymentsSQL, "alone=1 corrected=2 last=3")
}

func TestReplayReadsARewrittenDateAfterTheFieldGetsTheFilesFormat(t *testing.T) {
	t.Parallel()
	s := newSystem(t)
	yaml := strings.Replace(replayYAML, "where: amount > 0", `null_values: ["NA"]`, 1)
	s.deploy(yaml)
	dir := t.TempDir()
	definition, table := filepath.Join(dir, "joins.yaml"), filepath.Join(dir, "paid.csv")
	testenv.Must(t, os.WriteFile(definition, []byte(strings.ReplaceAll(yaml, "$STREAM", s.stream)), 0o600))
	testenv.Must(t, os.WriteFile(table, []byte("payment_id,order_id,amount,paid_at\np,o,-,31/03/2024\n"), 0o600))
	s.publish(order("o", "c"))
	if output, err := s.Try("publish", "--definition", definition, "payment="+table); err == nil {
		t.Fatalf("the amount was not rejected: %s", output)
	}
	s.drain()
	s.deploy(strings.NewReplacer("paid_at: timestamptz", `paid_at: {type: timestamptz, format: "%d/%m/%Y"}`,
		`["NA"]`, `["-"]`).Replace(yaml))
	s.expectReplay(deadletters.Report{Joined: 1})
	s.Expect("SELECT paid_at = '2024-03-31Z' FROM j.results", "t")
}
