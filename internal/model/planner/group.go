package planner

import (
	"slices"
	"strconv"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// isIncremental reports whether an aggregate can be kept without its rows.
func isIncremental(call *algebra.Call) bool {
	known := slices.Contains([]string{"count", "sum", "avg", "min", "max", "bool_and", "bool_or", "every"}, call.Name)
	return known && !call.WithinGroup && !call.Variadic && (len(call.Args) == 1 || call.Star && call.Name == "count")
}

func isExtreme(call *algebra.Call) bool { return call.Name == "min" || call.Name == "max" }

// countsDistinct reports whether repeats would change an aggregate that is to leave them out.
func countsDistinct(call *algebra.Call) bool {
	return call.Distinct && slices.Contains([]string{"count", "sum", "avg"}, call.Name)
}

// group builds a Group over a node. It ignores r.In.
func (b *builder) group(n *Node, r *algebra.Group) *Node {
	incremental := !slices.ContainsFunc(r.Calls, func(call *algebra.Call) bool { return !isIncremental(call) && !call.IsGrouping() })
	for _, call := range r.Calls {
		if incremental && !call.IsGrouping() {
			b.hoistValue(&n, call)
		} else {
			b.hoistFailing(&n, call)
		}
	}
	switch {
	case r.Sets != nil:
		return b.groupingSets(n, r)
	case !incremental:
		return b.rerunGroup(n, r)
	case slices.ContainsFunc(r.Calls, (*algebra.Call).IsGrouping):
		return b.groupingSets(n, &algebra.Group{Keys: r.Keys, Calls: r.Calls, Sets: []algebra.Columns{r.Keys}})
	case slices.ContainsFunc(r.Calls, countsDistinct):
		return b.distinctGroup(n, r)
	case len(r.Calls) == 0 && len(r.Keys) > 0 && n.unique(r.Keys):
		return n
	}
	return b.plainGroup(n, r)
}

// hoistFailing leaves a call only expressions that cannot fail. An argument is computed only for the rows that pass the filter.
func (b *builder) hoistFailing(n **Node, call *algebra.Call) {
	if call.Filter != nil {
		call.Filter = b.safe(n, call.Filter)
	}
	for _, slot := range call.Slots() {
		if value := *slot; call.Filter != nil && value.CanFail() && value.Op != algebra.Row {
			*slot = onlyWhere(value, call.Filter)
		}
		*slot = b.safe(n, *slot)
	}
}

// hoistValue is hoistFailing for an incremental aggregate. It also makes a column of what has to be sorted or grouped by.
func (b *builder) hoistValue(n **Node, call *algebra.Call) {
	call.Order = nil
	b.hoistFailing(n, call)
	switch {
	case isExtreme(call):
		if call.Filter != nil {
			call.Args[0], call.Filter = onlyWhere(call.Args[0], call.Filter), nil
		}
		call.Args[0] = algebra.Ref(b.hoist(n, call.Args[0]))
	case countsDistinct(call) && call.Args[0].Op != algebra.Row:
		call.Args[0] = algebra.Ref(b.hoist(n, call.Args[0]))
	}
}

// groupingSets is a union of groups.
func (b *builder) groupingSets(n *Node, r *algebra.Group) *Node {
	var groups []*Node
	for _, set := range r.Sets {
		var calls []*algebra.Call
		for _, call := range r.Calls {
			if own := *call; !call.IsGrouping() {
				own.Args, own.Order = slices.Clone(call.Args), slices.Clone(call.Order)
				calls = append(calls, &own)
			}
		}
		group := b.group(n, &algebra.Group{Keys: set, Calls: calls})
		group = b.mapped(group, func(in algebra.Rel) algebra.Rel { return in }).only(set.With(algebra.Results(calls)...))
		for _, call := range r.Calls {
			if call.IsGrouping() {
				group = b.extend(group, call.Result, missingFrom(set, call.Args))
			}
		}
		groups = append(groups, group)
	}
	return unionOf(r.Outputs(), groups...)
}

// missingFrom is the value of GROUPING: a bit for each argument that is not in the set.
func missingFrom(set algebra.Columns, args []*algebra.Expr) *algebra.Expr {
	bits := 0
	for _, arg := range args {
		if bits <<= 1; !set.Has(arg.Column) {
			bits++
		}
	}
	return algebra.Constant(strconv.Itoa(bits), "")
}

// distinctGroup takes the aggregates over each distinct value from a group of groups, and joins those with the other aggregates.
func (b *builder) distinctGroup(n *Node, r *algebra.Group) *Node {
	var parts []*Node
	calls := slices.Clone(r.Calls)
	for i := slices.IndexFunc(calls, countsDistinct); i >= 0; i = slices.IndexFunc(calls, countsDistinct) {
		value := calls[i].Args[0]
		inner, outer, in := &algebra.Group{Keys: r.Keys}, &algebra.Group{Keys: r.Keys}, n
		if value.Op == algebra.Row {
			for _, field := range value.Args {
				inner.Keys = inner.Keys.With(b.hoist(&in, field))
			}
		} else {
			inner.Keys = inner.Keys.With(value.Column)
		}
		calls = slices.DeleteFunc(calls, func(call *algebra.Call) bool {
			if !countsDistinct(call) || call.Args[0].String() != value.String() {
				return false
			}
			each := *call
			if each.Distinct = false; call.Filter != nil {
				passes := &algebra.Call{Result: b.namer.New("passes", algebra.Boolean), Name: "bool_or", Function: "bool_or", Args: []*algebra.Expr{call.Filter}}
				passes.Result.Label = call.Filter.Describe()
				inner.Calls, each.Filter = append(inner.Calls, passes), algebra.Ref(passes.Result)
			}
			outer.Calls = append(outer.Calls, &each)
			return true
		})
		parts = append(parts, b.group(b.group(in, inner), outer))
	}
	if len(calls) > 0 {
		parts = append(parts, b.group(n, &algebra.Group{Keys: r.Keys, Calls: calls}))
	}
	all := parts[0]
	for _, part := range parts[1:] {
		all = b.joinGroups(all, part, r.Keys)
	}
	return all
}

// joinGroups joins two nodes that have a row for each of the same groups.
func (b *builder) joinGroups(left, right *Node, keys algebra.Columns) *Node {
	var equalities []*algebra.Expr
	own := right.Columns.Without(keys)
	for _, key := range keys {
		twin := b.namer.New(key.Label, key.Type)
		right, own = b.extend(right, twin, algebra.Ref(key)), own.With(twin)
		equalities = append(equalities, algebra.Compare(algebra.Ref(key), algebra.NullSafeEqual, algebra.Ref(twin)))
	}
	if len(keys) > 0 {
		right.only(own)
	}
	return b.equiJoin(&algebra.Join{Type: algebra.Inner}, []*Node{left, right}, equalities, nil)
}
