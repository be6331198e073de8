package sqlgen

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// alteration takes a join from one plan to another in place, and holds only what differs.
type alteration struct {
	*step
	old, next Plan
	// AddedOutputs and DroppedOutputs end the new and the old list.
	AddedOutputs, DroppedOutputs []output
}

// Alter gives the SQL for a change in place. The joins may differ in what only workers read, in their indexes and `into` tables,
// in the length of the cutoff, the delay or the wait of `emit`, in the columns of their feeds, and in the fields and select columns
// that are stored last. It returns "" if the tables cannot stay.
func Alter(from, to definition.Join) (string, error) {
	a := alteration{old: New(from), next: New(to)}
	if a.step = a.next.step; a.err != nil || a.old.step.err != nil || !a.keepsTables() {
		return "", nil
	}
	addFields, dropFields := a.fields()
	retypes := len(addFields)+len(dropFields)+len(a.AddedOutputs)+len(a.DroppedOutputs) > 0
	code := a.code(retypes)
	feeds := a.Changes.Record && !slices.Equal(a.old.function("_fed_rows"), a.next.function("_fed_rows"))
	retimes := a.L != nil && !reflect.DeepEqual(mapped(a.old.step.constants(), Function.String), mapped(a.constants(), Function.String))
	views := a.views()
	dropIndexes, createIndexes := a.indexes()
	say := func(wanted bool, name string) []string {
		if !wanted {
			return nil
		}
		return []string{render(name, a)}
	}
	newChecks := *a.step
	newChecks.Checks = those(a.Checks, func(c check) bool { return !slices.Contains(a.old.step.Checks, c) })

	return a.next.script(
		say(true, "begin alter"), say(feeds, "save feed"), say(retimes && a.Cutoff != nil, "keep cutoff"),
		say(retypes, "drop expressions"), dropIndexes,
		addFields, mapped(newChecks.checks().Body, Statement.String), say(len(a.AddedOutputs) > 0, "add outputs"),
		views, say(len(a.DroppedOutputs) > 0, "drop outputs"), dropFields,
		code, say(len(code) > 0, "tune functions"), say(true, "finish alter"),
		say(len(a.AddedOutputs) > 0 && a.KeepsResults(), "fill outputs"), createIndexes, say(feeds, "amend feed"), say(retimes, "retime"),
		say(!reflect.DeepEqual(Spec(from).Targets, Spec(to).Targets) || len(views) > 0 && a.HasTargets(), "follow targets"))
}

// keepsTables also finds the outputs that come and go.
func (a *alteration) keepsTables() bool {
	old := a.old.step
	shared := min(len(old.Outputs), len(a.Outputs))
	a.AddedOutputs, a.DroppedOutputs = a.Outputs[shared:], old.Outputs[shared:]
	if !slices.Equal(old.Outputs[:shared], a.Outputs[:shared]) {
		return false
	}
	// A new column has to be worked out for the stored results, and without those the feed could not be amended.
	if a.L != nil && !slices.Equal(old.Select, a.Select) && either(a.KeepsResults(), a.Unrepeatable, a.FeedsResults()) {
		return false
	}
	for i, in := range a.Inputs {
		before, after := definition.Names(old.Inputs[i].Event.Fields), definition.Names(in.Event.Fields)
		if n := min(len(before), len(after)); !slices.Equal(before[:n], after[:n]) {
			return false
		}
	}
	return slices.Equal(a.old.layout(), a.next.layout())
}

// layout is the text of the tables, and of the types of a query's nodes.
func (p Plan) layout() []string {
	types := those(p.Types, func(s Statement) bool { return s.Name == "change type" })
	return append(mapped(types, Statement.String), mapped(p.Tables, func(t Table) string { return t.Create.String() })...)
}

// fields gives the statements that add fields or drop them. Rows that are stored read as null for a new one.
func (a alteration) fields() (adds, drops []string) {
	for i, in := range a.Inputs {
		before, after := a.old.step.Inputs[i].Event.Fields, in.Event.Fields
		shared := min(len(before), len(after))
		for _, f := range after[shared:] {
			adds = append(adds, fmt.Sprintf("ALTER TYPE %s ADD ATTRIBUTE %s %s;", in.Fields(), ident(f.Name), f.Type.SQL()))
		}
		for _, f := range before[shared:] {
			drops = append(drops, fmt.Sprintf("ALTER TYPE %s DROP ATTRIBUTE %s;", in.Fields(), ident(f.Name)))
		}
	}
	return adds, drops
}

var created = regexp.MustCompile(`(?m)^CREATE FUNCTION ([^(]+)\(`)

func nameOf(function string) string { return created.FindStringSubmatch(function)[1] }

// function gives the text of one, if the plan has it.
func (p Plan) function(name string) []string {
	return those(mapped(p.Functions, Function.String), func(f string) bool { return strings.Contains(f, "FUNCTION "+p.step.Object(name)+"(") })
}

// code replaces the functions that differ. Those whose bodies Postgres has parsed are made again whenever a type changes.
func (a alteration) code(retypes bool) (parts []string) {
	for _, s := range a.next.Working {
		if retypes && s.Name == "user functions" {
			parts = append(parts, s.String())
		}
	}
	old, next := mapped(a.old.Functions, Function.String), mapped(a.next.Functions, Function.String)
	for i, f := range next {
		if !slices.Contains(old, f) || retypes && a.next.Functions[i].Head.Name == "rest of fields" {
			parts = append(parts, strings.Replace(f, "CREATE FUNCTION ", "CREATE OR REPLACE FUNCTION ", 1))
		}
	}
	for _, f := range those(old, func(f string) bool { return !slices.Contains(next, f) }) {
		if len(those(next, func(other string) bool { return nameOf(other) == nameOf(f) })) == 0 {
			parts = append(parts, "DROP FUNCTION "+nameOf(f)+";")
		}
	}
	return parts
}

func (a alteration) views() (parts []string) {
	for i, v := range a.next.Views {
		if query := v.Query.String(); query != a.old.Views[i].Query.String() {
			parts = append(parts, strings.TrimSpace(Call("_replace_view", a.Name, literal(v.Name), dollarQuote(query))))
		}
	}
	return parts
}

// indexes names each that it creates. One that Postgres has named goes only with its column.
func (a alteration) indexes() (drops, creates []string) {
	missing := func(from, in Table) []Index {
		return those(from.Indexes, func(i Index) bool {
			return !slices.ContainsFunc(in.Indexes, func(other Index) bool { return other.On == i.On })
		})
	}
	for at, t := range a.next.Tables {
		for _, i := range missing(a.old.Tables[at], t) {
			drops = append(drops, "DROP INDEX IF EXISTS "+a.Object(a.next.indexName(t.Name, i.On))+";")
		}
		for _, i := range missing(t, a.old.Tables[at]) {
			i.Name = a.next.indexName(t.Name, i.On)
			creates = append(creates, i.Create(a.Object(t.Name)))
		}
	}
	return drops, creates
}

// AddedList is the select list of the new outputs.
func (a alteration) AddedList() string { return outputList(a.AddedOutputs) }

// AddedNames lists them, each after a prefix.
func (a alteration) AddedNames(prefix string) []string {
	return mapped(a.AddedOutputs, func(o output) string { return prefix + ident(o.Name) })
}

// DroppedNames are not quoted.
func (a alteration) DroppedNames() []string {
	return mapped(a.DroppedOutputs, func(o output) string { return o.Name })
}

// Timers lists the sides whose unmatched rows wait to become results.
func (a alteration) Timers() []*side { return those(a.Sides, (*side).Deferred) }
