package sqlgen

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// explainedTable is what pgjoin._explain_steps needs to know of a table.
type explainedTable struct {
	Table  string `json:"table"`
	Event  string `json:"event"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	TTL    string `json:"ttl,omitempty"`
	// Suffix follows the key in the table's index, and Hashed is the type of the parts that have none of their own.
	Suffix  string            `json:"suffix,omitempty"`
	Hashed  string            `json:"hashed,omitempty"`
	Key     []explainedPart   `json:"key"`
	Columns map[string]string `json:"columns"`
}

type explainedPart struct {
	Label string   `json:"label"`
	Type  string   `json:"type,omitempty"`
	Names []string `json:"names"`
}

func (f *flow) explain() Function { return function(run("explain", f), run("explain steps", f)) }

// Explained has a line of JSON for each table that has a key.
func (f *flow) Explained() (string, error) {
	var lines []string
	for _, step := range f.Planned.Steps {
		for _, n := range step.Nodes {
			if n.Table == nil || n.Table.Key == nil {
				continue
			}
			line, err := json.Marshal(f.node(n).explained())
			if err != nil {
				return "", err
			}
			lines = append(lines, literal(string(line)))
		}
	}
	return strings.Join(lines, ",\n"), nil
}

// Title says where in the plan a table is, and what it holds.
func (n *node) Title() string {
	return fmt.Sprintf("step %d, %s", n.Planned.StepOf(n.Node), n.Describe())
}

func (n *node) explained() explainedTable {
	t := n.Node.Table
	e := explainedTable{Table: n.TableName(), Event: n.Origin(), Status: "stored", Detail: n.Title(), Key: []explainedPart{}, Columns: map[string]string{}}
	e.TTL = map[planner.Lifetime]string{planner.State: "state", planner.Results: "results"}[t.Lifetime]
	if t.Lifetime == planner.Waiting {
		e.Status = "waiting"
	} else if len(n.Planned.OnRead) == 0 && n.Planned.Kept[0].Base() == n.Node {
		e.Status = "result"
	}
	e.Suffix = only(!n.rewrites() && !t.Keyed && len(t.Orders) > 0, `\x01`)
	if i := slices.IndexFunc(n.Nodes, func(other *node) bool { return other.Node.Op == planner.Op(t.Key.Rekey) }); i >= 0 && !t.Key.Exact() {
		e.Hashed = n.Nodes[i].operator().(rekeyNode).HashedName()
	}
	for i, label := range labels(t.Key.Columns()) {
		part := t.Key.Parts[i]
		e.Key = append(e.Key, explainedPart{label, only(part.Exact, definition.Type(part.Same[0].Type).SQL()), part.Same.Names("")})
	}
	for i, label := range labels(n.Node.Columns) {
		e.Columns[n.Node.Columns[i].Name] = label
	}
	return e
}
