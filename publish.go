package pgjoin

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/publish"
)

// Publisher sends events to the streams of a definition, on the subjects and with the headers that its joins expect.
// It does not use Postgres, and is safe for concurrent use.
type Publisher struct {
	producer *publish.Producer
}

// Receipt says what became of the values of one call.
type Receipt struct {
	// Stored counts the messages that NATS has acknowledged, repeats included. After an error it may have stored more.
	Stored int
	// Rejected lists the values that were published, but that a join cannot read and will keep as dead letters.
	Rejected []Rejection
}

// Rejection is why a join cannot read an event.
type Rejection struct {
	// Index is the value's place among those of its call, from 0.
	Index int
	Join  string
	// Reason, Field and Detail are as in the join's dead_letters view. Field is empty if no one field is at fault.
	Reason, Field, Detail string
}

func (r Rejection) Error() string {
	if r.Field == "" {
		return fmt.Sprintf("%s rejects the event: %s: %s", r.Join, r.Reason, r.Detail)
	}
	return fmt.Sprintf("%s rejects the event: %s: %s: %s", r.Join, r.Reason, r.Field, r.Detail)
}

func rejectionsOf(problems []publish.Problem) (all []Rejection) {
	for _, p := range problems {
		all = append(all, Rejection{p.Place.Line, p.Join, string(p.Reason), p.Field, p.Detail})
	}
	return all
}

// NewPublisher prepares a publisher. It looks for each stream when it first needs it, and creates only the default one.
func NewPublisher(js jetstream.JetStream, def *Definition) (*Publisher, error) {
	if js == nil {
		return nil, errors.New("a publisher needs JetStream")
	}
	producer, err := publish.NewProducer(js, def.file, publish.EntriesOf(def.file))
	if err != nil {
		return nil, err
	}
	return &Publisher{producer}, nil
}

// Publish sends one message of the named event for each value, in order, and waits until NATS has stored them.
// A []byte or a string is sent as it is, a Protobuf message in its wire form, and anything else, such as a struct or a map, as JSON.
// A slice of values stands for its elements. If a value is too large for a message, it sends none of them.
func (p *Publisher) Publish(ctx context.Context, event string, values ...any) (Receipt, error) {
	return p.send(ctx, event, values, "", false)
}

// PublishOnce is Publish for a call that may be repeated. The stream drops the messages of a second call with the same id,
// within its duplicate window, which is two minutes by default.
func (p *Publisher) PublishOnce(ctx context.Context, id, event string, values ...any) (Receipt, error) {
	if id == "" {
		return Receipt{}, errors.New("the id is empty")
	}
	// Quoted, so that any id is a valid header, and with the event, so that one id can serve an order and its payments.
	return p.send(ctx, event, values, fmt.Sprintf("%+q-%s", id, event), false)
}

// Delete publishes the delete of each value's row. A value needs only the fields of the row's id and join key.
func (p *Publisher) Delete(ctx context.Context, event string, values ...any) (Receipt, error) {
	return p.send(ctx, event, values, "", true)
}

func (p *Publisher) send(ctx context.Context, event string, values []any, id string, deletes bool) (Receipt, error) {
	events, err := p.producer.EventsOf(event, values)
	if err != nil {
		return Receipt{}, err
	}
	events.ID, events.Delete = id, deletes
	stored, problems, err := p.producer.Send(ctx, events)
	return Receipt{stored, rejectionsOf(problems)}, err
}
