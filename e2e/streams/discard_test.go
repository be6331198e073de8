package streams

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestAPurgeIsReportedOnlyIfItTookUnreadMessages(t *testing.T) {
	s := newShop(t, jetstream.StreamConfig{})
	w := s.startWorker()
	stop := s.load()
	for range 2 {
		s.awaitProgress()
		testenv.Must(t, s.stream.Purge(t.Context(), jetstream.WithPurgeSequence(uint64(s.passed())+1)))
	}
	stop()
	s.verify()
	w.reports(loss{})

	w.stop()
	s.publish(50)
	testenv.Must(t, s.stream.Purge(t.Context()))
	s.sell(200)
	w = s.startWorker()
	s.verify()
	w.reports(loss{messages: 100, cause: "discarded 100 unread messages"})
}

func TestAPurgeBySubjectIsReportedOnlyIfItTookUnreadMessages(t *testing.T) {
	for name, c := range map[string]struct {
		others []string
		cause  string
	}{
		"whole stream": {nil, "discarded 40 unread messages"},
		"filtered":     {[]string{"other"}, "discarded up to 40 messages"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, jetstream.StreamConfig{Subjects: c.others})
			payments := jetstream.WithPurgeSubject("shop.payment")
			w := s.startWorker()
			s.sell(100)
			s.verify()
			w.stop()
			testenv.Must(t, s.stream.Purge(t.Context(), payments))
			s.sell(100)
			w = s.startWorker()
			s.verify()
			w.reports(loss{})

			w.stop()
			s.publish(40)
			s.read += 40
			testenv.Must(t, s.stream.Purge(t.Context(), payments))
			s.sell(100)
			w = s.startWorker()
			s.verify()
			w.reports(loss{messages: 40, cause: c.cause})
		})
	}
}

func TestALimitIsReportedOnlyIfItDroppedUnreadMessages(t *testing.T) {
	const kept = 150
	s := newShop(t, jetstream.StreamConfig{MaxMsgs: 2 * kept})
	w := s.startWorker()
	for range 2 {
		s.sell(kept)
		s.verify()
	}
	w.reports(loss{})

	w.stop()
	s.publish(70)
	s.sell(kept)
	w = s.startWorker()
	s.verify()
	w.reports(loss{messages: 140, cause: "discarded 140 unread messages"})
}

func TestAStreamThatDeletesWhatIsReadIsRefusedUntouched(t *testing.T) {
	for name, retention := range map[string]jetstream.RetentionPolicy{
		"interest": jetstream.InterestPolicy, "workqueue": jetstream.WorkQueuePolicy,
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, jetstream.StreamConfig{Retention: retention})
			// Without a consumer an interest stream would keep nothing.
			_, err := s.stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "billing"})
			testenv.Must(t, err)
			s.publish(20)
			w := s.startWorker()
			s.await("SELECT count(*) FROM pgjoin.lanes WHERE last_error IS NOT NULL", 3)

			drain := s.project.Start("worker", "--drain")
			_ = drain.Wait()
			if code := drain.Cmd.ProcessState.ExitCode(); code != 1 {
				t.Errorf("--drain exited with %d, want 1", code)
			}
			for _, text := range []string{drain.Output(), s.project.Run("status"), w.Stderr.String()} {
				if !strings.Contains(text, name+" retention") || !strings.Contains(text, "nats stream add SHOP_LOG --source SHOP") {
					t.Errorf("the cause or the remedy is missing from:\n%s", text)
				}
			}
			if state := s.info().State; state.Msgs != 40 || state.Consumers != 1 {
				t.Errorf("the stream was touched: %+v", state)
			}
			s.await("SELECT DISTINCT read FROM pgjoin.ledger", 0)
		})
	}
}
