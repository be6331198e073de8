package algebra

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Printer writes trees as SQL. Since no two columns share a name, it qualifies none.
type Printer struct {
	// Source gives the query for some columns of a Stored.
	Source func(*Stored, Columns) string
	// Now is the SQL of stream time.
	Now string

	labels  bool
	used    Columns
	aliases int
}

// Select gives a query for some of a relation's columns.
func (p *Printer) Select(rel Rel, columns Columns) string {
	p.used = p.used.With(Used(rel)...).With(columns...)
	return p.query(rel, columns)
}

// From gives a relation, with at least the columns, as an item of FROM.
func (p *Printer) From(rel Rel, columns Columns) string {
	p.used = p.used.With(Used(rel)...).With(columns...)
	return p.item(rel)
}

// query takes the operators that fit in one SELECT, from the top down.
func (p *Printer) query(rel Rel, columns Columns) string {
	var tail string
	if r, ok := rel.(*Limit); ok && len(r.Partition) == 0 {
		tail, rel = p.limit(r), r.In
		if !isPlain(rel) {
			return "SELECT " + list(columns.Names("")) + "\nFROM " + p.nested(rel) + tail
		}
	}
	values := map[*Column]string{}
	switch r := rel.(type) {
	case *Stored:
		if p.Source != nil && tail == "" {
			return p.Source(r, columns)
		}
	case *Limit:
		return p.limitEach(r, columns)
	case *Union:
		return p.union(r, columns)
	case *Extend:
		for i, c := range r.Columns {
			values[c] = p.Expr(r.Values[i])
		}
		rel = r.In
	case *Window:
		for _, call := range r.Calls {
			values[call.Result] = p.windowCall(call, r.Partition)
		}
		rel = r.In
	case *Group:
		for _, call := range r.Calls {
			values[call.Result] = p.Call(call)
		}
		tail, rel = groupBy(r), r.In
	}
	var where []*Expr
	for r, ok := rel.(*Filter); ok; r, ok = rel.(*Filter) {
		where, rel = slices.Concat(r.Where, where), r.In
	}
	if len(where) > 0 {
		tail = "\nWHERE " + p.conditions(where, "\n  AND ") + tail
	}
	if r, ok := rel.(*Join); ok && r.Type == Mark {
		if len(values) > 0 || tail != "" {
			return "SELECT " + selectList(columns, values) + "\nFROM " + p.nested(r) + tail
		}
		values[r.Mark], rel = "EXISTS "+Bracket(p.query(Filtered(r.Right, r.On...), nil)), r.Left
	}
	return "SELECT " + selectList(columns, values) + "\nFROM " + p.item(rel) + tail
}

// isPlain reports whether a relation's SELECT computes nothing, so that an ORDER BY after it can use all its columns.
func isPlain(rel Rel) bool {
	switch rel.(type) {
	case *Extend, *Window, *Group, *Limit, *Union:
		return false
	}
	return true
}

func selectList(columns Columns, values map[*Column]string) string {
	items := columns.Names("")
	for i, c := range columns {
		if value, ok := values[c]; ok {
			items[i] = value + " AS " + c.Name
		}
	}
	return list(items)
}

func groupBy(r *Group) string {
	if r.Sets == nil {
		return "\nGROUP BY " + cmp.Or(strings.Join(r.Keys.Names(""), ", "), "()")
	}
	sets := make([]string, len(r.Sets))
	for i, set := range r.Sets {
		sets[i] = "(" + strings.Join(set.Names(""), ", ") + ")"
	}
	return "\nGROUP BY GROUPING SETS (" + strings.Join(sets, ", ") + ")"
}

func (p *Printer) limit(r *Limit) (sql string) {
	if len(r.Order) > 0 {
		sql = "\nORDER BY " + p.Order(r.Order)
	}
	if r.Offset != nil {
		sql += "\nOFFSET " + p.operand(r.Offset)
	}
	switch {
	case r.WithTies:
		sql += "\nFETCH FIRST (" + p.Expr(r.Count) + ") ROWS WITH TIES"
	case r.Count != nil:
		sql += "\nLIMIT " + p.operand(r.Count)
	}
	return sql
}

