package algebra

import (
	"slices"
	"strings"
)

// Op is the sort of an expression. Most are Other, which the planner passes on without knowing what they do.
type Op int

// The sorts.
const (
	Other Op = iota
	Reference
	// Literal is a constant without a cast. A string or a null takes its type from its place.
	Literal
	// Now is stream time.
	Now
	And
	Or
	Not
	// Comparison has two Args, and one of the operators below as its Name.
	Comparison
	// Exists and Scalar are subqueries.
	Exists
	Scalar
	// Row is a row constructor, or a whole row of a table. Its type has no name, so it cannot be stored.
	Row
	// Case is a CASE, in either form.
	Case
	// Check gives its one argument, or fails. The user did not write it.
	Check
)

// NullSafeEqual is the Name of a Comparison under which two nulls are equal.
const NullSafeEqual = "IS NOT DISTINCT FROM"

// mirrored gives the operator that says the same with the operands swapped.
var mirrored = map[string]string{"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<=", NullSafeEqual: NullSafeEqual}

// IsComparison reports whether an operator makes a Comparison.
func IsComparison(operator string) bool { return mirrored[operator] != "" }

// Expr is a scalar expression. It is never changed once it has been built, but for the Rel of a subquery.
type Expr struct {
	Op Op
	// Text is the SQL round and between the Args.
	Text []string
	Args []*Expr
	// Name is that of the operator or the built-in function, if there is one.
	Name string
	// Column is what a Reference reads, or a Scalar gives.
	Column *Column
	Rel    Rel
	Type   Type
	// Total says that it has a value for any values of its Args, Atomic that it needs no brackets, and Set that it returns rows.
	Total, Atomic, Set bool
	// At is its byte offset in the query.
	At int
}

// Ref reads a column.
func Ref(c *Column) *Expr {
	return &Expr{Op: Reference, Column: c, Type: c.Type, Total: true, Atomic: true}
}

// Constant is a literal that needs no brackets.
func Constant(sql string, t Type) *Expr {
	return &Expr{Op: Literal, Text: []string{sql}, Type: t, Total: true, Atomic: true}
}

// Format builds an expression that cannot fail, from SQL with a ? for each argument.
func Format(t Type, sql string, args ...*Expr) *Expr {
	return &Expr{Text: strings.Split(sql, "?"), Args: args, Type: t, Total: true}
}

// Compare builds a Comparison.
func Compare(left *Expr, operator string, right *Expr) *Expr {
	e := Format(Boolean, "? "+operator+" ?", left, right)
	e.Op, e.Name, e.At = Comparison, operator, left.At
	return e
}

// Mirror gives a Comparison with its operands swapped.
func (e *Expr) Mirror() *Expr { return Compare(e.Args[1], mirrored[e.Name], e.Args[0]) }

// IsEquality reports whether a condition can give a key.
func (e *Expr) IsEquality() bool {
	return e.Op == Comparison && (e.Name == "=" || e.Name == NullSafeEqual)
}

// IsInequality reports whether a condition can give a range.
func (e *Expr) IsInequality() bool { return e.Op == Comparison && !e.IsEquality() && e.Name != "<>" }

// All is true where every condition is, and Any where one is.
func All(conditions ...*Expr) *Expr { return connect(And, " AND ", "true", conditions) }

// Any is the counterpart of All.
func Any(conditions ...*Expr) *Expr { return connect(Or, " OR ", "false", conditions) }

func connect(op Op, word, empty string, args []*Expr) *Expr {
	switch len(args) {
	case 0:
		return Constant(empty, Boolean)
	case 1:
		return args[0]
	}
	e := Format(Boolean, "?"+strings.Repeat(word+"?", len(args)-1), args...)
	e.Op, e.At = op, args[0].At
	return e
}

// Negate moves the NOT inwards, which brings out the conjuncts of a negated OR.
func Negate(e *Expr) *Expr {
	switch e.Op {
	case Not:
		return e.Args[0]
	case Or:
		negated := make([]*Expr, len(e.Args))
		for i, arg := range e.Args {
			negated[i] = Negate(arg)
		}
		return All(negated...)
	}
	not := Format(Boolean, "NOT ?", e)
	not.Op, not.At = Not, e.At
	return not
}

// Conjuncts lists the conditions that must all be true for this one to be.
func (e *Expr) Conjuncts() (all []*Expr) {
	switch {
	case e == nil, e.Op == Literal && e.Text[0] == "true":
		return nil
	case e.Op != And:
		return []*Expr{e}
	}
	for _, arg := range e.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}

