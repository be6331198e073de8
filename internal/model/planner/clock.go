package planner

import (
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// separateTime rewrites each comparison with now() as an inequality of a row's value with a bound that never falls,
// in that order. It refuses any other use of now().
func separateTime(tree algebra.Rel) {
	algebra.Walk(tree, func(rel algebra.Rel) {
		for _, slot := range rel.Slots() {
			*slot = (*slot).Replace(separate)
		}
		if filter, ok := rel.(*algebra.Filter); ok {
			filter.Where = algebra.All(filter.Where...).Conjuncts()
		}
	})
}

func separate(e *algebra.Expr) *algebra.Expr {
	if e.Op == algebra.Now {
		algebra.Refuse(e.At, "stream time may stand only on one side of a comparison, with a row's own values on the other; "+
			"write it as in placed_at < now() - interval '2 days', or use it when you read the results")
	}
	if e.Op != algebra.Comparison || e.Name == algebra.NullSafeEqual {
		return nil
	}
	for _, turned := range []*algebra.Expr{e, e.Mirror()} {
		if test := byAge(turned); test != nil {
			turned = test
		}
		value, bound := turned.Args[0], turned.Args[1]
		if value.Has(algebra.Now) || !rises(bound) {
			continue
		}
		if turned.IsInequality() {
			return turned
		}
		if len(value.Subqueries()) > 0 {
			continue
		}
		equal := algebra.All(algebra.Compare(value, "<=", bound), algebra.Compare(value, ">=", bound))
		if turned.Name == "<>" {
			return algebra.Negate(equal)
		}
		return equal
	}
	return nil
}

// byAge turns a comparison such as `now() - at > span` into `at + span < now()`, or gives nil for one of another form.
func byAge(e *algebra.Expr) *algebra.Expr {
	age, span := inSeconds(e.Args[0]), e.Args[1]
	if !isAge(age) || span.Has(algebra.Now) {
		return nil
	}
	now, then := age.Args[0], age.Args[1]
	var due *algebra.Expr
	switch {
	case now.Type == algebra.Timestamptz:
		// This also takes `now() - span > at`.
		due = algebra.Format(algebra.Timestamptz, "pgjoin._after(?, ?)", then, span)
	case now.Type == algebra.Date && then.Type == algebra.Date:
		origin := algebra.Constant("date 'epoch'", algebra.Date)
		now, due = minus(now, origin), algebra.Format("", "? + ?", minus(then, origin), span)
	case isEpoch(now):
		due = algebra.Format("", "? + ?", then, span)
	default:
		return nil
	}
	due.Total = false
	return algebra.Compare(now, e.Name, due).Mirror()
}

// isAge reports whether an expression subtracts a row's value from the time.
func isAge(e *algebra.Expr) bool {
	return e.Name == "-" && len(e.Args) == 2 && rises(e.Args[0]) && len(e.Args[1].Columns()) > 0 && !e.Args[1].Has(algebra.Now)
}

func isEpoch(e *algebra.Expr) bool {
	return (e.Name == "extract" || e.Name == "date_part") && len(e.Args) == 2 && e.Args[0].String() == "'epoch'"
}

// inSeconds turns `extract(epoch from now() - at)` into a difference of two epochs, and leaves anything else as it is.
func inSeconds(e *algebra.Expr) *algebra.Expr {
	if !isEpoch(e) || !isAge(e.Args[1]) || e.Args[1].Args[1].Type != algebra.Timestamptz {
		return e
	}
	age, epoch := e.Args[1], func(of *algebra.Expr) *algebra.Expr {
		seconds := *e
		seconds.Args = []*algebra.Expr{e.Args[0], of}
		return &seconds
	}
	return minus(epoch(age.Args[0]), epoch(age.Args[1]))
}

func minus(a, b *algebra.Expr) *algebra.Expr {
	e := algebra.Format("", "? - ?", a, b)
	e.Name = "-"
	return e
}

// rises reports whether an expression depends on nothing but the time, and never falls as that passes.
func rises(e *algebra.Expr) bool {
	if e.Op == algebra.Now {
		return true
	}
	at := slices.IndexFunc(e.Args, func(arg *algebra.Expr) bool { return arg.Has(algebra.Now) })
	if at < 0 || len(e.Columns()) > 0 || len(e.Subqueries()) > 0 || !rises(e.Args[at]) ||
		slices.ContainsFunc(e.Args[at+1:], func(arg *algebra.Expr) bool { return arg.Has(algebra.Now) }) {
		return false
	}
	switch e.Name {
	case "+", "::date", "::timestamp", "::timestamptz", "::int8", "::numeric", "::float8", "floor", "ceil":
		return true
	case "-":
		return at == 0 && len(e.Args) == 2
	case "*", "/":
		return at == 0 && e.Args[1].Op == algebra.Literal && e.Args[1].Text[0][0] >= '1' && e.Args[1].Text[0][0] <= '9'
	case "date_trunc", "date_bin", "timezone":
		return at == 1
	}
	return isEpoch(e)
}

func isTimed(e *algebra.Expr) bool {
	return e.IsInequality() && rises(e.Args[1])
}

// expires reports whether a condition holds only until some moment.
func expires(e *algebra.Expr) bool { return isTimed(e) && e.Name[0] == '>' }

// clocked gives an expression in which each comparison with the time is a column, if the node has the value that it compares.
func (b *builder) clocked(n **Node, e *algebra.Expr) *algebra.Expr {
	return e.Replace(func(part *algebra.Expr) *algebra.Expr {
		if !isTimed(part) || !over((*n).Columns)(part) {
			return nil
		}
		clock := &Clock{Value: b.hoist(n, part.Args[0]), Flag: b.namer.New("due", algebra.Boolean)}
		clock.Test, clock.Flag.Label = algebra.Compare(algebra.Ref(clock.Value), part.Name, part.Args[1]), part.Describe()
		*n = &Node{Op: clock, Inputs: []*Node{*n}, Columns: (*n).Columns.With(clock.Flag), Table: new(Table)}
		return algebra.Ref(clock.Flag)
	})
}

// refuseTime is for a tree that runs only when its rows change.
func refuseTime(tree algebra.Rel) {
	algebra.Walk(tree, func(rel algebra.Rel) {
		for _, e := range algebra.Exprs(rel) {
			if now := e.Find(func(part *algebra.Expr) bool { return part.Op == algebra.Now }); now != nil {
				algebra.Refuse(now.At, "here now() is not compared with the values of one row of a stream; "+
					"select those values, and compare them with now() in an outer query")
			}
		}
	})
}
