package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// Report describes the plan for a person, in lines: each step with its key, what it stores and what an event costs, and
// then any cheaper way to write the query. It takes the names of the query's inputs.
func (p *Plan) Report(inputs []string) (lines []string) {
	for i, step := range p.Steps {
		lines = append(lines, fmt.Sprintf("Step %d, %s", i+1, step.place()))
		for _, n := range step.Nodes {
			if n.isWorthTelling() {
				lines = append(lines, "  "+n.Describe(inputs)+n.costs())
			}
		}
	}
	if len(p.OnRead) > 0 {
		lines = append(lines, "On read: "+strings.Join(p.OnRead, "; ")+", and all that follows. The reader pays for that, and there is no feed.")
	}
	for _, tip := range p.tips(inputs) {
		lines = append(lines, "Tip: "+tip)
	}
	return lines
}

func (s Step) place() string {
	switch {
	case s.Anywhere:
		return "in any partition"
	case len(s.Key) == 0:
		return "in one partition"
	}
	return "by " + labels(s.Key, "")
}

// isWorthTelling is false for a node that only serves the next.
func (n *Node) isWorthTelling() (worth bool) {
	switch op := n.Op.(type) {
	case *Partial, *Rekey:
		return n.Exchange() != nil
	case *Map:
		algebra.Walk(op.Body, func(rel algebra.Rel) {
			extend, ok := rel.(*algebra.Extend)
			worth = worth || len(rel.Inputs()) > 0 && (!ok || slices.ContainsFunc(extend.Values, func(e *algebra.Expr) bool { return e.Op != algebra.Reference }))
		})
		return worth
	}
	return true
}

func (n *Node) costs() string {
	stores, cost := "each row", "constant"
	switch op := n.Op.(type) {
	case *Events:
		stores = "a row for each id"
	case *Group:
		stores = "a row for each group"
	case *Clock:
		stores = "the rows that wait"
	case *Join:
		cost = "the pairs touched"
	case *Rerun:
		if stores, cost = "its results", "the key's rows"; op.Lateral != nil {
			cost = "the rows affected"
		} else if op.Orders[0] > 0 {
			cost = "the rows taken"
		}
	}
	if n.Table == nil {
		stores = "nothing"
	}
	return "  [stores " + stores + "; cost: " + cost + "]"
}

func (p *Plan) tips(inputs []string) (tips []string) {
	for _, n := range p.Nodes {
		tip := p.idTip(n, inputs)
		if rerun, ok := n.Op.(*Rerun); ok && rerun.Lateral == nil && rerun.Orders[0] == 0 && len(rerun.By) > 0 {
			tip = fmt.Sprintf("step %d reads all rows of a key for each change. If one %s can have very many, "+
				"group them first, or add a time window to the key.", p.StepOf(n), labels(rerun.By, ""))
		}
		if tip != "" && !slices.Contains(tips, tip) {
			tips = append(tips, tip)
		}
	}
	if p.testsNulls {
		tips = append(tips, "NOT IN has to watch for a null among all rows. NOT EXISTS does not, and has a feed.")
	}
	return tips
}

// idTip is for an exchange that is there only because an event's id does not hold the key.
func (p *Plan) idTip(n *Node, inputs []string) string {
	if n.Exchange() == nil || len(n.Exchange().To.Parts) == 0 {
		return ""
	}
	key, source := n.Exchange().To.Columns(), n.Inputs[0]
	for isMap(source) || source.Word() == "partial" {
		source = source.Inputs[0]
	}
	events, ok := source.Op.(*Events)
	if !ok || len(events.ID) == 0 || !events.Fields.Has(key...) || events.ID.Has(key...) ||
		slices.ContainsFunc(p.Steps[p.StepOf(source)-1].Nodes, func(other *Node) bool { return other != source && other.Table != nil }) {
		return ""
	}
	return fmt.Sprintf("step %d only knows where each id of %s is stored. If a row never changes its %s, and a delete names that, "+
		"id: [%s] avoids the step.", p.StepOf(source), inputs[events.Input], labels(key, ""), labels(key.With(events.ID...), ""))
}
