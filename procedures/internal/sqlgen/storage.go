package sqlgen

import (
	"fmt"
	"slices"
)

// storage keeps one side's rows. The rest of a step handles a row as a value of the side's row type. It finds the
// stored ones through source and has, and updates their counts of partners there.
type storage interface {
	tables() []Table
	// source is a FROM item that has the columns of a row.
	source() string
	// has finds a row of the source by its key and id. The target of an UPDATE or DELETE cannot stand in a LATERAL.
	has(r row, key, id string, target bool) string
	// replace stores _new_rows in place of _old_rows.
	replace() Statement
	// redate gives stored rows the dates that they have in _superseded.
	redate() Statement
	// remove is a DELETE of those of the rows with _keys and _ids that have expired, under the alias stored.
	remove() string
	// limitSweep lowers _until to the date by which about _limit rows have expired, and removeRange is a DELETE of those.
	// It leaves out the rows of that date if findCrowd has found too many, and given some as _keys and _ids.
	limitSweep() Statement
	findCrowd() Statement
	removeRange() string
}

// byDate is the index through which rows expire. Its condition keeps it from every statement that does not ask for it in
// these very words. Dates are coarse, so Postgres merges its entries and it takes little room.
var byDate = Index{On: "_part, _at", Where: "_at < 'infinity'"}

// rowTables is a table with a row for each event, and another for the pending buffer.
type rowTables struct{ *side }

func (t rowTables) tables() []Table {
	// A Ranged side has one index that starts with the key, so that a search cannot take the wrong one.
	rows := Table{Name: t.part("rows"), Create: run("rows table", t.side), Indexes: slices.Concat(
		[]Index{{On: either(t.Ranged, "(_key || _id)", "_key, _id"), Distinct: true}, byDate},
		t.kind.indexes(t.side), t.idIndex(),
		optional(t.Forgets(), Index{On: "_part, _t", Where: "isfinite(_at)"}),
		optional(t.Delay != nil, Index{On: "_part, _t", Where: "_held"}))}
	pending := Table{Name: t.part("pending"), Create: run("pending table", t.side), Indexes: slices.Concat(
		[]Index{{On: only(t.Queued, "_key, ") + "_row"}},
		optional(t.Deferred(), Index{On: "_part, _due", Where: "NOT _shown"}),
		optional(t.Deferred(), Index{On: "_part, " + only(t.Waits(), "_met, ") + "_dated", Where: "NOT _shown"}),
		optional(t.Waits(), Index{On: "_part, _since", Where: "NOT _met"}))}
	return append([]Table{rows}, optional(t.Buffered(), pending)...)
}

func (t rowTables) source() string { return t.Rows() }

func (t rowTables) has(r row, key, id string, target bool) string {
	equals := either(target, " = ANY (ARRAY[%s])", " = %s")
	if t.Ranged {
		return r.sql("@._key || @._id") + fmt.Sprintf(equals, key+" || "+id)
	}
	return r.sql("@._key") + fmt.Sprintf(equals, key) + r.sql(" AND @._id = ") + id
}

func (t rowTables) replace() Statement { return run("replace rows", t.side) }

func (t rowTables) redate() Statement { return when(!t.Event.Lasts(), run("redate rows", t.side)) }

func (t rowTables) remove() string { return render("remove rows", t.side) }

func (t rowTables) limitSweep() Statement { return run("find last date", t.side) }

func (t rowTables) findCrowd() Statement { return t.finds("find crowd") }

func (t rowTables) removeRange() string { return render("remove range", t.side) }
