package deadletters

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// outcome is what becomes of a dead letter. pgjoin._settle_letters knows the first six.
type outcome string

const (
	sent     outcome = "sent"
	retried  outcome = "retried"
	stale    outcome = "stale"
	ignored  outcome = "ignored"
	rejected outcome = "rejected"
	split    outcome = "split"
	late     outcome = "late"
	foreign  outcome = "foreign"
	waiting  outcome = "waiting"
)

// deadLetter is a dead letter, and what the present definition makes of it.
type deadLetter struct {
	place
	event       string
	reason      catalog.Reason
	lane, epoch int
	message     catalog.Message
	// fields is the stored row of a dead letter that has no message.
	fields []byte

	outcome   outcome
	events    []catalog.Event
	rejection *catalog.Rejection
	// elements are those of a message that has to be split.
	elements []catalog.Message
}

func (l *deadLetter) inStream() catalog.Place {
	return catalog.Place{Seq: l.seq, Element: l.message.Element}
}

func (l *deadLetter) reject(rejection *catalog.Rejection) {
	l.outcome, l.rejection = rejected, rejection
}

// reader decodes dead letters, and the messages that followed them.
type reader struct {
	spec catalog.Spec
	// names is spec with only the fields that name a row. It reads a message that an earlier definition accepted.
	names catalog.Spec
	// lanes is nil for a lane that reads a feed.
	lanes []*laneDecoders
	// custom says that the join's tables are its user's, so that a dead letter's stored fields are not an event's.
	custom bool
}

type laneDecoders struct {
	message, names, fields *decode.Decoder
	// earlier are guesses at how an earlier definition read the names.
	earlier []*decode.Decoder
}

// name returns the events of a message as far as they name rows. If none can be read, it returns the rejection.
func (d *laneDecoders) name(msg catalog.Message) ([]catalog.Event, *catalog.Rejection) {
	result := d.names.Decode(msg)
	if result.Rejection == nil {
		return eventsOf(result), nil
	}
	for _, decoder := range d.earlier {
		if events := eventsOf(decoder.Decode(msg)); events != nil {
			return events, nil
		}
	}
	return nil, result.Rejection
}

func newReader(ctx context.Context, pool *pgxpool.Pool, join *procedures.Join) (*reader, error) {
	spec := join.Spec
	r := &reader{spec: spec, names: namesOnly(spec), lanes: make([]*laneDecoders, len(spec.Lanes))}
	variants := append([]catalog.Spec{spec, r.names, asStored(spec)}, earlierNames(r.names)...)
	for i, lane := range spec.Lanes {
		if lane.Upstream != "" || lane.Mirror != "" {
			continue
		}
		var decoders []*decode.Decoder
		for _, variant := range variants {
			decoder, err := decode.New(variant, lane)
			if err != nil {
				return nil, err
			}
			decoders = append(decoders, decoder)
		}
		r.lanes[i] = &laneDecoders{message: decoders[0], names: decoders[1], fields: decoders[2], earlier: decoders[3:]}
	}
	err := pool.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM pgjoin._row_tables($1, $2))", join.Name, spec.Inputs[0].Event.Name).
		Scan(&r.custom)
	return r, err
}

func namesOnly(spec catalog.Spec) catalog.Spec {
	spec.Inputs = slices.Clone(spec.Inputs)
	for i := range spec.Inputs {
		in := &spec.Inputs[i]
		if in.Copies() {
			continue
		}
		kept := append([]string{in.Event.Version}, in.Event.ID...)
		for _, route := range in.Routes {
			kept = append(kept, route.Key...)
		}
		in.NeedsTime, in.Event.Time = false, ""
		in.Event.Fields = slices.DeleteFunc(slices.Clone(in.Event.Fields), func(f definition.Field) bool {
			return !slices.Contains(kept, f.Name)
		})
	}
	return spec
}

// earlierNames takes `from` and `format` off the fields of names: off each alone, and then off all of an event's.
func earlierNames(names catalog.Spec) (guesses []catalog.Spec) {
	for i, input := range names.Inputs {
		guess := func(fields []definition.Field) {
			spec := names
			spec.Inputs = slices.Clone(names.Inputs)
			spec.Inputs[i].Event.Fields = fields
			guesses = append(guesses, spec)
		}
		all, changed := slices.Clone(input.Event.Fields), 0
		for n, f := range input.Event.Fields {
			if len(f.From)+len(f.Formats) == 0 && f.Outside == (definition.Outside{}) {
				continue
			}
			all[n].From, all[n].Formats, all[n].Outside = nil, nil, definition.Outside{}
			one := slices.Clone(input.Event.Fields)
			one[n] = all[n]
			guess(one)
			changed++
		}
		if changed > 1 {
			guess(all)
		}
	}
	return guesses
}

// asStored reads rows as Postgres writes them in JSON.
func asStored(spec catalog.Spec) catalog.Spec {
	spec.Sources, spec.Inputs = slices.Clone(spec.Sources), slices.Clone(spec.Inputs)
	for i := range spec.Sources {
		spec.Sources[i].Envelope, spec.Sources[i].TypeFrom, spec.Sources[i].Elements = definition.Plain, definition.TypeFrom{}, ""
	}
	for i := range spec.Inputs {
		event := &spec.Inputs[i].Event
		event.NullValues, event.Protobuf, event.Fields = []string{}, definition.Protobuf{}, slices.Clone(event.Fields)
		for n, f := range event.Fields {
			event.Fields[n] = definition.Field{Name: f.Name, Type: f.Type}
		}
	}
	return spec
}

// read gives a dead letter its first outcome. One that is to be sent has events.
func (r *reader) read(l *deadLetter) {
	if l.fields != nil {
		l.lane = slices.IndexFunc(r.spec.Lanes, func(lane catalog.Lane) bool {
			return slices.ContainsFunc(lane.Inputs, func(i int) bool { return r.spec.Inputs[i].Event.Name == l.event })
		})
	}
	var result decode.Result
	switch {
	case l.reason == catalog.Late:
		l.outcome = late
		return
	// A query's failed row is stored as it came, and is tried again when it changes.
	case r.spec.Query != nil && l.reason == catalog.Failed:
		l.outcome = foreign
		return
	case l.lane < 0 || r.lanes[l.lane] == nil || l.fields != nil && r.custom:
		l.outcome = foreign
		return
	case l.fields != nil:
		header := map[string][]string{decode.EventHeader: {l.event}}
		result = r.lanes[l.lane].fields.Decode(catalog.Message{Header: header, Body: l.fields, Seq: uint64(l.id), StoredAt: l.at})
	default:
		if l.elements = r.lanes[l.lane].message.Split(l.message); l.elements != nil {
			l.outcome = split
			return
		}
		result = r.lanes[l.lane].message.Decode(l.message)
	}
	switch {
	case result.Ignored:
		l.outcome = ignored
	case result.Rejection != nil:
		l.reject(result.Rejection)
	case result.Event.Truncate:
		l.reject(&catalog.Rejection{
			Reason: catalog.Invalid, Event: r.spec.Inputs[result.Event.Input].Event.Name,
			Detail: "the table was truncated, and to apply that now would delete later rows too; rebuild the join",
		})
	default:
		l.outcome, l.events = sent, eventsOf(result)
	}
}

func eventsOf(result decode.Result) []catalog.Event {
	if result.Ignored || result.Rejection != nil {
		return nil
	}
	if result.Vacated != nil {
		return []catalog.Event{*result.Vacated, result.Event}
	}
	return []catalog.Event{result.Event}
}
