package generate

import (
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// tablesOf clears the settings on which no table or function depends: the TTLs, and those that only workers read.
func tablesOf(join definition.Join) definition.Join {
	join.TTL, join.Changes = definition.TTLs{}, definition.Changes{Record: join.Changes.Record, Only: join.Changes.Only}
	join.MaxAhead, join.QuietAfter, join.Query = nil, nil, sqlscan.Tidy(join.Query)
	declared := join
	join.Sources = slices.Clone(join.Sources)
	for i := range join.Sources {
		s := &join.Sources[i]
		from, envelope := definition.TypeFrom{}, definition.Envelope("")
		if join.UsesClock() && hasLanesByEvent(*s) {
			// The positions record which lanes hold back each side's clock.
			from.Token, envelope = s.Naming().Token, s.Envelope
		}
		s.TypeFrom, s.Envelope, s.IgnoreUnknown, s.Events, s.KeyOf, s.Elements = from, envelope, false, nil, nil, ""
	}
	join.Left.Event, join.Right.Event = bare(declared, join.Left), bare(declared, join.Right)
	join.Inputs = slices.Clone(join.Inputs)
	for i := range join.Inputs {
		join.Inputs[i].Event = bare(declared, join.Inputs[i])
	}
	return join
}

func hasLanesByEvent(source definition.Source) bool {
	for lane := range source.Lanes {
		if slices.ContainsFunc(source.Events, func(event string) bool { return !source.Carries(lane, event) }) {
			return true
		}
	}
	return false
}

func bare(join definition.Join, side definition.Side) definition.Event {
	event := side.Event
	event.NullValues, event.Protobuf = nil, definition.Protobuf{}
	// The functions depend on the scope in force, and on the envelope that gives it its default. The copy is only compared,
	// so any text that differs with those will do, as will one name for every table.
	event.IDScope = definition.IDScope(fmt.Sprint(join.HasPrimaryKey(side), join.HasCopies(side), join.IsCaptured(side)))
	if event.IsTable() {
		// A mirror goes on with another table or column, but its rows would not be sent again for another zone.
		event.Table = definition.Table{Name: "any"}
	}
	event.Fields = slices.Clone(event.Fields)
	for i := range event.Fields {
		f := &event.Fields[i]
		if *f = (definition.Field{Name: f.Name, Type: f.Type, Timezone: f.Timezone, Added: f.Added}); !event.IsTable() {
			f.Timezone = join.DateZone(side, f.Name)
		}
	}
	return event
}

// outgrowsFirstRelease reports whether a worker of the first release would misread a join's messages. An upgrade keeps such workers out.
func outgrowsFirstRelease(join definition.Join) bool {
	return slices.ContainsFunc(join.Sources, func(s definition.Source) bool { return s.Elements != "" }) ||
		slices.ContainsFunc(join.Reads(), func(side definition.Side) bool {
			return side.Event.Protobuf.Message != "" ||
				slices.ContainsFunc(side.Event.Fields, func(f definition.Field) bool { return f.Outside != definition.Outside{} })
		})
}
