package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// Word names a node's sort.
func (n *Node) Word() string {
	if n.Exchange() != nil {
		return "exchange"
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", n.Op), "*planner."))
}

// Sources names the inputs that a node's rows come from. It takes the names of all.
func (n *Node) Sources(inputs []string) (names []string) {
	if events, ok := n.Op.(*Events); ok {
		return inputs[events.Input : events.Input+1]
	}
	for _, in := range n.Inputs {
		for _, name := range in.Sources(inputs) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Describe says in a line what a node does. It takes the names of the query's inputs.
func (n *Node) Describe(inputs []string) string {
	of := func(in *Node) string { return in.subject(inputs) }
	switch op := n.Op.(type) {
	case *Events:
		if n.Table == nil {
			return "take " + inputs[op.Input]
		}
		return "take " + inputs[op.Input] + ", and apply corrections and deletes"
	case *Constant:
		return "give the constant rows"
	case *Map:
		return describeBody(op.Body) + " " + of(n)
	case *Union:
		return "unite " + of(n)
	case *Rekey:
		if op.To != nil && op.Additive {
			return "receive subtotals of " + of(n)
		} else if op.To != nil {
			return "receive " + of(n)
		}
		return "key " + of(n) + " by " + labels(op.Key.Columns(), "nothing")
	case *Partial:
		return "total the changes of " + of(n) + " by " + labels(op.Body.Keys.Without(algebra.Columns{Locator}), "nothing")
	case *Group:
		return "keep " + labels(n.Columns.Without(op.Keys), "a row") + " for " + each(op.Keys)
	case *Join:
		word := map[algebra.JoinType]string{algebra.Inner: "join %s with %s", algebra.Left: "left join %s with %s", algebra.Mark: "test %s for a partner in %s"}
		return fmt.Sprintf(word[op.Type], of(n.Inputs[0]), of(n.Inputs[1])) + " on " + labels(op.Key.Columns(), "no key")
	case *Rerun:
		if op.Lateral != nil {
			return "run a subquery again for each affected row of " + of(n.Inputs[0])
		}
		return "for " + each(op.By) + " that changes, " + describeBody(op.Body) + " " + of(n.Inputs[0])
	case *Clock:
		return "watch " + op.Flag.Label
	}
	return "store " + of(n)
}

// subject says what a node's rows are.
func (n *Node) subject(inputs []string) string {
	switch op := n.Op.(type) {
	case *Union:
		var subjects []string
		for _, in := range n.Inputs {
			if subject := in.subject(inputs); !slices.Contains(subjects, subject) {
				subjects = append(subjects, subject)
			}
		}
		return strings.Join(subjects, " and ")
	case *Events, *Constant:
		return cmp.Or(strings.Join(n.Sources(inputs), " and "), "constants")
	case *Group:
		return "the groups by " + labels(op.Keys, "nothing")
	case *Join:
		if op.Type != algebra.Mark {
			return "the joined rows"
		}
	case *Rerun:
		return "the computed rows"
	}
	return n.Inputs[0].subject(inputs)
}

func labels(columns algebra.Columns, none string) string {
	return cmp.Or(strings.Join(columns.Labels(), ", "), none)
}

func each(key algebra.Columns) string {
	if len(key) == 0 {
		return "all rows"
	}
	return "each " + labels(key, "")
}

// describeBody lists what the operators of a tree do, from its first leaf up.
func describeBody(body algebra.Rel) string {
	var verbs []string
	for rel := body; len(rel.Inputs()) > 0; rel = *rel.Inputs()[0] {
		verb := "compute values for"
		switch r := rel.(type) {
		case *algebra.Filter:
			verb = "filter"
		case *algebra.Join:
			verb = "expand"
		case *algebra.Limit:
			verb = "take the first of"
		case *algebra.Window:
			verb = "compute " + labels(algebra.Results(r.Calls), "") + " over"
		case *algebra.Group:
			verb = "compute " + labels(algebra.Results(r.Calls), "") + " over"
		}
		if !slices.Contains(verbs, verb) {
			verbs = slices.Insert(verbs, 0, verb)
		}
	}
	return cmp.Or(strings.Join(verbs, " and "), "pick columns of")
}
