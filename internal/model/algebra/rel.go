package algebra

import "slices"

// Rel is an operator. Inputs and Slots give places, so that a tree can be rewritten where it stands.
type Rel interface {
	Inputs() []*Rel
	// Slots are the places of its own expressions.
	Slots() []**Expr
	Outputs() Columns
}

type leaf struct{}

func (leaf) Inputs() []*Rel  { return nil }
func (leaf) Slots() []**Expr { return nil }

// Scan gives the live rows of one of the query's inputs.
type Scan struct {
	leaf
	Input int
	// Columns has one for each field, and ID those that make a primary key.
	Columns, ID Columns
}

// Stored stands for rows that an earlier part of the plan keeps. It has the number of that part.
type Stored struct {
	leaf
	Number  int
	Columns Columns
	// Identity is the one of the Columns that tells the rows apart.
	Identity *Column
}

// Values is a VALUES list. A single row may call set-returning functions, as a SELECT without FROM can.
type Values struct {
	leaf
	Columns Columns
	Rows    [][]*Expr
}

// Function is a call in FROM.
type Function struct {
	leaf
	Call    *Expr
	Columns Columns
}

// Filter keeps the rows that pass all its conditions.
type Filter struct {
	In    Rel
	Where []*Expr
}

// Extend adds columns, each with the value at the same place.
type Extend struct {
	In      Rel
	Columns Columns
	Values  []*Expr
}

// JoinType says what becomes of a row by the partners that it has.
type JoinType string

// The types. A Mark join gives each left row once, with a column that says whether it has a partner.
const (
	Inner JoinType = "inner"
	Left  JoinType = "left"
	Full  JoinType = "full"
	Mark  JoinType = "mark"
)

// Join pairs rows. It is lateral if Right reads columns of Left.
type Join struct {
	Type        JoinType
	Left, Right Rel
	On          []*Expr
	Mark        *Column
	At          int
}

// Group gives a row for each value of its keys, or one in all if it has none.
type Group struct {
	In    Rel
	Keys  Columns
	Calls []*Call
	// Sets is nil but for GROUPING SETS.
	Sets []Columns
	At   int
}

// Window adds the results of window functions that have one PARTITION BY.
type Window struct {
	In        Rel
	Partition Columns
	Calls     []*Call
	At        int
}

// Limit keeps some rows of each partition, by an order. Count and Offset are constants, or nil.
type Limit struct {
	In            Rel
	Partition     Columns
	Order         []Sort
	Count, Offset *Expr
	WithTies      bool
	At            int
}

// Union is UNION ALL.
type Union struct {
	Branches []Branch
	Columns  Columns
}

// Branch is an input of a Union. Its Values are references or literals, one for each of the Union's columns.
type Branch struct {
	In     Rel
	Values []*Expr
}

// Query is a whole SELECT.
type Query struct {
	Rel Rel
	// Names are those of the Columns, which may repeat.
	Names   []string
	Columns []*Column
	Order   []Sort
}

// Read lists the columns that are shown or sorted by.
func (q Query) Read() Columns {
	read := Columns{}.With(q.Columns...)
	for _, sort := range q.Order {
		read = read.With(sort.By.Column)
	}
	return read
}

func (r *Scan) Outputs() Columns     { return r.Columns }
func (r *Stored) Outputs() Columns   { return r.Columns }
func (r *Values) Outputs() Columns   { return r.Columns }
func (r *Function) Outputs() Columns { return r.Columns }
func (r *Filter) Outputs() Columns   { return r.In.Outputs() }
func (r *Extend) Outputs() Columns   { return slices.Concat(r.In.Outputs(), r.Columns) }
func (r *Group) Outputs() Columns    { return slices.Concat(r.Keys, Results(r.Calls)) }
func (r *Window) Outputs() Columns   { return slices.Concat(r.In.Outputs(), Results(r.Calls)) }
func (r *Limit) Outputs() Columns    { return r.In.Outputs() }
func (r *Union) Outputs() Columns    { return r.Columns }

func (r *Join) Outputs() Columns {
	if r.Type == Mark {
		return r.Left.Outputs().With(r.Mark)
	}
	return slices.Concat(r.Left.Outputs(), r.Right.Outputs())
}

func (r *Filter) Inputs() []*Rel { return []*Rel{&r.In} }
func (r *Extend) Inputs() []*Rel { return []*Rel{&r.In} }
func (r *Join) Inputs() []*Rel   { return []*Rel{&r.Left, &r.Right} }
func (r *Group) Inputs() []*Rel  { return []*Rel{&r.In} }
func (r *Window) Inputs() []*Rel { return []*Rel{&r.In} }
func (r *Limit) Inputs() []*Rel  { return []*Rel{&r.In} }

func (r *Union) Inputs() (inputs []*Rel) {
	for i := range r.Branches {
		inputs = append(inputs, &r.Branches[i].In)
	}
	return inputs
}

func (r *Function) Slots() []**Expr { return []**Expr{&r.Call} }
func (r *Filter) Slots() []**Expr   { return slotsOf(r.Where) }
func (r *Extend) Slots() []**Expr   { return slotsOf(r.Values) }
func (r *Join) Slots() []**Expr     { return slotsOf(r.On) }
func (r *Group) Slots() []**Expr    { return callSlots(r.Calls) }
func (r *Window) Slots() []**Expr   { return callSlots(r.Calls) }
func (r *Limit) Slots() []**Expr    { return sortSlots(r.Order) }

func (r *Values) Slots() (slots []**Expr) {
	for _, row := range r.Rows {
		slots = append(slots, slotsOf(row)...)
	}
	return slots
}

func (r *Union) Slots() (slots []**Expr) {
	for _, branch := range r.Branches {
		slots = append(slots, slotsOf(branch.Values)...)
	}
	return slots
}

func callSlots(calls []*Call) (slots []**Expr) {
	for _, call := range calls {
		slots = append(slots, call.Slots()...)
	}
	return slots
}

// Results lists the columns that calls give.
func Results(calls []*Call) (columns Columns) {
	for _, call := range calls {
		columns = append(columns, call.Result)
	}
	return columns
}

// OneRow is the FROM of a SELECT that has none.
func OneRow() Rel { return &Values{Rows: [][]*Expr{nil}} }

// Filtered adds a Filter if there are conditions.
func Filtered(in Rel, where ...*Expr) Rel {
	if len(where) == 0 {
		return in
	}
	return &Filter{In: in, Where: where}
}

// Extended adds a column.
func Extended(in Rel, column *Column, value *Expr) Rel {
	if e, ok := in.(*Extend); ok && !e.Columns.Meets(value.Columns()) {
		return &Extend{In: e.In, Columns: e.Columns.With(column), Values: append(slices.Clone(e.Values), value)}
	}
	return &Extend{In: in, Columns: Columns{column}, Values: []*Expr{value}}
}

// Hoist gives a column that holds a value, which it adds to the relation unless that has one.
func (n *Namer) Hoist(in *Rel, value *Expr) *Column {
	if value.Op == Reference && (*in).Outputs().Has(value.Column) {
		return value.Column
	}
	if value.Op == Row {
		Refuse(value.At, "a whole row has no type that could be stored; select its columns, or write to_jsonb(…)")
	}
	for e, ok := (*in).(*Extend); ok; e, ok = e.In.(*Extend) {
		if i := slices.IndexFunc(e.Values, func(v *Expr) bool { return v.String() == value.String() }); i >= 0 {
			return e.Columns[i]
		}
	}
	column := n.New(value.Name, value.Type)
	column.Label = value.Describe()
	*in = Extended(*in, column, value)
	return column
}
