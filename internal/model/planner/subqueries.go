package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// lift turns each subquery that reads an input into a join, and each lateral join into a plain one where it can.
func (b *builder) lift(rel algebra.Rel) algebra.Rel {
	if join, ok := rel.(*algebra.Join); ok {
		return b.liftJoin(join)
	}
	for _, in := range rel.Inputs() {
		*in = b.lift(*in)
	}
	if !slices.ContainsFunc(algebra.Exprs(rel), hasChangingSubquery) {
		return rel
	}
	if len(rel.Inputs()) == 0 {
		join := &algebra.Join{Type: algebra.Inner, Left: algebra.OneRow(), Right: rel}
		b.liftInto(&join.Left, rel.Slots())
		return join
	}
	in := rel.Inputs()[0]
	b.liftInto(in, rel.Slots())
	if filter, ok := rel.(*algebra.Filter); ok {
		filter.Where = algebra.All(filter.Where...).Conjuncts()
	}
	return rel
}

func hasChangingSubquery(e *algebra.Expr) bool {
	return slices.ContainsFunc(e.Subqueries(), func(subquery *algebra.Expr) bool { return algebra.Changes(subquery.Rel) })
}

func (b *builder) liftJoin(join *algebra.Join) algebra.Rel {
	nested, plain := split(join.On, hasChangingSubquery)
	join.On = plain
	switch {
	case len(nested) == 0:
	case join.Type == algebra.Inner:
		return b.lift(algebra.Filtered(join, nested...))
	case join.Type == algebra.Full:
		algebra.Refuse(nested[0].At, "the ON of a FULL JOIN cannot hold a subquery that reads a stream; select its result on one side")
	default:
		ofLeft, others := split(nested, over(join.Left.Outputs()))
		for _, e := range ofLeft {
			join.On = append(join.On, algebra.Ref(b.namer.Hoist(&join.Left, e)))
		}
		join.Right = algebra.Filtered(join.Right, others...)
	}
	join.Left, join.Right = b.lift(join.Left), b.lift(join.Right)
	return b.decorrelate(join)
}

// liftInto joins the correlated subqueries first. The others are global figures, and what is above them is computed on read.
func (b *builder) liftInto(in *algebra.Rel, slots []**algebra.Expr) {
	for _, correlated := range []bool{true, false} {
		for _, slot := range slots {
			*slot = (*slot).Replace(func(e *algebra.Expr) *algebra.Expr {
				if e.Rel == nil || !algebra.Changes(e.Rel) || correlated && len(algebra.Free(e.Rel)) == 0 {
					return nil
				}
				if e.Op == algebra.Exists {
					return b.joinExists(in, e)
				}
				return b.joinScalar(in, e)
			})
		}
	}
}

func (b *builder) joinExists(in *algebra.Rel, e *algebra.Expr) *algebra.Expr {
	rel := e.Rel
	// One row is as good as any number.
	if limit, ok := rel.(*algebra.Limit); ok && limit.KeepsOne() && limit.Offset == nil {
		rel = prune(limit.In, nil)
	}
	rel, found := b.lift(rel), b.namer.New("found", algebra.Boolean)
	if len(algebra.Free(rel)) > 0 {
		*in = b.decorrelate(&algebra.Join{Type: algebra.Mark, Left: *in, Right: rel, Mark: found, At: e.At})
		return algebra.Ref(found)
	}
	anyRow := &algebra.Call{Result: found, Name: "bool_or", Function: "bool_or", Args: []*algebra.Expr{algebra.All()}}
	*in = &algebra.Join{Type: algebra.Left, Left: *in, Right: &algebra.Group{In: rel, Calls: []*algebra.Call{anyRow}}, At: e.At}
	return algebra.Format(algebra.Boolean, "? IS TRUE", algebra.Ref(found))
}

func (b *builder) joinScalar(in *algebra.Rel, e *algebra.Expr) *algebra.Expr {
	join := &algebra.Join{Type: algebra.Left, Left: *in, Right: b.lift(e.Rel), At: e.At}
	value := algebra.Ref(e.Column)
	if !b.givesOneRow(join.Right) {
		count := &algebra.Call{Result: b.namer.New("rows", algebra.Bigint), Name: "count", Function: "count", Star: true}
		counted := &algebra.Window{In: join.Right, Calls: []*algebra.Call{count}, At: e.At}
		join.Right = &algebra.Limit{In: counted, Count: algebra.Constant("1", ""), At: e.At}
		value = algebra.Format(e.Type, "CASE WHEN pgjoin._one_row(?) THEN ? ELSE ? END", algebra.Ref(count.Result), value, value)
		value.Total = false
	}
	*in = b.decorrelate(join)
	return value
}

// givesOneRow reports whether a subquery has at most one row for any row of the query round it.
func (b *builder) givesOneRow(rel algebra.Rel) bool {
	var fixed algebra.Columns
	for r := rel; ; r = *r.Inputs()[0] {
		if filter, ok := r.(*algebra.Filter); ok {
			fixed = fixed.With(fixedBy(filter)...)
		} else if _, ok := r.(*algebra.Extend); !ok {
			return algebra.Unique(rel, fixed)
		}
	}
}

// fixedBy lists the columns that a filter sets equal to a constant, or to a value of the same type from outside.
func fixedBy(filter *algebra.Filter) (fixed algebra.Columns) {
	own := filter.Outputs()
	for _, e := range filter.Where {
		for i := 0; e.IsEquality() && i < 2; i++ {
			column, value := e.Args[i], e.Args[1-i]
			alike := value.Op == algebra.Literal || column.Type != "" && column.Type == value.Type
			if column.Op == algebra.Reference && alike && !value.Columns().Meets(own) {
				fixed = fixed.With(column.Column)
			}
		}
	}
	return fixed
}
