package sqlgen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/planner"
)

// rekeyNode gives rows another key, and may send them to its partition.
type rekeyNode struct {
	*node
	Op *planner.Rekey
}

func (r rekeyNode) types() Statement {
	return sequence(r.node.types(), when(!r.Op.Key.Exact() && r.hashOwner().Node == r.Node, run("hashed type", r)))
}

// hashOwner is the node that creates the type of the hashed values. The sides of a join share one, which needs the types of
// all of them, so it is the last.
func (r rekeyNode) hashOwner() *node {
	for _, n := range slices.Backward(r.Nodes) {
		if other, ok := n.Node.Op.(*planner.Rekey); ok && r.Op.Key.Common != nil && other.Key.Common == r.Op.Key.Common {
			return n
		}
	}
	return r.node
}

// HashedName is the name of that type.
func (r rekeyNode) HashedName() string { return r.hashOwner().Var() + "_hashed" }

// HashedQuery has its fields.
func (r rekeyNode) HashedQuery() string {
	sides, columns := []*node{r.First()}, [][]*algebra.Column{r.Op.Key.Hashed()}
	if common := r.Op.Key.Common; common != nil {
		sides, columns = mapped(common.Sides, r.flow.node), common.Columns
	}
	queries := make([]string, len(sides))
	for i, side := range sides {
		var list []string
		for at, c := range columns[i] {
			list = append(list, fmt.Sprintf("%s AS value_%d", c.Name, at+1))
		}
		queries[i] = "SELECT " + strings.Join(list, ", ") + " FROM " + side.Nulls()
	}
	return strings.Join(queries, "\nUNION ALL\n")
}

// Bytes is a key's canonical form: that of the worker as far as the types are known, and then a hash of the rest.
func (r rekeyNode) Bytes(key *planner.Key) string {
	var parts []string
	for _, part := range key.Parts {
		parts = append(parts, only(part.Exact, "pgjoin._key("+part.Same[0].Name+")"))
	}
	if hashed := algebra.Columns(key.Hashed()); len(hashed) > 0 {
		parts = append(parts, "int8send(hash_record_extended(ROW("+strings.Join(hashed.Names(""), ", ")+")::"+r.Object(r.HashedName())+", 0))")
	}
	return cmp.Or(strings.Join(filled(parts...), " || "), "''::bytea")
}

// Receiver is the partition of a row whose key has the bytes _bytes.
func (r rekeyNode) Receiver() string {
	if len(r.Op.To.Parts) == 0 {
		return "0"
	}
	return fmt.Sprintf("pgjoin._partition_of(%s, %d)", either(r.Op.To == r.Op.Key, "_bytes", r.Bytes(r.Op.To)), r.Partitions)
}

// SentID keeps apart the versions of a row that two senders have.
func (r rekeyNode) SentID() string {
	return "change._id" + only(r.Op.Moves, " || int2send(_partition::smallint)")
}

func (r rekeyNode) changes() Statement {
	if r.Op.To == nil {
		return r.whenInputsChange(run("rekey rows", r), r.leaveOutForgotten())
	}
	return sequence(r.whenInputsChange(run("send rows", r)),
		when(r.Nets(), ifSQL(r.Changed(), run("net parcels", r))), r.leaveOutForgotten())
}

// Nets reports whether parcels may bring several versions of a row. Each parcel then has its retractions first.
func (r rekeyNode) Nets() bool { return r.Retracts() && !r.Op.Additive }

// Exchanges lists the nodes that send rows to other partitions.
func (f *flow) Exchanges() []*node {
	return those(f.Nodes, func(n *node) bool { return n.Node.Exchange() != nil })
}

func (f *flow) outbox() Table {
	return Table{Name: "_outbox", Create: run("outbox table", f), Indexes: []Index{{On: "_part, seq, receiver"}}}
}

func (f *flow) receive() Statement {
	return run("receive parcels", f).sets("record", "_parcel").sets("integer := 0", "_received").sets("integer[]", "_receivers")
}

// RowsPerCall bounds what a partition takes from the others, and the rows whose time has come, in one call.
func (*flow) RowsPerCall() int { return 20_000 }