// Find gives the outermost part that passes a test, or nil. It does not look into subqueries.
func (e *Expr) Find(test func(*Expr) bool) *Expr {
	if test(e) {
		return e
	}
	for _, arg := range e.Args {
		if found := arg.Find(test); found != nil {
			return found
		}
	}
	return nil
}

// Has reports whether any part is of a sort.
func (e *Expr) Has(op Op) bool { return e.Find(func(part *Expr) bool { return part.Op == op }) != nil }

// ReturnsSet reports whether it calls a set-returning function.
func (e *Expr) ReturnsSet() bool { return e.Find(func(part *Expr) bool { return part.Set }) != nil }

// CanFail reports whether some row might make it raise an error. One that fails for all rows does so in the migration.
func (e *Expr) CanFail() bool {
	if !e.Total {
		return len(e.Columns()) > 0 || e.Has(Now)
	}
	return slices.ContainsFunc(e.Args, (*Expr).CanFail)
}

// Replace gives a copy in which each outermost part for which the function returns an expression is that one.
func (e *Expr) Replace(with func(*Expr) *Expr) *Expr {
	if other := with(e); other != nil {
		return other
	}
	if len(e.Args) == 0 {
		return e
	}
	changed := *e
	changed.Args = make([]*Expr, len(e.Args))
	for i, arg := range e.Args {
		changed.Args[i] = arg.Replace(with)
	}
	return &changed
}

// Substitute replaces columns by the values at the same places. It does not look into subqueries.
func (e *Expr) Substitute(columns Columns, values []*Expr) *Expr {
	return e.Replace(func(part *Expr) *Expr {
		if i := slices.Index(columns, part.Column); i >= 0 && part.Op == Reference {
			return values[i]
		}
		return nil
	})
}

// Subqueries lists the outermost ones.
func (e *Expr) Subqueries() (all []*Expr) {
	e.Find(func(part *Expr) bool {
		if part.Rel != nil {
			all = append(all, part)
		}
		return false
	})
	return all
}

// Columns lists those that it reads from outside itself.
func (e *Expr) Columns() (read Columns) {
	e.Find(func(part *Expr) bool {
		if part.Op == Reference {
			read = read.With(part.Column)
		} else if part.Rel != nil {
			read = read.With(Free(part.Rel)...)
		}
		return false
	})
	return read
}

// ColumnsOf lists those that any of the expressions reads.
func ColumnsOf(exprs ...*Expr) (read Columns) {
	for _, e := range exprs {
		read = read.With(e.Columns()...)
	}
	return read
}

// String gives its SQL. Two expressions with the same have the same value.
func (e *Expr) String() string { return new(Printer).Expr(e) }

// Describe gives it in the user's names, for people to read.
func (e *Expr) Describe() string { return (&Printer{labels: true}).Expr(e) }

// Sort is an item of an ORDER BY.
type Sort struct {
	By                     *Expr
	Descending, NullsFirst bool
}

// Direction is the SQL that follows the expression.
func (s Sort) Direction() string {
	switch {
	case s.Descending && s.NullsFirst:
		return " DESC"
	case s.Descending:
		return " DESC NULLS LAST"
	case s.NullsFirst:
		return " NULLS FIRST"
	}
	return ""
}

// Call is one of an aggregate or a window function.
type Call struct {
	Result *Column
	// Name is empty unless the function is built in. Function is its SQL.
	Name, Function string
	Args           []*Expr
	Filter         *Expr
	// Order is that of the aggregate, of its WITHIN GROUP, or of the window.
	Order []Sort
	// Frame is nil for a window's default. ByRows says that it takes no notice of ties.
	Frame                                         *Expr
	Star, Distinct, Variadic, WithinGroup, ByRows bool
	At                                            int
}

// IsGrouping reports whether it is GROUPING, which reads no rows.
func (c *Call) IsGrouping() bool { return c.Name == "grouping" }

// Slots gives the places of its expressions.
func (c *Call) Slots() []**Expr {
	slots := append(slotsOf(c.Args), sortSlots(c.Order)...)
	if c.Filter != nil {
		slots = append(slots, &c.Filter)
	}
	return slots
}

func slotsOf(exprs []*Expr) (slots []**Expr) {
	for i := range exprs {
		slots = append(slots, &exprs[i])
	}
	return slots
}

func sortSlots(order []Sort) (slots []**Expr) {
	for i := range order {
		slots = append(slots, &order[i].By)
	}
	return slots
}
