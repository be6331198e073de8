package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/procedures"
)

const (
	partitionHeader, seqHeader, omittedHeader = "Pgjoin-Partition", "Pgjoin-Seq", "Pgjoin-Omitted"
	// maxFeedMessage is well within what a stream's files can hold, whatever the server's max_payload.
	maxFeedMessage = 16 << 20
	// storeBytes is room for what a stream adds to a message that it stores.
	storeBytes = 160
	// maxFlight is how many messages may await their acknowledgement.
	maxFlight = 500
)

var errNoFeedStream = errors.New("pgjoin leaves that stream, with its limits and replicas, to you")

// outlet sends one feed's rows to the stream that takes its subject.
//
// A row must never be stored unless the one before it was, so a flight of messages has just one row of each partition.
// A Nats-Expected header could link many, but it is stored, and mirrors on older servers stop at one that they cannot meet.
type outlet struct {
	js                    jetstream.JetStream
	join, subject, feedID string
	maxBytes              int
}

// feedMessage is the body of a published change.
type feedMessage struct {
	Join      string          `json:"join"`
	Feed      string          `json:"feed"`
	Partition int             `json:"partition"`
	Seq       uint64          `json:"seq"`
	Relation  string          `json:"relation"`
	Diff      int             `json:"diff"`
	At        time.Time       `json:"at,omitzero"`
	Fields    json.RawMessage `json:"fields,omitempty"`
	// Omitted is the size of fields that did not fit.
	Omitted int `json:"omitted,omitempty"`
}

// feedStream finds the stream that takes a join's subject.
func feedStream(ctx context.Context, js jetstream.JetStream, join *procedures.Join) (jetstream.StreamConfig, error) {
	if !js.Conn().IsConnected() {
		return jetstream.StreamConfig{}, errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	subject := join.Spec.Publish.Subject
	name, err := js.StreamNameBySubject(ctx, subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return jetstream.StreamConfig{}, fmt.Errorf("no stream takes %[1]s, to which %[2]s publishes its changes; %[3]w: "+
			"create it with `nats stream add %[4]s_CHANGES --subjects '%[1]s' --storage file --defaults`",
			subject, join.Name, errNoFeedStream, strings.ToUpper(join.Name))
	}
	var stream jetstream.Stream
	if err == nil {
		stream, err = js.Stream(ctx, name)
	}
	if err != nil {
		return jetstream.StreamConfig{}, fmt.Errorf("look up the stream that takes %s: %w", subject, err)
	}
	return stream.CachedInfo().Config, nil
}

func openOutlet(ctx context.Context, shared jetstream.JetStream, join *procedures.Join, feedID string) (*outlet, error) {
	config, err := feedStream(ctx, shared, join)
	if err != nil {
		return nil, err
	}
	// A publisher of its own, so that the acknowledgements that never come are forgotten along with it.
	js, err := jetstream.New(shared.Conn(), jetstream.WithPublishAsyncTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	maxBytes := int64(maxFeedMessage)
	for _, limit := range []int64{shared.Conn().MaxPayload(), int64(config.MaxMsgSize), config.MaxBytes} {
		if limit > 0 {
			maxBytes = min(maxBytes, limit)
		}
	}
	return &outlet{js: js, join: join.Name, subject: join.Spec.Publish.Subject, feedID: feedID, maxBytes: int(maxBytes)}, nil
}

func (o *outlet) close() { o.js.CleanupPublisher() }

// send publishes a page, and notes in acked the last row of each partition that NATS has stored, also when it fails.
func (o *outlet) send(ctx context.Context, page []procedures.Change, acked []uint64) error {
	for len(page) > 0 {
		flight := page[:min(len(page), maxFlight)]
		// The partitions take turns in a page, so rows of one place are all of different partitions.
		for i := 1; i < len(flight); i++ {
			if flight[i].Place != flight[0].Place {
				flight = flight[:i]
			}
		}
		stored, err := o.fly(ctx, flight)
		for _, c := range flight[:stored] {
			acked[c.Partition] = c.Seq
		}
		if err != nil {
			return fmt.Errorf("publish row %d of partition %d to %s: %w", flight[stored].Seq, flight[stored].Partition, o.subject, err)
		}
		page = page[stored:]
	}
	return nil
}

// fly sends rows without waiting in between, and counts those that were stored before the first that was not.
func (o *outlet) fly(ctx context.Context, rows []procedures.Change) (stored int, err error) {
	acks := make([]jetstream.PubAckFuture, 0, len(rows))
	for _, c := range rows {
		var msg *nats.Msg
		if msg, err = o.message(c); err != nil {
			break
		}
		var ack jetstream.PubAckFuture
		if ack, err = o.js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
			break
		}
		acks = append(acks, ack)
	}
	for i, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return i, err
		case <-ctx.Done():
			return i, ctx.Err()
		}
	}
	return len(acks), err
}

// message gives a row that is too large a message without its fields, so that it neither blocks the feed nor goes unseen.
func (o *outlet) message(c procedures.Change) (*nats.Msg, error) {
	body := feedMessage{
		Join: o.join, Feed: o.feedID, Partition: c.Partition, Seq: c.Seq, Relation: c.Relation, Diff: c.Diff, At: c.At, Fields: c.Fields,
	}
	msg := &nats.Msg{Subject: o.subject, Header: nats.Header{
		jetstream.MsgIDHeader: {fmt.Sprintf("%s.%d.%d", o.feedID, c.Partition, c.Seq)},
		decode.FeedHeader:     {o.join},
		partitionHeader:       {strconv.Itoa(c.Partition)},
		seqHeader:             {strconv.FormatUint(c.Seq, 10)},
	}}
	if c.Fields == nil {
		body.Omitted = c.Bytes
		msg.Header.Set(omittedHeader, strconv.Itoa(c.Bytes))
	}
	var err error
	if msg.Data, err = json.Marshal(body); err != nil && c.Fields == nil {
		return nil, err
	}
	// Fields fail to marshal only if they are nested deeper than Go's JSON allows.
	if c.Fields != nil && (err != nil || msg.Size()+storeBytes > o.maxBytes) {
		c.Fields = nil
		return o.message(c)
	}
	return msg, nil
}
