package workload

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/e2e/reference"
)

// stream is a stream and the join of the same name that reads it.
type stream struct {
	name string
	kind reference.Kind
	how  reference.How
	// weight is its share of the traffic.
	weight int
}

var streams = []stream{
	{"paid", reference.OneToMany, reference.LeftOuter, 6},
	{"prompt", reference.Interval, reference.Inner, 6},
	{"paired", reference.Once, reference.Inner, 7},
	{"billed", reference.OneToMany, reference.Inner, 1},
}

// customStream feeds the hand-written join, which keeps the totals of a one_to_many.
var customStream = stream{"totals", reference.OneToMany, reference.LeftOuter, 2}

func (s stream) subject(e event) string {
	if s == customStream {
		return s.name + "." + e.name()
	}
	return s.name + "." + s.name + "_" + e.name()
}

// publisher makes a stream hold a log, each event once and in order, whatever happens to NATS.
type publisher struct {
	stream
	*traffic
	js jetstream.JetStream
	// stored is how many events the stream is known to hold.
	stored atomic.Int64
}

// send makes each message name the sequence that it must follow, so NATS drops any that comes twice or after a gap.
func (p *publisher) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for i := int(p.stored.Load()); i < len(p.log); i++ {
		e := p.log[i]
		msg := &nats.Msg{
			Subject: p.subject(e), Data: e.body(),
			Header: nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.Itoa(i)}},
		}
		var err error
		if i < len(p.log)-1 {
			err = p.js.Conn().PublishMsg(msg)
		} else {
			_, err = p.js.PublishMsg(ctx, msg)
		}
		if err != nil {
			return err
		}
	}
	p.stored.Store(int64(len(p.log)))
	return nil
}

// publish returns once the stream holds count more events.
func (p *publisher) publish(ctx context.Context, count int) error {
	p.extend(len(p.log) + count)
	for int(p.stored.Load()) < len(p.log) && p.send(ctx) != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
		length, err := streamLength(ctx, p.js, p.name)
		if err != nil {
			continue
		}
		if before := p.stored.Swap(length); length < before {
			return fmt.Errorf("NATS had stored %d messages in %s, and now has %d", before, p.name, length)
		}
	}
	return nil
}

func streamLength(ctx context.Context, js jetstream.JetStream, name string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	s, err := js.Stream(ctx, name)
	if err != nil {
		return 0, err
	}
	return int64(s.CachedInfo().State.LastSeq), nil
}

// Published counts the events that the streams hold.
func (r *Rig) Published() (total int64) {
	for _, p := range r.publishers {
		total += p.stored.Load()
	}
	return total
}

// StartLoad publishes until stop is called. It never pauses, but slows to a trickle while more than backlog events
// are unread.
func (r *Rig) StartLoad(backlog int64) (stop func()) {
	const trickle, flood = 1, 100
	var stopping atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx := r.t.Context(); !stopping.Load(); time.Sleep(25 * time.Millisecond) {
			pace := trickle
			if backlog > 0 && r.hasRead(r.Published()-backlog) {
				pace = flood
			}
			for _, p := range r.publishers {
				if err := p.publish(ctx, pace*p.weight); err != nil {
					if ctx.Err() == nil {
						r.t.Error(err)
					}
					return
				}
			}
		}
	}()
	stop = func() {
		stopping.Store(true)
		<-done
	}
	r.t.Cleanup(stop)
	return stop
}

func (r *Rig) hasRead(events int64) bool {
	return r.Holds("SELECT sum(read) >= $1 FROM pgjoin.ledger WHERE join_name <> 'shares'", events)
}
