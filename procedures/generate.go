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

// Stage gives the SQL that creates a join's successor, to be filled from the stream by a rebuild.
func Stage(join definition.Join) (string, error) { return stage(join, "_before_stage", "_stage") }

// StageBack gives the SQL that undoes a Stage. It only removes a successor that has not been swapped in; otherwise it
// stages the previous definition.
func StageBack(previous definition.Join) (string, error) {
	return stage(previous, "_unstage", "_stage_back")
}

func stage(join definition.Join, before, after string) (string, error) {
	next := join
	next.Name += NextSuffix
	create, err := Create(next)
	return sqlgen.Call(before, join.Name) + create + sqlgen.Call(after, join.Name), err
}

// Reshape gives the SQL that replaces a join by one made from its stored rows, without reading the stream. The two
// may differ in their select, aggregates and feed. It returns "" if what is stored cannot suffice.
func Reshape(from, to definition.Join) (string, error) {
	sql, err := sqlgen.Reshape(from, to)
	if sql == "" {
		return "", err
	}
	return sqlgen.Call("_require_rebuilt", to.Name) + sql, nil
}
