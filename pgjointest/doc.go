// Package pgjointest runs a definition's joins inside a Go test, with the real worker and the real SQL, and with a clock that the
// test moves.
//
//	func TestAPaidOrderThatIsNotShippedInTwoDaysIsFlagged(t *testing.T) {
//		env := pgjointest.Start(t, "joins.yaml")
//		env.Send("order", map[string]any{"order_id": "o1"})
//		env.Send("payment", map[string]any{"payment_id": "p1", "order_id": "o1"})
//		env.Advance(49 * time.Hour)
//		env.RequireRows("select order_id from unshipped.results", [][]string{{"o1"}})
//	}
//
// Each [Start] gets a database and streams of its own, so tests may be parallel. No method returns an error: each fails the test
// with the cause, and so does a message that a join rejects.
//
// Postgres and NATS start at the first call of Start, and end with the test binary. They run in containers if Docker has the images
// or can pull them. Otherwise NATS is embedded, and Postgres is the one on the machine or is downloaded once.
// These variables change that:
//
//	PGJOIN_TEST_SERVERS        docker or local, to force that choice
//	PGJOIN_TEST_DATABASE_URL   a postgres:// server to use, on which tests create and drop databases
//	PGJOIN_TEST_NATS_URL       a JetStream server to use, on which tests create and delete streams
//	PGJOIN_POSTGRES_IMAGE      an image in place of postgres:17
//	PGJOIN_NATS_IMAGE          an image in place of nats:2-alpine
package pgjointest
