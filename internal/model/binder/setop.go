package binder

import (
	"fmt"
	"slices"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// setOperation gives every one but UNION ALL as a group over that, which counts each row's copies on both sides.
func (b *binder) setOperation(stmt *pg.SelectStmt, outer *scope) query {
	left, right := b.query(stmt.Larg, outer), b.query(stmt.Rarg, outer)
	if len(left.Columns) != len(right.Columns) {
		algebra.Refuse(right.at, "the two SELECTs have %d and %d columns; give both the same number", len(left.Columns), len(right.Columns))
	}
	union := &algebra.Union{Branches: []algebra.Branch{left.branch(), right.branch()}}
	for i, name := range left.Names {
		typed := algebra.Columns{left.Columns[i], right.Columns[i]}.Refs()
		for side := range union.Branches {
			if branch := &union.Branches[side]; becomesDouble(branch.Values[i], typed[1-side]) {
				typed[side] = algebra.Ref(b.Namer.Hoist(&branch.In, like(typed[side], typed[1-side])))
				branch.Values[i] = typed[side]
			}
		}
		union.Columns = append(union.Columns, b.Namer.New(name, resultType("coalesce", typed)))
	}
	q := query{Query: algebra.Query{Rel: union, Names: left.Names, Columns: slices.Clone(union.Columns)}, at: left.at}
	group := &algebra.Group{In: union, Keys: slices.Clone(union.Columns), At: right.at}
	if stmt.Op == pg.SetOperation_SETOP_UNION {
		if !stmt.All {
			q.Rel = group
		}
		return q
	}

	isLeft := b.Namer.New("is_left", algebra.Boolean)
	union.Columns = append(union.Columns, isLeft)
	for i, side := range []*algebra.Expr{algebra.Ref(isLeft), algebra.Negate(algebra.Ref(isLeft))} {
		union.Branches[i].Values = append(union.Branches[i].Values, algebra.Constant(fmt.Sprint(i == 0), algebra.Boolean))
		call := &algebra.Call{Result: b.Namer.New("found", algebra.Boolean), Name: "bool_or", Function: "bool_or", Args: []*algebra.Expr{side}}
		if stmt.All {
			call = &algebra.Call{Result: b.Namer.New("copies", algebra.Bigint), Name: "count", Function: "count", Star: true, Filter: side}
		}
		group.Calls = append(group.Calls, call)
	}
	sides := algebra.Results(group.Calls).Refs()
	copies := "least(?, ?)"
	if stmt.Op == pg.SetOperation_SETOP_EXCEPT {
		if copies = "? - ?"; !stmt.All {
			sides[1] = algebra.Negate(sides[1])
		}
	}
	if q.Rel = algebra.Filtered(group, sides...); stmt.All {
		series := &algebra.Function{Call: algebra.Format("", "generate_series(1, "+copies+")", sides...), Columns: algebra.Columns{b.Namer.New("copy", "")}}
		q.Rel = &algebra.Join{Type: algebra.Inner, Left: group, Right: series}
	}
	return q
}

func (q query) branch() algebra.Branch {
	branch := algebra.Branch{In: q.Rel, Values: algebra.Columns(q.Columns).Refs()}
	for i, column := range q.Columns {
		if literal := q.literals[column]; literal != nil {
			branch.Values[i] = literal
		}
	}
	return branch
}

func (b *binder) values(lists []*pg.Node, outer *scope) query {
	values := new(algebra.Values)
	for _, list := range lists {
		row := b.exprs(&scope{outer: outer}, list.GetList().Items)
		if len(values.Rows) > 0 && len(row) != len(values.Rows[0]) {
			b.refuse("the rows of VALUES have %d and %d columns; give all the same number", len(values.Rows[0]), len(row))
		}
		values.Rows = append(values.Rows, row)
	}
	q := query{at: b.at}
	for i := range values.Rows[0] {
		q.Names = append(q.Names, fmt.Sprintf("column%d", i+1))
		values.Columns = append(values.Columns, b.Namer.New(q.Names[i], ""))
	}
	q.Rel, q.Columns = values, values.Columns
	return q
}
