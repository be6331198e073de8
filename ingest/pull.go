package ingest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

const (
	requestTimeout = 3 * time.Second
	pullMessages   = 1000
	// pullPayloads gives a request's byte limit, in messages of the largest size.
	pullPayloads = 3
	pullExpiry   = 30 * time.Second
	// consumerExpiry removes the consumers of workers that were killed.
	consumerExpiry = time.Minute
)

var errDisconnected = errors.New("the connection to NATS is down")

// puller reads a pull consumer that takes no acknowledgements, and fails on any break in its deliveries.
// It makes the pull requests itself. The client's iterator sets a timer for each message, cannot be waited on beside
// a ticker, and hides reconnects.
type puller struct {
	conn       *nats.Conn
	reconnects uint64
	stream     jetstream.Stream
	// consumerMu lets several lanes look at the consumer, which keeps the answer.
	consumerMu     sync.Mutex
	consumer       jetstream.Consumer
	name           string
	pendingAtStart uint64
	sub            *nats.Subscription
	// inbox has room for all that is asked for, and for the heartbeats that come while nobody reads.
	inbox   chan *nats.Msg
	subject string
	// batch is the messages in one request.
	batch int
	// extraBytes raises a request's byte limit for a message that was stored under a higher max_payload.
	extraBytes int64
	// owed counts the messages asked for and not yet taken.
	owed int
	// taken is the consumer's sequence of the last message.
	taken atomic.Uint64
}

func newPuller(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, filters []string, after uint64) (*puller, error) {
	nc, name := js.Conn(), stream.CachedInfo().Config.Name
	p := &puller{conn: nc, reconnects: nc.Stats().Reconnects, stream: stream, inbox: make(chan *nats.Msg, 3*pullMessages)}
	config := jetstream.ConsumerConfig{
		Description:       "pgjoin",
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       after + 1,
		InactiveThreshold: consumerExpiry,
	}
	if len(filters) == 1 {
		config.FilterSubject = filters[0]
	} else {
		config.FilterSubjects = filters
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	if p.consumer, err = conn.CreateConsumer(ctx, stream, config); err != nil {
		return nil, err
	}
	p.name, p.pendingAtStart = p.consumer.CachedInfo().Name, p.consumer.CachedInfo().NumPending
	if p.sub, err = nc.ChanSubscribe(nc.NewInbox(), p.inbox); err != nil {
		return nil, fmt.Errorf("subscribe to stream %s: %w", name, err)
	}
	// Each consumer is checked, since each may be on another server.
	if err := conn.CheckConsumer(ctx, nc, stream, p.consumer); err != nil {
		p.close(ctx)
		return nil, err
	}
	p.subject = conn.APIPrefix(js.Options()) + "CONSUMER.MSG.NEXT." + name + "." + p.name
	p.batch = conn.BatchSize(p.consumer, pullMessages)
	return p, nil
}

// close does its best; the consumer expires in any case.
func (p *puller) close(ctx context.Context) {
	_ = p.sub.Unsubscribe()
	if p.conn.IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		_ = p.stream.DeleteConsumer(ctx, p.name)
	}
}

// ask keeps a second request waiting, so that the server does not idle between two.
func (p *puller) ask() error {
	for ; p.owed <= p.batch; p.owed += p.batch {
		request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`,
			p.batch, pullPayloads*p.conn.MaxPayload()+p.extraBytes, pullExpiry, time.Second)
		if err := p.conn.PublishRequest(p.subject, p.sub.Subject, request); err != nil {
			return fmt.Errorf("ask NATS for messages: %w", err)
		}
	}
	return nil
}

// take interprets what came to the inbox. ok is false for a notice from the server.
func (p *puller) take(msg *nats.Msg) (stored Stored, ok bool, err error) {
	// Only stored messages have a reply subject, so no publisher's header can pass for a notice.
	if msg.Reply == "" {
		return stored, false, p.notice(msg.Header)
	}
	meta, err := msg.Metadata()
	if err != nil {
		return stored, false, fmt.Errorf("read a message's sequence: %w", err)
	}
	if next := p.taken.Add(1); meta.Sequence.Consumer != next {
		return stored, false, fmt.Errorf("NATS sent delivery %d after %d", meta.Sequence.Consumer, next-1)
	}
	p.owed, p.extraBytes = p.owed-1, 0
	message := catalog.Message{Subject: msg.Subject, Header: msg.Header, Body: msg.Data}
	return Stored{Message: message, Seq: meta.Sequence.Stream, StoredAt: meta.Timestamp, Backlog: meta.NumPending > backlogRows}, true, nil
}

func (p *puller) notice(header nats.Header) error {
	const heartbeat, tooLarge = "100", "Message Size Exceeds MaxBytes"
	status := header.Get("Status")
	if status == heartbeat {
		return nil
	}
	// A request that ran out of time or bytes says how many messages it did not bring.
	if unsent, err := strconv.Atoi(header.Get("Nats-Pending-Messages")); err == nil {
		p.owed -= unsent
		if unsent == p.batch && header.Get("Description") == tooLarge {
			p.extraBytes = max(2*p.extraBytes, 1<<20)
		}
		return nil
	}
	return fmt.Errorf("NATS ended the consumer: %s", strings.TrimSpace(status+" "+header.Get("Description")))
}

// check fails if the connection has broken, since another server or another store may be behind it now.
func (p *puller) check() error {
	if !p.conn.IsConnected() {
		return errDisconnected
	}
	if p.conn.Stats().Reconnects != p.reconnects {
		return errors.New("the connection to NATS was broken")
	}
	return nil
}

// unread estimates the messages that have not been taken.
func (p *puller) unread(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	p.consumerMu.Lock()
	defer p.consumerMu.Unlock()
	info, err := p.consumer.Info(ctx)
	if err != nil {
		return 0, fmt.Errorf("look at the consumer: %w", err)
	}
	taken := p.taken.Load()
	return info.NumPending + max(info.Delivered.Consumer, taken) - taken, nil
}

// exists fails if the consumer has gone, as it does with its stream.
func (p *puller) exists(ctx context.Context) error {
	if _, err := p.unread(ctx); err != nil {
		return err
	}
	return p.check()
}
