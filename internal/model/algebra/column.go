// Package algebra holds a query as a tree of relational operators, and prints such trees as SQL.
package algebra

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Type is one of the types that an event's field can have, as a definition spells it. It is empty where only Postgres knows.
type Type string

// The types that the planner tells apart.
const (
	Text        Type = "text"
	Bigint      Type = "bigint"
	Numeric     Type = "numeric"
	Double      Type = "double"
	Boolean     Type = "boolean"
	Timestamptz Type = "timestamptz"
	Date        Type = "date"
	UUID        Type = "uuid"
	JSONB       Type = "jsonb"
)

// Encodable reports whether equal values have equal bytes, which both a worker and pgjoin._key can work out.
func (t Type) Encodable() bool { return t != "" && t != JSONB }

// Small reports whether every value fits in an index entry.
func (t Type) Small() bool { return t.Encodable() && t != Text && t != Numeric }

// IsNumber reports whether it is known to be a number.
func (t Type) IsNumber() bool { return t == Bigint || t == Numeric || t == Double }

// MayWiden reports whether a comparison with a double would convert it.
func (t Type) MayWiden() bool { return t == "" || t == Bigint || t == Numeric }

// Column is a value that an operator brings forth. It is the same Column in every operator above that one.
type Column struct {
	// Name is unique within a query, and needs no quotes.
	Name string
	// Label is what the user calls it.
	Label string
	Type  Type
}

// Namer makes the columns of one query.
type Namer struct{ count int }

var notPlain = regexp.MustCompile(`^[^a-z]+|[^a-z0-9_]+`)

// New makes a column. Its name ends in a number, so it is no keyword.
func (n *Namer) New(label string, t Type) *Column {
	const maxStem = 24
	stem := notPlain.ReplaceAllString(strings.ToLower(label), "")
	if stem == "" {
		stem = "value"
	}
	n.count++
	return &Column{Name: fmt.Sprintf("%.*s_%d", maxStem, stem, n.count), Label: label, Type: t}
}

// Count is how many columns have been made.
func (n *Namer) Count() int { return n.count }

// Columns is a list without repeats.
type Columns []*Column

// Has reports whether the list holds all the columns.
func (list Columns) Has(columns ...*Column) bool {
	return !slices.ContainsFunc(columns, func(c *Column) bool { return !slices.Contains(list, c) })
}

// Meets reports whether the list holds any of the columns.
func (list Columns) Meets(columns Columns) bool { return len(list.Within(columns)) > 0 }

// With gives a new list that also holds the columns.
func (list Columns) With(columns ...*Column) Columns {
	list = slices.Clone(list)
	for _, c := range columns {
		if !slices.Contains(list, c) {
			list = append(list, c)
		}
	}
	return list
}

// Within keeps the columns that the other list holds.
func (list Columns) Within(other Columns) Columns {
	return slices.DeleteFunc(slices.Clone(list), func(c *Column) bool { return !slices.Contains(other, c) })
}

// Without keeps the columns that the other list lacks.
func (list Columns) Without(other Columns) Columns {
	return slices.DeleteFunc(slices.Clone(list), func(c *Column) bool { return slices.Contains(other, c) })
}

// Names lists the columns as SQL, each after a prefix.
func (list Columns) Names(prefix string) []string {
	names := make([]string, len(list))
	for i, c := range list {
		names[i] = prefix + c.Name
	}
	return names
}

// Labels lists the columns as the user knows them.
func (list Columns) Labels() []string {
	labels := make([]string, len(list))
	for i, c := range list {
		labels[i] = c.Label
	}
	return labels
}

// Refs gives an expression for each column.
func (list Columns) Refs() []*Expr {
	refs := make([]*Expr, len(list))
	for i, c := range list {
		refs[i] = Ref(c)
	}
	return refs
}
