package algebra

import (
	"cmp"
	"strings"
)

// Expr gives an expression's SQL.
func (p *Printer) Expr(e *Expr) string {
	switch e.Op {
	case Reference:
		if p.labels {
			return e.Column.Label
		}
		return e.Column.Name
	case Now:
		return cmp.Or(p.Now, "now()")
	case Exists, Scalar:
		return p.subquery(e)
	case Check:
		if p.labels {
			return p.operand(e.Args[0])
		}
	}
	sql := e.Text[0]
	for i, arg := range e.Args {
		if before, after := e.Text[i], e.Text[i+1]; isListed(before, after) {
			sql += p.Expr(arg)
		} else {
			sql += p.operand(arg)
		}
		sql += e.Text[i+1]
	}
	return sql
}

// isListed reports whether what stands between two texts is a whole item of a list in brackets.
func isListed(before, after string) bool {
	return (strings.HasSuffix(before, "(") || strings.HasSuffix(before, ", ")) &&
		(strings.HasPrefix(after, ")") || strings.HasPrefix(after, ","))
}

func (p *Printer) operand(e *Expr) string {
	if e.Atomic {
		return p.Expr(e)
	}
	return "(" + p.Expr(e) + ")"
}

func (p *Printer) subquery(e *Expr) string {
	switch {
	case p.labels:
		return "(subquery)"
	case e.Op == Exists:
		return "EXISTS " + Bracket(p.Select(e.Rel, nil))
	}
	return Bracket(p.Select(e.Rel, Columns{e.Column}))
}

func (p *Printer) exprs(exprs []*Expr) string {
	items := make([]string, len(exprs))
	for i, e := range exprs {
		items[i] = p.Expr(e)
	}
	return strings.Join(items, ", ")
}

// Condition gives the SQL of one of several that AND joins.
func (p *Printer) Condition(e *Expr) string {
	if e.Op == Or {
		return p.operand(e)
	}
	return p.Expr(e)
}

func (p *Printer) conditions(all []*Expr, and string) string {
	items := make([]string, len(all))
	for i, e := range all {
		items[i] = p.Condition(e)
	}
	return strings.Join(items, and)
}

// Order gives the items of an ORDER BY.
func (p *Printer) Order(order []Sort) string {
	items := make([]string, len(order))
	for i, s := range order {
		items[i] = p.Expr(s.By) + s.Direction()
	}
	return strings.Join(items, ", ")
}

// Call gives the SQL of an aggregate.
func (p *Printer) Call(c *Call) string {
	switch {
	case len(c.Order) == 0:
		return p.call(c, ")")
	case c.WithinGroup:
		return p.call(c, ") WITHIN GROUP (ORDER BY "+p.Order(c.Order)+")")
	}
	return p.call(c, " ORDER BY "+p.Order(c.Order)+")")
}

// Describe gives an aggregate in the user's names.
func (c *Call) Describe() string { return (&Printer{labels: true}).Call(c) }

func (p *Printer) call(c *Call, end string) string {
	args := make([]string, len(c.Args))
	for i, arg := range c.Args {
		args[i] = p.Expr(arg)
	}
	if c.Variadic {
		args[len(args)-1] = "VARIADIC " + args[len(args)-1]
	}
	sql := c.Function + "("
	switch {
	case c.Star:
		sql += "*"
	case c.Distinct:
		sql += "DISTINCT "
	}
	if sql += strings.Join(args, ", ") + end; c.Filter != nil {
		sql += " FILTER (WHERE " + p.Expr(c.Filter) + ")"
	}
	return sql
}

func (p *Printer) windowCall(c *Call, partition Columns) string {
	var clauses []string
	if len(partition) > 0 {
		clauses = append(clauses, "PARTITION BY "+strings.Join(partition.Names(""), ", "))
	}
	if len(c.Order) > 0 {
		clauses = append(clauses, "ORDER BY "+p.Order(c.Order))
	}
	if c.Frame != nil {
		clauses = append(clauses, p.Expr(c.Frame))
	}
	return p.call(c, ")") + " OVER (" + strings.Join(clauses, " ") + ")"
}
