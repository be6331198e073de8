package reference

import (
	"fmt"
	"math/big"
	"slices"
	"time"
)

// Record is a row of a view. A nil number is null.
type Record map[string]*big.Rat

// Record gives the fields as a row of a view.
func (f Fields) Record() Record {
	record := Record{}
	for name, v := range f {
		record[name] = nil
		if v.Valid {
			record[name] = big.NewRat(v.N, 1)
		}
	}
	return record
}

func (row result) project(columns map[string]Expr) Fields {
	out := Fields{}
	for name, expr := range columns {
		out[name] = expr(row.l, row.r)
	}
	return out
}

// Results is the `results` view, in no order.
func (j *Join) Results() []Record {
	var records []Record
	for _, row := range j.visible(func(f *fixed) bool { return !f.frozen || f.at+j.def.TTL.Results > j.now }) {
		records = append(records, row.project(j.def.Select).Record())
	}
	return records
}

// Aggregate is the view of one aggregate, in no order.
func (j *Join) Aggregate(name string) []Record {
	aggregate := j.def.Aggregates[name]
	groups := map[string][]result{}
	for _, row := range j.visible(func(f *fixed) bool { return !aggregate.Keyed || !f.groupsGone }) {
		group := fmt.Sprint(row.project(aggregate.GroupBy))
		groups[group] = append(groups[group], row)
	}

	if len(aggregate.GroupBy) == 0 && len(groups) == 0 && !j.def.AsFed {
		groups[""] = nil
	}

	var records []Record
	for _, rows := range groups {
		record := Record{}
		if len(rows) > 0 {
			record = rows[0].project(aggregate.GroupBy).Record()
		}
		for column, measure := range aggregate.Values {
			record[column] = measure.over(rows)
		}
		records = append(records, record)
	}
	return records
}

// Func is an aggregate function.
type Func string

// The aggregate functions.
const (
	Count Func = "count"
	Sum   Func = "sum"
	Avg   Func = "avg"
	Min   Func = "min"
	Max   Func = "max"
)

func (m Measure) over(rows []result) *big.Rat {
	var values []int64
	var sum int64
	for _, row := range rows {
		if v := m.Of(row.l, row.r); v.Valid && m.Where.holds(row.l, row.r) {
			values = append(values, v.N)
			sum += v.N
		}
	}
	switch count := int64(len(values)); {
	case m.Func == Count:
		return big.NewRat(count, 1)
	case count == 0:
		return nil
	case m.Func == Sum:
		return big.NewRat(sum, 1)
	case m.Func == Avg:
		return big.NewRat(sum, count)
	case m.Func == Min:
		return big.NewRat(slices.Min(values), 1)
	default:
		return big.NewRat(slices.Max(values), 1)
	}
}

// Waiting is a row of the `pending` view.
type Waiting struct {
	Side    Side
	Fields  Fields
	Expires time.Duration
}

// Pending is the `pending` view, in no order.
func (j *Join) Pending() []Waiting {
	var waiting []Waiting
	pairs := j.pairs()
	for _, r := range j.rows {
		if j.waits(r.side) && !r.unmatchable() && !r.forgotten && !matched(r, pairs) {
			waiting = append(waiting, Waiting{r.side, r.fields, j.deadline(r)})
		}
	}
	return waiting
}
