package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/publish/records"
	"github.com/pgjoin/pgjoin/procedures"
)

// outlet is a source, seen from the publishing side.
type outlet struct {
	source definition.Source
	naming definition.TypeFrom
	// names is nil unless the source looks for the event's name in the body.
	names   *decode.NameReader
	readers readers
	outside map[string][]outsideField
	// The rest are set when the first record comes, so an unused source needs no stream.
	stream   jetstream.Stream
	stored   []string
	maxBytes int
	targets  map[string]target
}

// target is where one event's messages go.
type target struct {
	// subjects has one for each lane that can carry the event.
	subjects []string
	// named says that the subjects name the event, and misnamed that one names another.
	named, misnamed bool
}

// router finds the outlet of each event.
type router struct {
	// js is nil when nothing will be sent.
	js jetstream.JetStream
	// outlets is by event name, and nil without a definition.
	outlets map[string]*outlet
	// rest takes the records of no declared event.
	rest *outlet
	// fillsBuckets is for a run of its own. Others read a real bucket, and would not know a row that stands for a delete or an error.
	fillsBuckets bool
}

func newRouter(js jetstream.JetStream, def *definition.File, joins []procedures.Entry) (*router, error) {
	r := &router{js: js}
	if def == nil {
		var err error
		r.rest, err = newOutlet(definition.DefaultSource(), nil)
		return r, err
	}
	r.outlets = map[string]*outlet{}
	for _, source := range def.Sources {
		o, err := newOutlet(source, joins)
		if err != nil {
			return nil, err
		}
		for _, event := range source.Events {
			r.outlets[event] = o
		}
		if r.rest == nil || !source.IsBucket() && (r.rest.source.IsBucket() || !r.rest.readers.joined() && o.readers.joined()) {
			r.rest = o
		}
	}
	if r.rest == nil {
		return nil, errors.New("the definition has no source to publish to")
	}
	return r, nil
}

func newOutlet(source definition.Source, joins []procedures.Entry) (*outlet, error) {
	o := &outlet{source: source, naming: source.Naming(), outside: outsideFields(source, joins)}
	if o.naming.Path != "" {
		o.names = decode.NewNameReader(o.naming.Path)
	}
	var err error
	o.readers, err = newReaders(source, joins)
	return o, err
}

// find says where an event's records go.
func (r *router) find(ctx context.Context, event string) (*outlet, target, error) {
	o, declared := r.outlets[event]
	switch {
	case r.outlets == nil:
		o = r.rest
	case !declared:
		o, event = r.rest, filler
	}
	if o.source.IsBucket() && r.js != nil && !r.fillsBuckets {
		return nil, target{}, fmt.Errorf("%s is the bucket %s, whose entries are not published: write them with `nats kv put`", o.source.Events[0], o.source.Bucket())
	}
	if o.targets == nil {
		if err := o.connect(ctx, r.js); err != nil {
			return nil, target{}, err
		}
	}
	t, err := o.target(asToken(event))
	return o, t, err
}

func (o *outlet) connect(ctx context.Context, js jetstream.JetStream) error {
	if js == nil {
		o.stored, o.targets, o.maxBytes = []string{">"}, map[string]target{}, records.DefaultMaxBytes
		return nil
	}
	stream, err := conn.FindStream(ctx, js, o.source, o.source.Mapping())
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	// Without their keys, messages would all go to one lane. With them they suit any mapping, also one still to be made.
	if err := conn.CheckMapping(config, o.source); err != nil && o.source.Split.Count == 0 {
		return err
	}
	o.stream, o.stored, o.targets = stream, config.Subjects, map[string]target{}
	o.maxBytes = int(js.Conn().MaxPayload())
	if config.MaxMsgSize > 0 {
		o.maxBytes = min(o.maxBytes, int(config.MaxMsgSize))
	}
	return nil
}

func (o *outlet) target(event string) (target, error) {
	if t, ok := o.targets[event]; ok {
		return t, nil
	}
	lanes, read := o.source.Lanes, o.source.Subjects
	if o.source.Split.Count > 0 {
		read = o.source.KeyedSubjects()
		lanes = [][]string{read}
	}
	subjects := laneSubjects(lanes, o.stored, o.source.Events, event, o.naming.Token)
	if len(subjects) == 0 {
		return target{}, fmt.Errorf("source %s reads [%s], but stream %s takes only the subjects [%s]; "+
			"make them overlap, or publish to the stream that it copies from", o.source.Name,
			strings.Join(read, ", "), o.source.Stream, strings.Join(o.stored, ", "))
	}
	t := target{subjects: subjects, named: event != filler}
	for _, subject := range subjects {
		if token := tokenAt(subject, o.naming.Token); token != event {
			t.named = false
			t.misnamed = t.misnamed || slices.Contains(o.source.Events, token)
		}
	}
	// Without a definition, a file can hold any number of names.
	const mostCached = 1000
	if len(o.targets) < mostCached {
		o.targets[event] = t
	}
	return t, nil
}

// address makes a record's message, with further headers if any are given, and says why it will be rejected if it will.
func (o *outlet) address(record records.Record, t target, header nats.Header) (*nats.Msg, []Problem) {
	message := func(record records.Record) *nats.Msg {
		msg := o.message(record, t)
		if own := msg.Header; header != nil {
			msg.Header = maps.Clone(header)
			maps.Copy(msg.Header, own)
		}
		o.moveOut(msg, record.Event)
		return msg
	}
	msg := message(record)
	if size(msg) > o.maxBytes {
		msg = message(record.Shortened(o.maxBytes))
	}
	seen := o.readers.preview(msg, record.Place)
	msg.Subject = o.subject(t, seen)
	o.moveOut(msg, record.Event)
	return msg, seen.problems
}

// subject keeps a key in one lane. Lanes are read side by side, so only within one does its order hold.
func (o *outlet) subject(t target, v preview) string {
	n := o.source.Split.Token
	switch {
	case n == 0:
		return t.subjects[decode.Partition(v.key, len(t.subjects))]
	case tokenAt(t.subjects[0], n) != filler:
		// The stream takes only this word there.
		return t.subjects[0]
	}
	return withToken(t.subjects[0], n, v.token())
}

// message names the event in a header only if neither the subject nor the body does.
func (o *outlet) message(record records.Record, t target) *nats.Msg {
	msg := &nats.Msg{Subject: t.subjects[0], Header: record.Header, Data: record.Body}
	// A source with `split` takes a bare row only with that header.
	mayBeBare := o.source.Elements != "" && slices.Contains(o.source.Events, record.Event)
	if !mayBeBare && (t.named || !t.misnamed && (record.Event == "" || o.names != nil && o.names.Name(record.Body) == record.Event)) {
		return msg
	}
	header := decode.EventHeader
	if o.naming.Header != "" && !mayBeBare {
		header = o.naming.Header
	}
	msg.Header = nats.Header{header: {asToken(record.Event)}}
	maps.Copy(msg.Header, record.Header)
	return msg
}

// size is what counts against max_payload: the body and the headers.
func size(msg *nats.Msg) int {
	return msg.Size() - len(msg.Subject)
}
