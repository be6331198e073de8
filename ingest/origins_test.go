package ingest

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestTheEndOfAHoldIsNoSilenceOfTheEventsThatCameDuringIt(t *testing.T) {
	f := newFixture(t, timedWith("cutoff: 1s", "quiet_after: 10s"))
	log := f.record(happening{"a", 1, 0, 0}, happening{"a", 2, 100, 100}, happening{"b", 1, 100, 100}, happening{"b", 2, 101, 101})
	log[1].heldAt, log[2].heldAt = second(0), second(0)
	testenv.Must(f, ApplyLog(t.Context(), f.join(), 0, log, LogOptions{}))
	f.expect(ledger, "(4,4,0,0)")
	f.expectClocks(0, 100, 101)
}

func TestALagIsTroubleOnlyIfItOutrunsTheCopying(t *testing.T) {
	look := func(at int, last, lag uint64, dated int) *jetstream.StreamInfo {
		return &jetstream.StreamInfo{
			Config: jetstream.StreamConfig{Mirror: &jetstream.StreamSource{}}, TimeStamp: second(at),
			State:  jetstream.StreamState{LastSeq: last, LastTime: second(dated)},
			Mirror: &jetstream.StreamSourceInfo{Name: "FAR", Lag: lag, Active: time.Millisecond},
		}
	}
	const lags = "lags behind its origin FAR"
	for name, c := range map[string]struct {
		now  *jetstream.StreamInfo
		want string
	}{
		"idle":        {look(61, 100, 0, 10), ""},
		"busy":        {look(61, 600, 20, 61), ""},
		"a backlog":   {look(61, 600, 9000, 61), lags},
		"stuck":       {look(61, 100, 1, 10), lags},
		"a slow link": {look(61, 600, 0, 30), lags},
	} {
		if got := (&copying{before: look(60, 100, 0, 10)}).lagging(c.now); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
