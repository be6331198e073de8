package procedures

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// NextSuffix ends the name of a join's successor, which is filled beside it and then takes its place.
const NextSuffix = "__next"

// Stage gives the SQL that creates a join's successor, to be filled from the stream by a rebuild.
func Stage(join definition.Join) (string, error) {
	create, err := createNext(join)
	return call("_before_stage", join) + create + call("_stage", join), err
}

// StageBack gives the SQL that undoes a Stage. It only removes a successor that has not been swapped in; otherwise it
// stages the previous definition.
func StageBack(previous definition.Join) (string, error) {
	create, err := createNext(previous)
	return call("_unstage", previous) + create + call("_stage_back", previous), err
}

func createNext(join definition.Join) (string, error) {
	join.Name += NextSuffix
	return Create(join)
}

// call gives a call of one of pgjoin's functions on a join.
func call(function string, join definition.Join) string {
	return fmt.Sprintf("SELECT pgjoin.%s(%s);\n", function, literal(join.Name))
}

// Reshape gives the SQL that replaces a join by one made from its stored rows, without reading the stream. The two
// may differ in their select, aggregates and feed. It returns "" if what is stored cannot suffice.
func Reshape(from, to definition.Join) (string, error) {
	if from.Kind == definition.Custom {
		return "", nil
	}
	old, err := newPlan(from)
	if err != nil {
		return "", err
	}
	next := to
	next.Name += NextSuffix
	p, err := newPlan(next)
	if err != nil {
		return "", err
	}
	r := newReshaping(old, p)
	if !r.possible() {
		return "", nil
	}
	p.CarriedOver = true
	create, err := render("create", p)
	if err != nil {
		return "", err
	}
	fill, err := render("reshape", r)
	return call("_require_rebuilt", to) + create + "\n" + fill, err
}

// reshaping is how a successor's tables come from its join's.
type reshaping struct {
	Old, P *plan
	// Same are the tables that are copied, each column from the one of its name.
	Same []string
	// Sources has, for each of P's outputs, the old output that holds it, or "" if it must be worked out.
	Sources []string
	// Fresh are the aggregates that are summed up from the results.
	Fresh []*aggregate
}

func (r *reshaping) root() *plan { return r.P }

func newReshaping(old, p *plan) *reshaping {
	r := &reshaping{Old: old, P: p}
	for _, s := range p.Sides {
		r.Same = append(r.Same, "_"+s.Name+"_rows")
		if s.Buffered() {
			r.Same = append(r.Same, "_"+s.Name+"_pending")
		}
	}
	if len(old.KeyedGroups()) > 0 && len(p.KeyedGroups()) > 0 {
		r.Same = append(r.Same, "_departures")
	}
	for _, o := range p.Outputs {
		source := ""
		if i := slices.IndexFunc(old.Outputs, o.holdsTheSame); i >= 0 {
			source = ident(old.Outputs[i].Name)
		}
		r.Sources = append(r.Sources, source)
	}
	if p.Stored() && !r.ChangesResults() {
		r.Same = append(r.Same, "_results")
	}
	for _, a := range p.Groups {
		if !slices.ContainsFunc(old.Groups, func(b *aggregate) bool { return reflect.DeepEqual(a.Aggregate, b.Aggregate) }) {
			r.Fresh = append(r.Fresh, a)
			continue
		}
		r.Same = append(r.Same, "_"+a.Name+"_groups")
		for i := range a.Ranked {
			r.Same = append(r.Same, fmt.Sprintf("_%s_values_%d", a.Name, i+1))
		}
	}
	return r
}

func (o output) holdsTheSame(other output) bool {
	return strings.TrimSpace(o.Expr.SQL) == strings.TrimSpace(other.Expr.SQL) && o.Where.SQL == other.Where.SQL
}

// ChangesResults reports whether a column of the results is not the old one of its name.
func (r *reshaping) ChangesResults() bool {
	return !slices.EqualFunc(r.Sources, r.P.Outputs, func(source string, o output) bool { return source == ident(o.Name) })
}

// Evaluates reports whether an output has to be worked out from the stored rows.
func (r *reshaping) Evaluates() bool { return slices.Contains(r.Sources, "") }

func (r *reshaping) possible() bool {
	if !r.Old.Stored() {
		startsFeed := r.P.Changes.Record && !r.Old.Changes.Record
		return !r.P.Stored() && !r.Evaluates() && len(r.Fresh) == 0 && !startsFeed &&
			(!r.P.Changes.Record || reflect.DeepEqual(r.Old.Select, r.P.Select))
	}
	// A gap's end is not stored, and a result that is never revised may be of a row that has since been corrected.
	return r.P.Stored() && (!r.Evaluates() || (!r.P.Gapped() && !r.P.L.Decides && r.P.Kind != definition.Once))
}