// limitEach numbers the rows of each partition, since LIMIT knows of none.
func (p *Printer) limitEach(r *Limit, columns Columns) string {
	place := &Column{Name: p.alias() + "_place"}
	number := &Call{Result: place, Function: "row_number", Order: r.Order}
	offset := cmp.Or(r.Offset, Constant("0", ""))
	calls, where := []*Call{number}, []*Expr{Compare(Ref(place), ">", offset)}
	if r.WithTies {
		place = &Column{Name: p.alias() + "_rank"}
		calls = append(calls, &Call{Result: place, Function: "rank", Order: r.Order})
	}
	if r.Count != nil {
		where = append(where, Compare(Ref(place), "<=", Format("", "? + ?", offset, r.Count)))
	}
	p.used = p.used.With(Results(calls)...)
	return p.query(Filtered(&Window{In: r.In, Partition: r.Partition, Calls: calls}, where...), columns)
}

func (p *Printer) union(r *Union, columns Columns) string {
	branches := make([]string, len(r.Branches))
	for i, branch := range r.Branches {
		values := map[*Column]string{}
		for at, c := range r.Columns {
			values[c] = p.Expr(branch.Values[at])
		}
		branches[i] = "SELECT " + selectList(columns, values) + "\nFROM " + p.item(branch.In)
	}
	return strings.Join(branches, "\nUNION ALL\n")
}

func (p *Printer) item(rel Rel) string {
	switch r := rel.(type) {
	case *Scan:
		return fmt.Sprintf("input_%d (%s)", r.Input, strings.Join(r.Columns.Names(""), ", "))
	case *Stored:
		if p.Source == nil {
			return fmt.Sprintf("stored_%d", r.Number)
		}
	case *Function:
		return p.Expr(r.Call) + " " + p.alias() + " (" + strings.Join(r.Columns.Names(""), ", ") + ")"
	case *Values:
		return p.values(r)
	case *Join:
		if r.Type != Mark {
			return p.join(r)
		}
	}
	return p.nested(rel)
}

func (p *Printer) nested(rel Rel) string {
	return Bracket(p.query(rel, rel.Outputs().Within(p.used))) + " " + p.alias()
}

func (p *Printer) values(r *Values) string {
	if len(r.Rows) == 1 {
		values := map[*Column]string{}
		for i, c := range r.Columns {
			values[c] = p.Expr(r.Rows[0][i])
		}
		return Bracket(strings.TrimSpace("SELECT "+selectList(r.Columns, values))) + " " + p.alias()
	}
	rows := make([]string, len(r.Rows))
	for i, row := range r.Rows {
		rows[i] = "(" + p.exprs(row) + ")"
	}
	return Bracket("VALUES "+list(rows)) + " " + p.alias() + " (" + strings.Join(r.Columns.Names(""), ", ") + ")"
}

func (p *Printer) join(r *Join) string {
	left, word, right := p.item(r.Left), map[JoinType]string{Left: "LEFT ", Full: "FULL "}[r.Type]+"JOIN ", p.item
	if _, nested := r.Right.(*Join); nested {
		right = p.nested
	}
	if r.IsLateral() {
		word += "LATERAL "
	}
	return left + "\n" + word + right(r.Right) + " ON " + cmp.Or(p.conditions(r.On, " AND "), "true")
}

func (p *Printer) alias() string {
	p.aliases++
	return fmt.Sprintf("_%d", p.aliases)
}

// Bracket puts a query in brackets, on one line if it is short.
func Bracket(query string) string {
	const short = 80
	if len(query) <= short {
		return "(" + strings.ReplaceAll(query, "\n", " ") + ")"
	}
	return "(\n    " + strings.ReplaceAll(query, "\n", "\n    ") + "\n)"
}

// list joins the items of a SELECT, on as many lines as they need.
func list(items []string) string {
	const width = 100
	var text string
	for i, item := range items {
		switch {
		case i == 0:
		case len(text)-strings.LastIndex(text, "\n")+len(item) > width:
			text += ",\n       "
		default:
			text += ", "
		}
		text += item
	}
	return text
}
