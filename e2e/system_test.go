package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// system is a database, two streams and a project directory, driven through the pgjoin command.
type system struct {
	testenv.DB
	testenv.Project
	t  testing.TB
	js jetstream.JetStream
	// Each stream takes the subjects that start with its name.
	stream, otherStream string
}

func newSystem(t testing.TB) *system {
	t.Helper()
	s := &system{
		Project: testenv.NewProject(t, "NATS_URL="+testenv.NATS(t)),
		t:       t, js: testenv.JetStream(t, testenv.NATS(t)), stream: testenv.Name(t), otherStream: testenv.Name(t),
	}
	s.useDatabase(testenv.Database(t))
	for _, name := range []string{s.stream, s.otherStream} {
		testenv.Stream(t, s.js, jetstream.StreamConfig{Name: name})
	}
	return s
}

func (s *system) useDatabase(url string) {
	s.DB = testenv.Connect(s.t, url)
	s.Setenv("DATABASE_URL=" + url)
}

// generate writes the next migration for a definition, in which $STREAM and $OTHER stand for the streams.
func (s *system) generate(yaml string) {
	s.t.Helper()
	yaml = strings.NewReplacer("$STREAM", s.stream, "$OTHER", s.otherStream).Replace(yaml)
	s.Write("joins.yaml", yaml)
	s.Run("generate", "joins.yaml", "--dir", "migrations")
}

func (s *system) deploy(yaml string) {
	s.t.Helper()
	s.generate(yaml)
	s.Run("migrate", "up", "--dir", "migrations")
}

func (s *system) drain() {
	s.t.Helper()
	s.Run("worker", "--drain")
}

// startWorker returns a function that kills the worker, with no chance to tidy up, and waits until it is gone.
func (s *system) startWorker() (kill func()) {
	s.t.Helper()
	worker := s.Start("worker")
	kill = sync.OnceFunc(func() {
		if worker.Kill() != nil || s.t.Failed() {
			s.t.Errorf("the worker ended with %v, and printed:\n%s", worker.Wait(), worker.Output())
		}
	})
	s.t.Cleanup(kill)
	return kill
}

// event is a message's type and its body.
type event struct{ name, body string }

func (s *system) publish(events ...event) {
	s.t.Helper()
	s.publishTo(s.stream, events)
}

func (s *system) publishTo(stream string, events []event) {
	s.t.Helper()
	var acks []jetstream.PubAckFuture
	for _, e := range events {
		ack, err := s.js.PublishAsync(stream+"."+e.name, []byte(e.body), jetstream.WithStallWait(testenv.Patience))
		testenv.Must(s.t, err)
		acks = append(acks, ack)
	}
	timeout := time.After(testenv.Patience)
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			s.t.Fatal(err)
		case <-timeout:
			s.t.Fatal("NATS did not acknowledge a message")
		}
	}
}

func (s *system) awaitRead(atLeast int) {
	s.t.Helper()
	s.Await(fmt.Sprintf("SELECT read >= %d FROM pgjoin.ledger", atLeast), "t")
}
