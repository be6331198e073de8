package streams

import (
	"os"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

var reset = loss{resets: 1, cause: "was re-created or rewound"}

func TestAStreamReCreatedUnderAWorkerIsReadFromItsStart(t *testing.T) {
	s := newShop(t, jetstream.StreamConfig{})
	w := s.startWorker()
	s.sell(200)
	s.verify()
	s.recreate(jetstream.StreamConfig{})
	s.sell(300)
	s.verify()
	w.reports(reset)
}

func TestAStreamReCreatedByAServerWhoseClockIsBehindLosesNoNewMessage(t *testing.T) {
	s := newShop(t, jetstream.StreamConfig{})
	w := s.startWorker()
	s.sell(200)
	s.verify()
	w.stop()
	// This is what a first server whose clock was an hour ahead would have left.
	s.db.Exec("UPDATE pgjoin._positions SET stored_at = stored_at + interval '1 hour'")
	s.publish(20)
	s.recreate(jetstream.StreamConfig{})
	s.sell(300)
	w = s.startWorker()
	s.verify()
	w.reports(reset)
}

func TestARestoredStoreIsReadFromWhereItWasRefilled(t *testing.T) {
	s := newShop(t, jetstream.StreamConfig{})
	n, backup := s.nodes[0], t.TempDir()
	w := s.startWorker()
	stop := s.load()
	s.awaitProgress()
	stop()
	n.stop()
	testenv.Must(t, os.CopyFS(backup, os.DirFS(n.options.StoreDir)))
	n.start()
	s.sell(100)
	s.verify()
	w.reports(loss{})

	n.stop()
	n.options.StoreDir = backup
	n.start()
	t.Cleanup(n.stop)
	s.sell(300)
	s.verify()
	w.reports(reset)
}
