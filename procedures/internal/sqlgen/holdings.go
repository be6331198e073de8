package sqlgen

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// describeRows tells a successor whether it can take the input's rows over.
func (in *input) describeRows(to *catalog.Input) {
	to.Uses = in.Uses(in.Side)
	if in.L != nil && (in.L.Decides || in.L.Queued) {
		return
	}
	e := in.Event
	rows := struct {
		Kind                   definition.Kind
		ID, Fields             []string
		Version, Where, Mirror string
		Upstream               definition.Upstream
		Captured               bool
		// Placed is what the stored keys depend on, where a successor cannot work those out again.
		Placed []string
	}{Kind: in.Kind, ID: e.ID, Version: e.Version, Where: e.Where.SQL, Upstream: in.Upstream, Captured: in.IsCaptured(in.Side)}
	if e.Lasts() || in.Copies() {
		rows.Mirror = e.Bucket + e.Mirror()
	}
	if in.L != nil || in.Copies() || in.Upstream.Join != "" && len(in.Key) == 0 {
		rows.Placed = append([]string{fmt.Sprint(in.Partitions)}, in.Key...)
	}
	for _, s := range in.sides() {
		rows.Placed = append(rows.Placed, fmt.Sprintf("%s %q %q %q %q %t %t %t", s.Which, s.Key, s.Where.SQL, e.Time,
			s.DateZone(s.Side, e.Time), s.HasPrimaryKey(s.Side), s.Cutoff != nil, s.Delay != nil))
	}
	text, _ := json.Marshal(rows) // Texts and numbers always marshal.
	to.Rows = digest(string(text))
}

func (s *step) holdings() (all []catalog.Holding) {
	shown := slices.Clone(s.Select)
	var grouped []catalog.Holding
	for _, a := range s.Groups {
		shown = append(shown, a.GroupBy...)
		groups := catalog.Holding{Table: a.part("groups"), View: a.Name, Role: catalog.Groups, Names: map[string][]string{}}
		for _, c := range a.GroupBy {
			groups.Names[c.Name] = s.namesOf(c.Expr, c.Name)
		}
		grouped = append(grouped, groups)
	}
	// The many go first, so that no one call has to break all of a key's pairs.
	for _, side := range []*side{s.R, s.L} {
		rows := catalog.Holding{Table: side.part("rows"), Role: catalog.Rows, Input: side.Index, Route: side.shelf().Route,
			Record: "_fields", Aliases: map[string][]string{}, Forgets: side.Forgets()}
		for _, c := range shown {
			left, right := definition.Copied(c.Expr.SQL)
			if field := either(side.IsLeft(), left, right); field != "" && field != c.Name {
				rows.Aliases[field] = withName(rows.Aliases[field], c.Name)
			}
		}
		rows.Derived, rows.Number = side.derived(), "_"+side.Initial
		rows.Key = mapped(side.Key, func(name string) catalog.KeyPart {
			f, _ := side.Event.Field(name)
			return catalog.KeyPart{Type: f.Type.SQL(), Names: append([]string{name}, rows.Aliases[name]...)}
		})
		all = append(all, rows)
	}
	results := catalog.Holding{Table: "_results", View: "results", Role: catalog.Results, Names: map[string][]string{}, Outputs: map[string]string{},
		AllPairs: s.emitsPairs() && s.SpanSample == ""}
	for _, o := range s.Outputs {
		results.Outputs[o.Name] = digest(strings.TrimSpace(o.Expr.SQL) + "\n" + o.Where.SQL)
		if names := s.namesOf(o.Expr); len(names) > 0 {
			results.Names[o.Name] = names
		}
	}
	return slices.Concat(all, optional(s.KeepsResults(), results), grouped)
}

// derived gives the names of the stored outputs that are worked out from the side's fields alone.
func (s *side) derived() map[string][]string {
	derived := map[string][]string{}
	for _, o := range optional(s.KeepsResults(), s.Outputs...) {
		left, right := definition.Copied(o.Expr.SQL)
		if names := s.namesOf(o.Expr); left+right == "" && len(names) > 0 && s.Mentions(s.IsLeft(), o.Expr) && !s.Mentions(!s.IsLeft(), o.Expr) {
			derived[o.Name] = names
		}
	}
	return derived
}

// namesOf adds the columns that show an expression, and the fields of which it is a copy.
func (s *step) namesOf(e definition.Expr, names ...string) []string {
	columns := slices.Clone(s.Select)
	for _, a := range s.Aggregates {
		columns = append(columns, a.GroupBy...)
	}
	for _, c := range those(columns, func(c definition.Column) bool { return s.scoped(c.Expr).SQL == e.SQL || c.Expr.SQL == e.SQL }) {
		names = withName(names, c.Name)
	}
	left, right := definition.Copied(e.SQL)
	return withName(withName(names, left), right)
}

func withName(names []string, name string) []string {
	return append(names, optional(name != "" && !slices.Contains(names, name), name)...)
}

func (f *flow) holdings() []catalog.Holding {
	return mapped(those(f.Nodes, func(n *node) bool { return n.Node.Table != nil }), (*node).holding)
}

func (n *node) holding() catalog.Holding {
	h := catalog.Holding{Table: n.TableName(), Role: catalog.Steps, Names: map[string][]string{},
		Node: n.Node.Number, Retracts: n.passesErasure()}
	if len(n.Planned.OnRead) == 0 && n.Results().Node.Base() == n.Node {
		h.View = "results"
	}
	source := n
	if _, stores := n.Node.Op.(*planner.Store); stores && n.First().Node.Table == nil && n.Node.Table.Best == nil {
		source = n.First()
	}
	events, isInput := source.operator().(eventsNode)
	if isInput {
		h.Role, h.Input, h.Record = catalog.Rows, events.Op.Input, only(source == n, rest.Name)
	}
	for _, c := range n.Node.Columns.With(n.groupedBy()...) {
		var names []string
		if isInput {
			names = []string{events.field(c)}
		}
		if names = n.namesOfCopies(c, names); len(names) > 0 {
			h.Names[c.Name] = names
		}
	}
	if key := n.Node.Table.Key; key != nil && key.Exact() {
		h.Key = mapped(key.Parts, func(part planner.Part) (described catalog.KeyPart) {
			for _, c := range part.Same {
				described = catalog.KeyPart{Type: definition.Type(c.Type).SQL(), Names: n.namesOfCopies(c, described.Names)}
			}
			return described
		})
	}
	return h
}

func (n *node) groupedBy() algebra.Columns {
	if group, ok := n.Node.Op.(*planner.Group); ok {
		return group.Keys
	}
	return nil
}

func (n *node) isFed() bool { return n.Changes.Record && n == n.Results() }

// namesOfCopies adds the names of the field that a column is a copy of, and of the results that are copies of it.
func (f *flow) namesOfCopies(c *algebra.Column, names []string) []string {
	origin := f.Planned.Origin(c)
	names = withName(withName(names, origin.Label), c.Label)
	for i, shown := range f.Planned.View.Columns {
		if f.Planned.Origin(shown) == origin {
			names = withName(names, f.Planned.View.Names[i])
		}
	}
	return names
}
