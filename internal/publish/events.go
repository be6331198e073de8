package publish

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/input"
	"github.com/pgjoin/pgjoin/procedures"
)

// Events are JSON objects to publish for the joins that a database has.
type Events struct {
	Bodies [][]byte
	// Event names them all. If it is empty, each names its own.
	Event string
	// ID, if not empty, starts each message's Nats-Msg-Id.
	ID string
}

// EventNames lists the events that the joins' sources declare.
func EventNames(joins []procedures.Entry) []string { return sourcesOf(joins).EventNames() }

// Send publishes the events in order, and counts those that NATS has acknowledged, also with an error. A problem is
// given for each join that will reject an event; its line is the event's index.
func (e Events) Send(ctx context.Context, js jetstream.JetStream, joins []procedures.Entry) (stored int, problems []Problem, err error) {
	def := sourcesOf(joins)
	router, err := newRouter(js, def, joins)
	if err != nil {
		return 0, nil, err
	}
	namer, sender := input.NewNamer(def), NewSender(js)
	for i, body := range e.Bodies {
		record := input.Record{Place: Place{Line: i}, Event: e.Event, Body: body}
		if record.Event == "" {
			record.Event = namer.Name(body)
		}
		o, t, err := router.find(ctx, record.Event)
		if err == nil {
			var header nats.Header
			if e.ID != "" {
				header = nats.Header{jetstream.MsgIDHeader: {fmt.Sprint(e.ID, "-", i)}}
			}
			msg, seen := o.address(record, t, header)
			if o.readers.joined() {
				problems = append(problems, seen...)
			}
			err = sender.send(ctx, msg, Place{}, func(*jetstream.PubAck) { stored++ })
		}
		if err != nil {
			err = cmp.Or(sender.Flush(ctx), err)
			return stored, nil, err
		}
	}
	err = sender.Flush(ctx)
	return stored, problems, err
}

// sourcesOf gathers as much of a definition as choosing subjects needs.
func sourcesOf(joins []procedures.Entry) *definition.File {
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
