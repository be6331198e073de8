package e2e

import (
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

// player feeds the joins of a definition a log whose stream times the test chooses.
type player struct {
	testenv.DB
	t     testing.TB
	joins []*procedures.Join
	log   []ingest.Stored
	// commits counts the batches that have been committed.
	commits int
}

func newPlayer(t testing.TB, yaml string) *player {
	t.Helper()
	url := testenv.Database(t)
	testjoin.Install(t, url, yaml)
	p := &player{DB: testenv.Connect(t, url), t: t}
	var err error
	p.joins, err = procedures.Load(t.Context(), p.Pool)
	testenv.Must(t, err)
	return p
}

// add appends events that are stored so long after the start of the log.
func (p *player) add(at time.Duration, events ...event) *player {
	for _, e := range events {
		message := catalog.Message{Subject: "events." + e.name, Body: []byte(e.body)}
		p.log = append(p.log, ingest.Stored{Message: message, Seq: uint64(len(p.log) + 1), StoredAt: logStart.Add(at)})
	}
	return p
}

// play gives every join what it lacks of the log.
func (p *player) play() { p.playWith(ingest.LogOptions{}, p.joins...) }

func (p *player) playWith(options ingest.LogOptions, joins ...*procedures.Join) {
	p.t.Helper()
	options.AfterBatch = func(int) error {
		p.commits++
		return nil
	}
	for _, join := range joins {
		testenv.Must(p.t, ingest.ApplyLog(p.t.Context(), join, 0, p.log, options))
	}
}

// sweepAt plays the log, lets stream time pass, and frees all that has expired.
func (p *player) sweepAt(at time.Duration) {
	p.t.Helper()
	p.playWith(ingest.LogOptions{Until: logStart.Add(at)}, p.joins...)
	for _, join := range p.joins {
		_, err := ttl.Drain(p.t.Context(), join, ttl.DefaultLimit)
		testenv.Must(p.t, err)
	}
}
