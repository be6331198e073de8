package sqlgen

import (
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// served is a view with the table behind it.
type served struct {
	definition.Access
	view, table string
	// column gives the table's name for one of the view's columns, and value the SQL that an index on that has.
	column, value func(name string) string
}

func (s *step) served() []served {
	same := func(name string) string { return name }
	return append([]served{{s.Access, "results", "_results", same, ident}}, mapped(s.Groups, func(a *aggregate) served {
		return served{a.Access, a.Name, a.part("groups"), same, a.indexed}
	})...)
}

// indexed spells a column as the view does, or the planner would not see that the index has it.
func (a *aggregate) indexed(name string) string {
	if i := slices.IndexFunc(a.values, func(c groupColumn) bool { return c.name == ident(name) && c.sum != "" }); i >= 0 {
		return "(" + a.total(a.values[i], "") + ")"
	}
	return ident(name)
}

func (f *flow) served() []served {
	view := f.Planned.View
	column := func(name string) string {
		return f.Results().Node.StoredAs(view.Columns[slices.Index(view.Names, name)]).Name
	}
	return []served{{f.Access, "results", f.node(f.Results().Node.Base()).TableName(), column, column}}
}

// withAccess adds the indexes that the definition asks for, unless a table has one that starts with the same columns.
func (p Plan) withAccess(views []served) Plan {
	for _, v := range views {
		for _, names := range v.Lookups() {
			t := &p.Tables[slices.IndexFunc(p.Tables, func(t Table) bool { return t.Name == v.table })]
			on := strings.Join(mapped(names, v.value), ", ")
			if !slices.ContainsFunc(t.Indexes, func(i Index) bool { return i.Where == "" && strings.HasPrefix(i.On+", ", on+", ") }) {
				t.Indexes = append(t.Indexes, Index{Name: p.indexName(t.Name, on), On: on})
			}
		}
	}
	return p
}

// indexName is one by which a later migration can drop the index, and pgjoin._keep_additions knows it.
func (p Plan) indexName(table, on string) string {
	return "_index_" + digest(table+" "+strings.ReplaceAll(on, p.step.Schema, ""))
}

// describeTargets tells the workers of the `into` tables.
func describeTargets(spec *catalog.Spec, views []served) {
	moves := spec.Rounds() > 0 || slices.ContainsFunc(spec.Inputs, func(in catalog.Input) bool {
		return in.Upstream.Join != "" || in.Event.Lasts() || in.PrimaryKey || in.Locate != nil
	})
	for _, v := range those(views, func(v served) bool { return v.Into.Key != nil }) {
		spec.Targets = append(spec.Targets, catalog.Target{Relation: v.view, Into: v.Into, Source: v.table, Columns: mapped(v.Into.Key, v.column), Moves: moves})
	}
	spec.Timers = spec.Timers || spec.TargetsNeedTime()
}

// HasTargets reports whether there are `into` tables to keep. A successor takes them over when it is swapped in.
func (s *step) HasTargets() bool {
	return len(Spec(s.Join).Targets) > 0 && !strings.HasSuffix(s.Name, NextSuffix)
}
