package definition

import (
	"slices"
	"strings"
)

// IDScope says among which rows an id names one.
type IDScope string

// The scopes.
const (
	// WithinKey makes the same id under two join keys two rows.
	WithinKey IDScope = "key"
	// WithinStream makes the id a primary key.
	WithinStream IDScope = "stream"
)

func readIDScope(v value, e Event, source Source) IDScope {
	scope := choice(v, "", WithinKey, WithinStream)
	switch {
	case scope == WithinKey && e.Lasts():
		v.fail("the id of a table or a bucket is always its primary key; remove this")
	case scope == WithinStream && len(e.ID) == 0 && source.Envelope != Debezium:
		v.fail("%s has no id to be its primary key; add id", e.Name)
	}
	return scope
}

// IsCaptured reports whether a side's events are Debezium's.
func (j Join) IsCaptured(side Side) bool {
	return side.Upstream.Join == "" && sourceOf(j.Sources, side.Event).Envelope == Debezium
}

// HasPrimaryKey reports whether a side's id names one row among all, whatever its join key.
func (j Join) HasPrimaryKey(side Side) bool {
	e := side.Event
	return len(e.ID) > 0 && side.Upstream.Join == "" &&
		(j.Kind == Query || e.Lasts() || e.IDScope == WithinStream || e.IDScope == "" && j.IsCaptured(side))
}

// HasCopies reports whether a side follows a table without a primary key, whose deletes each take one copy of a row.
func (j Join) HasCopies(side Side) bool {
	e, rules := side.Event, j.Kind.rules()
	switch {
	case len(e.ID) > 0 || e.IDScope == WithinKey || !j.IsCaptured(side):
		return false
	case rules.keyedLeft && e.Name == j.Left.Event.Name:
		return false
	case rules.rankedRight && e.Name == j.Right.Event.Name:
		// Such a side is usually a history, to which each update adds.
		return e.IDScope == WithinStream
	}
	return true
}

// InRow reports whether a field is read from the row, and not from what comes with it.
func (f Field) InRow() bool {
	return f.Outside == Outside{} && !slices.ContainsFunc(f.From, func(path string) bool { return strings.HasPrefix(path, EnvelopePrefix) })
}
