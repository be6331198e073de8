package procedures

import (
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures/internal/sqlgen"
)

// NextSuffix ends the name of a join's successor, which is filled beside it and then takes its place.
const NextSuffix = sqlgen.NextSuffix

// Spec tells a worker how to feed a join.
func Spec(join definition.Join) catalog.Spec { return sqlgen.Spec(join) }

// Create gives the SQL that creates and registers a join. It must run inside one transaction.
func Create(join definition.Join) (string, error) { return sqlgen.New(join).Create() }

// Drop gives the SQL that removes a join and all its data.
func Drop(join definition.Join) string {
	return sqlgen.Call("_unstage", join.Name) + sqlgen.Call("_unregister", join.Name) + sqlgen.Call("_drop_schema", join.Name)
}

// SetTTLs gives the calls that set the TTLs that differ, so that an operator's values for the others stand.
func SetTTLs(join string, from, to definition.TTLs) string { return sqlgen.SetTTLs(join, from, to) }

// SetSpec gives the call that tells a live join's workers of a change that leaves its tables, inputs and lanes alone.
func SetSpec(join definition.Join) (string, error) {
	sql, err := sqlgen.SetSpec(join)
	return sqlgen.Call("_require_rebuilt", join.Name) + sql, err
}

// Alter gives the SQL that changes a join in place, and holds only what differs. It returns "" if the join's tables cannot stay.
func Alter(from, to definition.Join) (string, error) { return sqlgen.Alter(from, to) }

// Stage gives the SQL that creates a join's successor, to be filled from the stream by a rebuild.
func Stage(join definition.Join) (string, error) { return Staging{}.SQL(join) }

// StageBack gives the SQL that undoes a Stage. It only removes a successor that has not been swapped in; otherwise it
// stages the previous definition.
func StageBack(previous definition.Join) (string, error) { return Staging{Back: true}.SQL(previous) }

// Staging is a way to create a successor.
type Staging struct {
	// Back is StageBack, and Seeded lets the rebuild start from the join's stored rows.
	Back, Seeded bool
}

// SQL is Stage, in this way.
func (s Staging) SQL(join definition.Join) (string, error) {
	before, after, create := "_before_stage", "_stage", Create
	if s.Back {
		before, after = "_unstage", "_stage_back"
	}
	if s.Seeded {
		create = sqlgen.CreateSeeded
	}
	next := join
	next.Name += NextSuffix
	sql, err := create(next)
	return sqlgen.Call(before, join.Name) + sql + sqlgen.Call(after, join.Name), err
}

// Reshape gives the SQL that replaces a join by one made from its stored rows, without reading the stream. The two
// may differ in their fields, select, aggregates and feed. It returns "" if what is stored cannot suffice.
func Reshape(from, to definition.Join) (string, error) {
	sql, err := sqlgen.Reshape(from, to)
	if sql == "" {
		return "", err
	}
	return sqlgen.Call("_require_rebuilt", to.Name) + sql, nil
}
