package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
	"github.com/pgjoin/pgjoin/procedures"
)

// Events are the bodies of messages to publish.
type Events struct {
	Bodies [][]byte
	// Event names them all. If it is empty, each names its own.
	Event string
	// ID, if not empty, starts each message's Nats-Msg-Id.
	ID string
	// Delete marks each as the delete of a row.
	Delete bool
	// wholeOnly refuses a body that does not fit a message, in place of sending its start as a dead letter.
	wholeOnly bool
}

// Producer publishes Events. It is safe for concurrent use.
type Producer struct {
	joins []procedures.Entry
	// mu guards the decoders in the router and the namer.
	mu     sync.Mutex
	router *router
	namer  *records.Namer
}

// NewProducer publishes to a definition's sources, for these joins. With a nil js it can only Inspect.
func NewProducer(js jetstream.JetStream, def *definition.File, joins []procedures.Entry) (*Producer, error) {
	router, err := newRouter(js, def, joins)
	return &Producer{joins: joins, router: router, namer: records.NewNamer(def)}, err
}

// FillBuckets lets a bucket's rows be sent, to a stream that only these joins read.
func (p *Producer) FillBuckets() { p.router.fillsBuckets = true }

// EventNames lists the events that the joins' sources declare.
func EventNames(joins []procedures.Entry) []string { return SourcesOf(joins).EventNames() }

// EventsOf makes bodies of Go values: bytes and strings are taken as they are, a Protobuf message in its wire form, and the rest as JSON.
func (p *Producer) EventsOf(event string, values []any) (Events, error) {
	if p.router.outlets[event] == nil {
		return Events{}, p.unknown(event)
	}
	events := Events{Event: event, wholeOnly: true}
	for i, value := range spread(values) {
		var body []byte
		var err error
		switch value := value.(type) {
		case []byte:
			body = value
		case string:
			body = []byte(value)
		case proto.Message:
			body, err = proto.Marshal(value)
		default:
			body, err = json.Marshal(value)
		}
		if err != nil {
			return Events{}, fmt.Errorf("encode %s at index %d: %w", event, i, err)
		}
		events.Bodies = append(events.Bodies, body)
	}
	return events, nil
}

// spread replaces a slice by its elements, which Go cannot do for a variadic `any`. As one message they would all go to one lane.
func spread(values []any) (all []any) {
	for _, value := range values {
		v := reflect.ValueOf(value)
		if v.Kind() != reflect.Slice || v.Type().Elem().Kind() == reflect.Uint8 {
			all = append(all, value)
			continue
		}
		for _, element := range v.Seq2() {
			all = append(all, element.Interface())
		}
	}
	return all
}

func (p *Producer) unknown(event string) error {
	for _, join := range p.joins {
		for _, input := range join.Spec.Inputs {
			if input.Event.Name == event && input.Event.IsTable() {
				return fmt.Errorf("%s is the table %s, whose rows are not published: write them with SQL", event, input.Event.Table)
			}
		}
	}
	return fmt.Errorf("there is no event named %q; the events are %s", event, strings.Join(slices.Sorted(maps.Keys(p.router.outlets)), ", "))
}

// Send publishes the events in order, and counts those that NATS has acknowledged, also with an error. A problem is
// given for each join that will reject an event; its line is the event's index.
func (p *Producer) Send(ctx context.Context, e Events) (stored int, problems []Problem, err error) {
	messages, problems, err := p.Inspect(ctx, e)
	if err != nil {
		return 0, nil, err
	}
	sender := NewSender(p.router.js)
	for i := 0; i < len(messages) && err == nil; i++ {
		err = sender.send(ctx, messages[i], Place{}, func(*jetstream.PubAck) { stored++ })
	}
	err = cmp.Or(sender.Flush(ctx), err)
	return stored, problems, err
}

// Inspect makes the messages that Send would, and finds the same problems.
func (p *Producer) Inspect(ctx context.Context, e Events) (messages []*nats.Msg, problems []Problem, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, body := range e.Bodies {
		record := records.Record{Place: Place{Line: i}, Event: e.Event, Body: body}
		if record.Event == "" {
			record.Event = p.namer.Name(body)
		}
		o, t, err := p.router.find(ctx, record.Event)
		if err != nil {
			return nil, nil, err
		}
		header := nats.Header{}
		if e.ID != "" {
			header.Set(jetstream.MsgIDHeader, fmt.Sprint(e.ID, "-", i))
		}
		if e.Delete {
			header.Set(decode.OpHeader, "delete")
		}
		msg, seen := o.address(record, t, header)
		if e.wholeOnly && len(msg.Data) < len(body) {
			return nil, nil, fmt.Errorf("%s at index %d has %d bytes, and a message may have %d with its headers; nothing was sent",
				e.Event, i, len(body), o.maxBytes)
		}
		if messages = append(messages, msg); o.readers.joined() {
			problems = append(problems, seen...)
		}
	}
	return messages, problems, nil
}

// SourcesOf gathers as much of a definition as choosing subjects needs.
func SourcesOf(joins []procedures.Entry) *definition.File {
	def := &definition.File{}
	for _, j := range joins {
		for _, source := range j.Spec.Sources {
			i := slices.IndexFunc(def.Sources, func(s definition.Source) bool { return s.Name == source.Name })
			if i < 0 {
				i, def.Sources = len(def.Sources), append(def.Sources, source)
				def.Sources[i].Events = nil
			}
			// While a rebuild brings lanes in or takes them out, keyed subjects suit both of its joins.
			if known := &def.Sources[i]; known.Split.Count == 0 && source.Split.Count > 0 && known.Stream == source.Stream {
				known.Subjects, known.Split = source.Subjects, source.Split
			}
			// A join that waits for its rebuild may be older than key_of.
			if known := &def.Sources[i]; known.KeyOf == nil {
				known.KeyOf = source.KeyOf
			}
			for _, name := range source.Events {
				if !slices.Contains(def.Sources[i].Events, name) {
					def.Sources[i].Events = append(def.Sources[i].Events, name)
					def.Events = append(def.Events, definition.Event{Name: name, Source: source.Name})
				}
			}
		}
	}
	return def
}
