package ingest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/app/stack"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	placeAndLoss = `SELECT epoch, position, messages_lost, last_loss IS NOT NULL FROM pgjoin.lanes`
	// releasedAudit leaves only what the last release stored.
	releasedAudit = `UPDATE pgjoin._leases SET audit = audit - 'first_time'`
)

// restartable is a fixture on a NATS server of its own.
type restartable struct {
	*fixture
	server *stack.NATS
	opts   stack.NATSOptions
}

func newRestartable(t *testing.T, config jetstream.StreamConfig) *restartable {
	t.Parallel()
	r := &restartable{opts: stack.NATSOptions{Dir: t.TempDir()}}
	var err error
	r.server, err = stack.StartNATS(r.opts)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, r.server.Stop()) })
	r.fixture = newFixtureOn(t, shop, r.server.URL())
	r.createStream(config)
	return r
}

func (r *restartable) restart(meanwhile func()) {
	testenv.Must(r, r.server.Stop())
	meanwhile()
	server, err := stack.StartNATS(r.opts)
	testenv.Must(r, err)
	r.server = server
	r.js.Conn().Close()
	r.js = testenv.JetStream(r.T, server.URL())
	r.stream, err = r.js.Stream(r.Context(), r.name)
	testenv.Must(r, err)
}

func (r *restartable) moveCreated(to time.Time) {
	r.restart(func() { testenv.MoveCreated(r, r.opts.Dir, r.name, to) })
	if created := r.stream.CachedInfo().Created; !created.Equal(to) {
		r.Fatalf("the stream was created at %s, want %s", created, to)
	}
}

func (r *restartable) keepLast(count int64) {
	config := r.stream.CachedInfo().Config
	config.MaxMsgs = count
	_, err := r.js.UpdateStream(r.Context(), config)
	testenv.Must(r, err)
}

func TestAMovedCreationTimeIsNoNewStream(t *testing.T) {
	t.Parallel()
	// In each case the lane has read 10 messages, the tenth goes, and the stream ends with the twentieth.
	for name, change := range map[string]func(r *restartable, midway time.Time){
		"the position is deleted": func(r *restartable, midway time.Time) {
			testenv.Must(r, r.stream.DeleteMsg(r.Context(), 10))
			r.moveCreated(midway)
			r.orders(11, 20)
		},
		"it and all that is older than the new time are deleted": func(r *restartable, midway time.Time) {
			testenv.Must(r, r.stream.Purge(r.Context(), jetstream.WithPurgeSequence(6)))
			testenv.Must(r, r.stream.DeleteMsg(r.Context(), 10))
			r.moveCreated(midway)
			r.orders(11, 20)
		},
		"limits leave only newer messages": func(r *restartable, _ time.Time) {
			r.moveCreated(time.Now())
			r.orders(11, 20)
			r.keepLast(10)
		},
		"limits leave older messages too": func(r *restartable, _ time.Time) {
			r.orders(11, 20)
			r.keepLast(10)
			r.moveCreated(time.Now())
		},
		"the stream is empty": func(r *restartable, _ time.Time) {
			testenv.Must(r, r.stream.Purge(r.Context()))
			r.moveCreated(time.Now())
			r.drain()
			r.orders(11, 20)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRestartable(t, jetstream.StreamConfig{})
			r.orders(1, 5)
			midway := time.Now()
			r.orders(6, 10)
			r.drain()
			r.Exec(releasedAudit)
			change(r, midway)
			r.drain()
			r.expect(ledger, "(20,20,0,0)")
			r.expect(placeAndLoss, "(0,20,0,f)")
		})
	}
}

func TestAMovedCreationTimeAddsNothingToALoss(t *testing.T) {
	r := newRestartable(t, jetstream.StreamConfig{MaxMsgs: 10})
	firstRestart := time.Now()
	r.orders(1, 10)
	r.drain()
	r.moveCreated(firstRestart)
	r.orders(11, 23)
	r.drain()
	r.expect(placeAndLoss, "(0,23,3,t)")
}

func TestARewindWithAMovedCreationTimeRepeatsNothing(t *testing.T) {
	r := newRestartable(t, jetstream.StreamConfig{})
	backup := filepath.Join(t.TempDir(), "backup")
	r.orders(1, 5)
	midway := time.Now()
	r.orders(6, 10)
	// Only this stream is copied, since a stopped server may still be removing a deleted one.
	r.restart(func() {
		testenv.Must(t, os.CopyFS(testenv.StreamDir(backup, r.name), os.DirFS(testenv.StreamDir(r.opts.Dir, r.name))))
	})
	r.orders(11, 15)
	r.drain()
	r.opts.Dir = backup
	r.moveCreated(midway)
	r.orders(16, 25)
	r.drain()
	r.expect(ledger, "(25,25,0,0)")
	r.expect(place, "(1,20,0)")
}

func TestAReCreatedStreamIsFoundAfterLimitsTookThePosition(t *testing.T) {
	f := newFixture(t, shop)
	f.orders(1, 5)
	f.drain()
	f.createStream(jetstream.StreamConfig{MaxMsgs: 10})
	f.orders(6, 25)
	f.drain()
	f.expect(place, "(1,20,10)")
}

func TestABackdatedStreamIsKnownByItsFirstMessage(t *testing.T) {
	f := newFixture(t, shop)
	f.orders(1, 5)
	f.drain()
	f.createStream(jetstream.StreamConfig{})
	f.orders(6, 15)
	// This is what a first server whose clock was a little ahead would have left.
	f.Exec("UPDATE pgjoin._positions SET stored_at = now()")
	f.drain()
	f.expect(ledger, "(15,15,0,0)")
}
