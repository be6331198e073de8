// Package catalog describes a join as the worker sees it: what to read and how to route it, but not its kind.
// Migrations store a Spec as JSON in pgjoin._joins, so its JSON names are a stored format.
package catalog

import (
	"slices"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// Spec is what a worker needs to feed one join.
type Spec struct {
	// Version is that of the Spec itself, and Versions are those of the join's SQL. The first release wrote neither.
	Version  int      `json:"version,omitempty"`
	Versions Versions `json:"versions,omitzero"`

	Partitions int `json:"partitions"`
	// Inputs are in the order of apply's array arguments.
	Inputs  []Input             `json:"inputs"`
	Sources []definition.Source `json:"sources,omitempty"`
	// Lanes are numbered by their place here.
	Lanes []Lane `json:"lanes"`
	// Clock is set when the join keeps clocks of event time, one for each of its (at most two) inputs.
	Clock *Clock `json:"clock,omitempty"`
	// Feed says that the join records its changes.
	Feed bool `json:"feed,omitempty"`
	// Publish is set when the feed also goes to NATS.
	Publish *Publish `json:"publish,omitempty"`
	// Timers says that timers run out on a silent stream, so ticks should come often.
	Timers bool `json:"timers,omitempty"`
	// Query is set for a join that is written as SQL.
	Query *Query `json:"query,omitempty"`
	// Targets are the tables that are kept equal to the join's views.
	Targets []Target `json:"into,omitempty"`
	// Holdings describe the tables that hold users' values, each after those from which it is made.
	Holdings []Holding `json:"tables,omitempty"`
}

// Target is an `into`.
type Target struct {
	// Relation is the view.
	Relation string `json:"relation"`
	definition.Into
	// Source is the table behind the view, and Columns are those of its columns that hold the key.
	Source  string   `json:"source"`
	Columns []string `json:"columns"`
	// Moves says that a row can leave one partition before it reaches another. Its absence is then believed only once
	// the stream time of all partitions has moved on.
	Moves bool `json:"moves,omitempty"`
}

// TargetsNeedTime reports whether an `into` waits for stream time.
func (s Spec) TargetsNeedTime() bool {
	return slices.ContainsFunc(s.Targets, func(t Target) bool { return t.Moves })
}

// Query is what a worker needs to know of a query's steps. Its keys reach their partitions by SHA-256, which SQL can compute
// too. A field of a key that is missing is null, and an input whose route has no key may go to any partition.
type Query struct {
	// Hops is the greatest number of times that a change passes from one partition to another.
	Hops int `json:"hops"`
	// Key names the values that explain is best asked for.
	Key []string `json:"key"`
	// Ordered says that the results have an order of their own.
	Ordered bool `json:"ordered,omitempty"`
}

// Rounds is how many times each partition must be called, one after another, before all that has been applied has
// passed every step. Stream time takes one more than the rows do, and what it makes due then has to pass the steps too.
func (s Spec) Rounds() int {
	if s.Query == nil || s.Query.Hops == 0 {
		return 0
	}
	return 2*s.Query.Hops + 1
}

// NeedsNATS reports whether the join reads a stream or publishes its feed.
func (s Spec) NeedsNATS() bool { return len(s.Sources) > 0 || s.Publish != nil }

// SourceOf gives the source that a lane reads, which is zero for a lane on a feed or a table.
func (s Spec) SourceOf(lane Lane) definition.Source {
	if i := slices.IndexFunc(s.Sources, func(source definition.Source) bool { return source.Name == lane.Source }); i >= 0 {
		return s.Sources[i]
	}
	return definition.Source{}
}

// Publish says where a feed is published.
type Publish struct {
	Subject string `json:"subject"`
	// FromNow skips what the join makes of the messages that are stored when publishing first starts.
	FromNow bool `json:"from_now,omitempty"`
}

// Input is one event type of a join.
type Input struct {
	Event definition.Event `json:"event"`
	// Upstream is set when the events are another join's feed.
	Upstream definition.Upstream `json:"upstream,omitzero"`
	// Routes has one entry, or two when a self-join keys its sides differently.
	Routes []Route `json:"routes"`
	// NeedsTime rejects an event, other than a delete, that lacks its time field.
	NeedsTime bool `json:"needs_time,omitempty"`
	// DateZone is the zone in which a time that is a date starts at midnight, if that is not UTC.
	DateZone string `json:"date_zone,omitempty"`
	// KeyIsIdentity lets a delete go without its id.
	KeyIsIdentity bool `json:"key_is_identity,omitempty"`
	// KeepMessage sends the message's bytes along, because apply itself may reject the event.
	KeepMessage bool `json:"keep_message,omitempty"`
	// Unused names the fields that are checked, and then sent as null.
	Unused []string `json:"unused,omitempty"`
	// Sieve is set where a worker can tell by itself that some events would only be counted as filtered.
	Sieve *Sieve `json:"sieve,omitempty"`
	// PrimaryKey says that the id names one row among all. LaterWins lets a row come back with the version of its delete.
	PrimaryKey bool `json:"primary_key,omitempty"`
	LaterWins  bool `json:"later_wins,omitempty"`
	// Locate is set where a worker has to look up the row that an event replaces or deletes.
	Locate *Locate `json:"locate,omitempty"`
	// Truncates says that a worker can delete all the input's rows.
	Truncates bool `json:"truncates,omitempty"`
	// Rows is a digest of all that decides which rows the input has, apart from its fields. It is empty where the results depend
	// on more than those rows. Uses names the fields that the results depend on.
	Rows string   `json:"rows,omitempty"`
	Uses []string `json:"uses,omitempty"`
}

// Moves reports whether the input's rows are looked up by their id.
func (in Input) Moves() bool { return in.Locate != nil && !in.Locate.Copies }

// Copies reports whether they are looked up by all their fields.
func (in Input) Copies() bool { return in.Locate != nil && in.Locate.Copies }

// Locate says how rows are looked up.
type Locate struct {
	// Copies says that they have no id, and are named by all their fields.
	Copies bool `json:"copies,omitempty"`
	// Cutoff is the join's, if it has one.
	Cutoff *definition.Ticks `json:"cutoff,omitempty"`
}

// Sieve is a part of an input's `where`. An event that fails it can have no stored row to correct.
type Sieve struct {
	Tests []sqlscan.Comparison `json:"tests"`
	// Cutoff is the join's, if it has one. An event that is late counts as that, and not as filtered.
	Cutoff *definition.Ticks `json:"cutoff,omitempty"`
}

// MaxFeedRow is the size in bytes of the largest row of a feed that a chain takes.
const MaxFeedRow = 32 << 20

// Route is a key by which an event reaches a partition.
type Route struct {
	Key []string `json:"key"`
	// Outer admits a null key or time: the row is an unmatched result.
	Outer bool `json:"outer,omitempty"`
}

// Lane is one ordered reader: of subject filters on a source, of one partition of an upstream feed, or of a table's mirror.
type Lane struct {
	Source   string   `json:"source,omitempty"`
	Subjects []string `json:"subjects,omitempty"`
	Upstream string   `json:"upstream,omitempty"`
	Mirror   string   `json:"mirror,omitempty"`
	// Partition is the upstream feed's, or the lane's number in a split source.
	Partition int `json:"partition,omitempty"`
	// Inputs are the indexes of the inputs that this lane can carry.
	Inputs []int `json:"inputs"`
}

// Clock holds the rules by which a reader keeps event time.
type Clock struct {
	MaxAhead   *time.Duration `json:"max_ahead,omitempty"`
	QuietAfter *time.Duration `json:"quiet_after,omitempty"`
	// Steps asks for every move of a clock to be sent to every partition, because it may release rows there.
	Steps bool `json:"steps,omitempty"`
}
