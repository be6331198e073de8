package sqlgen

import (
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// planCustom plans a step without sides, whose handlers the user writes.
func planCustom(join definition.Join) Plan {
	s := &step{Join: join, Schema: ident(join.Name)}
	for i, side := range join.Inputs {
		s.Inputs = append(s.Inputs, &input{s, side, i})
	}
	s.checkEvents()
	passes := each(those(s.Inputs, (*input).Filtered), func(in *input) Statement { return run("passes", filter{input: in, Function: in.Passes()}) })

	// The user's file comes last, so that it can use all the rest. An upgrade never runs it again.
	p := Plan{Overview: run("custom overview", s), last: run("custom file", s), step: s}
	p.Types = sequence(each(s.Inputs, (*input).fieldsType), each(s.Inputs, func(in *input) Statement { return run("custom event", in) }), s.checks()).Body
	p.Tables = []Table{{Name: "_expiring", Create: run("expiring table", s)}}
	p.Working = sequence(each(s.Inputs, (*input).eventType), when(len(passes.Body) > 0, run("user functions", userFunctions{s, passes.Body}))).Body
	p.Functions = append(optional(s.Changes.Record, Function{Head: run("custom emit", s)}),
		Function{Head: run("custom expire", s)},
		s.forecast(),
		function(s.applyHead(),
			run("for each call", s).sets("record", "_call").sets("integer := 0", "_duplicate", "_filtered").loop(each(s.Inputs, (*input).call)),
			run("end custom batch", s)),
		function(s.sweepHead(), run("sweep tables", s).sets("pgjoin._expiring", "_table"), run("end sweep", s)),
		function(run("explain", s), run("spell key", s).sets("bytea[]", "_keys")))
	p.Views = []View{{"horizons", run("horizons view", s)}}
	return p.withLogs()
}

func (in *input) call() Statement {
	return sequence(when(in.Filtered(), run("call filtered", in)), run("call handler", in))
}

// FlatType is the type in which a hand-written function gets its events.
func (in *input) FlatType() string { return in.Object(in.Event.Name + "_event") }

// CustomHandler is that function.
func (in *input) CustomHandler() string { return in.Object("on_" + in.Event.Name) }

// Passes is the function that holds the event's `where`.
func (in *input) Passes() string { return in.Object("_" + in.Event.Name + "_passes") }

// SearchPath is that of the functions that workers call. It has public for the functions that the definition calls, and
// pg_temp last, so that a caller's temporary objects stand in for nothing. A hand-written join's starts with its schema.
func (s *step) SearchPath() string {
	return either(s.Kind == definition.Custom, s.Schema, "pg_catalog") + ", public, pg_temp"
}

// Flattened has a column for each input. This input's holds the event as its function gets it.
func (in *input) Flattened() []string {
	return mapped(in.Inputs, func(other *input) string {
		return either(other == in, render("flat event", in), "NULL") + "::" + other.FlatType() + " AS " + other.Column()
	})
}

// Column holds the input's events in the query that orders the calls.
func (in *input) Column() string { return fmt.Sprintf("event_%d", in.Index) }
