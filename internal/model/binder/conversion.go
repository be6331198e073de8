package binder

import (
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// The conversions that a query does not spell out, as far as the planner has to know of them.

// becomesDouble reports whether PostgreSQL converts a value to compare or combine it with another.
// That can fail, and can make two values equal.
func becomesDouble(value, other *algebra.Expr) bool {
	return other.Type == algebra.Double && value.Type.MayWiden() && value.Op != algebra.Literal
}

// like spells out that conversion.
func like(value, other *algebra.Expr) *algebra.Expr {
	if !becomesDouble(value, other) {
		return value
	}
	e := algebra.Format(algebra.Double, "?::float8", value)
	e.Name, e.Atomic, e.Total, e.At = "::float8", true, value.Type == algebra.Bigint, value.At
	return e
}

// unify takes values that PostgreSQL brings to one type, and reports whether that is sure to succeed.
func unify(values []*algebra.Expr) bool {
	total := true
	for _, typed := range slices.CompactFunc(slices.Clone(values), func(a, b *algebra.Expr) bool { return a.Type == b.Type }) {
		for _, value := range values {
			checkMoment(value, string(typed.Type))
			total = total && !becomesDouble(value, typed)
		}
	}
	return total
}

func isTimeType(name string) bool { return name == "date" || strings.HasPrefix(name, "time") }

// checkMoment refuses a constant such as 'today', which would stay what it was when a connection first planned it.
func checkMoment(e *algebra.Expr, typeName string) {
	if e.Op != algebra.Literal || !isTimeType(typeName) {
		return
	}
	for word := range strings.FieldsSeq(strings.ToLower(strings.Trim(e.Text[0], "'"))) {
		if slices.Contains([]string{"now", "today", "tomorrow", "yesterday"}, word) {
			algebra.Refuse(e.At, "%s reads the server's clock; use now() or current_date, which are stream time", e.Text[0])
		}
	}
}

// fixedMoment is checkMoment for the operand of a cast. It also makes a row fail that has such a text.
func fixedMoment(e *algebra.Expr, typeName string) *algebra.Expr {
	checkMoment(e, typeName)
	if !isTimeType(typeName) || e.Type != "" && e.Type != algebra.Text || len(e.Columns()) == 0 || e.ReturnsSet() {
		return e
	}
	checked := algebra.Format(e.Type, "pgjoin._fixed_moment(?)", e)
	checked.Op, checked.Atomic, checked.Total = algebra.Check, true, false
	return checked
}
