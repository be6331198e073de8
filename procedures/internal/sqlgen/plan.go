// Package sqlgen writes a join's SQL. Go makes the decisions, and gives them as a Plan of named statements. Each statement
// is a template that only prints.
package sqlgen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Plan is all that a join's schema holds, in the order of its creation.
type Plan struct {
	Overview Statement

	// Types, which come with the checks of the user's expressions, and Tables are what LayoutVersion covers.
	Types  []Statement
	Tables []Table

	// The rest is what FunctionsVersion covers. pgjoin._generated_types and pgjoin._generated_functions must find each
	// type and function, so that the next upgrade drops it.
	Working   []Statement
	Functions []Function
	Views     []View

	// afterTables and last are the statements that follow the tables, and everything.
	afterTables []Statement
	last        Statement
	step        *step
}

// Table is a table in the join's schema.
type Table struct {
	Name    string
	Create  Statement
	Indexes []Index
}

// Index is a B-tree.
type Index struct {
	// Name is left to Postgres, unless the definition asks for the index.
	Name, On, Where string
	// Distinct says that no two entries are alike, so that Postgres need not look for any to merge.
	Distinct bool
}

// Create gives the statement that creates the index.
func (i Index) Create(table string) string {
	return fmt.Sprintf("CREATE INDEX %sON %s (%s)%s%s;", only(i.Name != "", i.Name+" "), table, i.On,
		only(i.Distinct, " WITH (deduplicate_items = off)"), only(i.Where != "", " WHERE "+i.Where))
}

// View is one of the relations that users read.
type View struct {
	Name  string
	Query Statement
}

// New plans a join.
func New(join definition.Join) Plan { return plan(join, false) }

func plan(join definition.Join, carriedOver bool) Plan {
	switch join.Kind {
	case definition.Custom:
		return planCustom(join)
	case definition.Query:
		return planQuery(join, carriedOver)
	}
	s := newStep(join)
	s.carriedOver = carriedOver
	return s.plan()
}

func (s *step) plan() Plan {
	p := Plan{Overview: run("overview", s), afterTables: []Statement{run("finish tables", s)}, last: run("distribute", s), step: s}
	p.Types = sequence(each(s.Inputs, (*input).fieldsType), s.chainChecks(), s.checks(), run("output type", s), run("delta type", s)).Body
	p.Working = sequence(each(s.folded(), func(r ranked) Statement { return run("date values", r) }),
		each(s.Inputs, (*input).eventType), run("working types", s), s.expressions()).Body

	p.Tables = slices.Concat(s.Sides[0].storage.tables(), s.Sides[1].storage.tables(), optional(s.KeepsResults(), s.resultsTable()),
		optional(s.Departs(), s.departuresTable()))
	p.Functions = s.constants()
	p.Views = optional(s.StoreResults, View{"results", run("results view", s)})
	for _, a := range s.Groups {
		p.Tables = append(p.Tables, a.tables()...)
		p.Functions = append(p.Functions, a.write())
		p.Views = append(p.Views, a.view())
	}
	p.Views = append(p.Views, View{"pending", run("pending view", s)})

	p.Functions = slices.Concat(p.Functions, []Function{s.write()}, s.departFunctions(),
		s.Sides[0].functions(), s.Sides[1].functions(),
		mapped(s.folded(), func(r ranked) Function { return Function{Head: run("fold values", r)} }),
		optional(s.screens(), Function{Head: run("failing", s)}),
		optional(s.Delay != nil, s.withReleases()),
		optional(s.Timed(), s.runTimers()),
		optional(s.HasKeyedGroups(), s.expireGroups()),
		[]Function{s.forecast(), s.apply(), s.sweep(), s.erase(), s.explain()}, s.finders([]shelf{s.L.shelf(), s.R.shelf()}),
		optional(len(s.chained()) > 0, s.readFeed(func(in *input) Statement { return run("feed event", in.Reader()) })),
		optional(s.Changes.Record, Function{Head: run("fed rows", s)}))
	return p.withAccess(s.served()).withLogs()
}

// withLogs adds the feed and the dead letters, which are the same for hand-written joins.
func (p Plan) withLogs() Plan {
	if p.step.Changes.Record {
		p.Tables = append(p.Tables, Table{Name: "_changes", Create: run("feed table", p.step)})
		p.Views = append(p.Views, View{"changes", run("feed view", p.step)})
	}
	p.Views = append(p.Views, View{"dead_letters", run("dead letters view", p.step)})
	return p
}

// Create gives the SQL that creates and registers the join.
func (p Plan) Create() (string, error) { return p.create(nil) }

func (p Plan) create(then []string) (string, error) {
	parts := append([]string{p.Overview.String(), render("create schema", p.step)}, mapped(p.Types, Statement.String)...)
	for _, t := range p.Tables {
		parts = append(parts, p.table(t))
	}
	return p.script(parts, mapped(p.afterTables, Statement.String), p.code(func(v View) string {
		return fmt.Sprintf("CREATE VIEW %s AS\n%s;", p.step.Object(v.Name), v.Query)
	}), []string{render("register", p.step) + "\n" + p.last.String()}, then)
}

// Upgrade gives the SQL that replaces a join's functions and views, and that converts its tables in place if it has to.
func (p Plan) Upgrade(converts bool) (string, error) {
	parts := []string{p.Overview.String(), render("begin upgrade", p.step)}
	if converts {
		parts = append(parts, render("convert", conversion{p.step}))
	}
	return p.script(parts, p.code(func(v View) string {
		return fmt.Sprintf("SELECT pgjoin._upgrade_view(%s, %s, %s);", literal(p.step.Name), literal(v.Name), dollarQuote(v.Query.String()))
	}), []string{render("finish upgrade", p.step)})
}

func (p Plan) code(view func(View) string) []string {
	parts := append(mapped(p.Working, Statement.String), mapped(p.Functions, Function.String)...)
	return append(parts, mapped(p.Views, view)...)
}

func (p Plan) table(t Table) string {
	sql := t.Create.String()
	for _, index := range t.Indexes {
		sql += "\n" + index.Create(p.step.Object(t.Name))
	}
	return sql
}

func (p Plan) script(sections ...[]string) (string, error) {
	if p.step.err != nil {
		return "", fmt.Errorf("generate %s: %w", p.step.Name, p.step.err)
	}
	return strings.Join(slices.Concat(sections...), "\n\n") + "\n", nil
}
