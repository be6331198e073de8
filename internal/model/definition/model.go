// Package definition reads joins.yaml into a checked model with every default filled in.
package definition

import "time"

// File is a whole definition file. Joins are ordered so that each comes after the joins it reads.
type File struct {
	Sources []Source `json:"sources"`
	Events  []Event  `json:"events"`
	Joins   []Join   `json:"joins"`
	// DefaultTTLs names the joins whose rows expire though they set no ttl.state.
	DefaultTTLs []string `json:"-"`
}

// Source is a JetStream stream and the way its messages are read.
type Source struct {
	Name     string   `json:"name"`
	Stream   string   `json:"stream"`
	Subjects []string `json:"subjects"`
	// Lanes holds the subject filters of each lane. Without `lanes` there is one, holding Subjects.
	Lanes [][]string `json:"lanes"`
	// Split is set when the stream's subject transform makes the lanes. Lanes then has the subjects as stored.
	Split Split `json:"split,omitzero"`
	// KeyOf names the joins whose keys go in a split source's token. The first that keys an event decides.
	KeyOf []string `json:"key_of,omitempty"`
	// Implicit marks the default source, whose stream is created when it is missing.
	Implicit      bool     `json:"implicit,omitempty"`
	TypeFrom      TypeFrom `json:"type_from,omitzero"`
	Envelope      Envelope `json:"envelope"`
	IgnoreUnknown bool     `json:"ignore_unknown,omitempty"`
	// Elements is `split`: the path of the array that holds a message's events.
	Elements string `json:"elements,omitempty"`
	// Events names every event declared on this source, whichever join uses it.
	Events []string `json:"events"`
}

// TypeFrom says where a message names its event. A definition sets at most one field; none means the default.
type TypeFrom struct {
	// Token counts subject tokens from 1.
	Token  int    `json:"token,omitempty"`
	Header string `json:"header,omitempty"`
	Path   string `json:"path,omitempty"`
}

// Envelope is the wrapping round an event's fields.
type Envelope string

// The envelopes.
const (
	Plain       Envelope = "plain"
	CloudEvents Envelope = "cloudevents"
	Debezium    Envelope = "debezium"
	// KeyValue is that of the source which an event's `bucket` stands for.
	KeyValue Envelope = "kv"
)

// Event is one type of message.
type Event struct {
	Name    string   `json:"name"`
	Source  string   `json:"source"`
	Fields  []Field  `json:"fields"`
	ID      []string `json:"id,omitempty"`
	Version string   `json:"version,omitempty"`
	Time    string   `json:"time,omitempty"`
	Where   Expr     `json:"where,omitzero"`
	// NullValues replaces the default texts that mean null, unless it is nil.
	NullValues []string `json:"null_values,omitzero"`
	Protobuf   Protobuf `json:"protobuf,omitzero"`
	// Table is set, in place of Source, if the events are the changes of one of the user's tables.
	Table Table `json:"table,omitzero"`
	// Bucket is set if they are the entries of a NATS key-value bucket.
	Bucket string `json:"bucket,omitempty"`
	// IDScope is empty unless the file names one. Join.HasPrimaryKey knows the default.
	IDScope IDScope `json:"id_scope,omitempty"`
}

// Field is a typed value of an event.
type Field struct {
	Name string `json:"name"`
	// Type is empty for a column of another join, whose type only Postgres knows.
	Type Type `json:"type"`
	// From is empty when the field is read under its own name.
	From     []string `json:"from,omitempty"`
	Formats  []string `json:"formats,omitempty"`
	Timezone string   `json:"timezone,omitempty"`
	StripNUL bool     `json:"strip_nul,omitempty"`
	Outside  Outside  `json:"outside,omitzero"`
	// Added marks a field that was added in place to an input of a query, whose plan was made without it.
	Added bool `json:"added,omitempty"`
}

// Outside is a `from` that is not in the body. One of its first three fields is set.
type Outside struct {
	// Token counts subject tokens from 1.
	Token  int    `json:"token,omitempty"`
	Header string `json:"header,omitempty"`
	NATS   Fact   `json:"nats,omitempty"`
	// Rest adds the tokens after Token, with their dots.
	Rest bool `json:"rest,omitempty"`
}

// Fact is something that NATS knows of a message.
type Fact string

// The facts.
const (
	StoredAt Fact = "stored_at"
	Sequence Fact = "sequence"
	Subject  Fact = "subject"
	// Element is an event's place in its message, counted from 1.
	Element Fact = "element"
)

// Excel is the format of a spreadsheet's day numbers.
const Excel = "excel"

// EnvelopePrefix starts a `from` that is read from the whole message, and not from the row inside its envelope.
const EnvelopePrefix = "$."

// Type is a field's type as the definition file spells it.
type Type string

// The field types.
const (
	Text        Type = "text"
	Bigint      Type = "bigint"
	Numeric     Type = "numeric"
	Double      Type = "double"
	Boolean     Type = "boolean"
	Timestamptz Type = "timestamptz"
	Date        Type = "date"
	UUID        Type = "uuid"
	JSONB       Type = "jsonb"
)

// SQL is the type as Postgres spells it.
func (t Type) SQL() string {
	if t == Double {
		return "double precision"
	}
	return string(t)
}

// Expr is SQL written by the user.
type Expr struct {
	SQL string `json:"sql"`
	// Key is its place in the definition, such as joins.order_payments.select.paid.
	Key string `json:"key"`
}

// Column is a named expression.
type Column struct {
	Name string `json:"name"`
	Expr Expr   `json:"expr"`
	// Added counts from 1 the select columns that were added in place, which are stored after all others.
	Added int `json:"added,omitempty"`
}

// How says which unmatched rows are results.
type How string

// The values of `how`.
const (
	Inner How = "inner"
	Left  How = "left"
	Right How = "right"
	Full  How = "full"
	Anti  How = "anti"
)

// Ticks is a span of event time: microseconds, or the field's own unit when time is a bigint.
type Ticks int64

// Join holds all that is needed to generate one join, its events and sources included.
type Join struct {
	Name    string   `json:"name"`
	Kind    Kind     `json:"kind"`
	How     How      `json:"how"`
	Left    Side     `json:"left,omitzero"`
	Right   Side     `json:"right,omitzero"`
	Sources []Source `json:"sources,omitempty"`

	Match      Expr        `json:"match,omitzero"`
	Filter     Expr        `json:"filter,omitzero"`
	Select     []Column    `json:"select,omitempty"`
	Aggregates []Aggregate `json:"aggregates,omitempty"`
	Access

	Emit         Emit    `json:"emit,omitzero"`
	StoreResults bool    `json:"store_results"`
	Changes      Changes `json:"changes,omitzero"`
	Partitions   int     `json:"partitions"`
	TTL          TTLs    `json:"ttl"`

	// TimeTypes are the types that suit a chain's spans of time, for Postgres to check its columns against.
	TimeTypes []Type `json:"time_types,omitempty"`

	Options

	Cutoff *Ticks `json:"cutoff,omitempty"`
	Delay  *Ticks `json:"delay,omitempty"`
	// DropResults is `keep_results: false`.
	DropResults bool           `json:"drop_results,omitempty"`
	QuietAfter  *time.Duration `json:"quiet_after,omitempty"`
	// MaxAhead is nil where no clock matters or time is not a timestamptz.
	MaxAhead *time.Duration `json:"max_ahead,omitempty"`

	// Inputs are what a custom join or a query reads. The Key of a query's input is the planner's choice.
	Inputs []Side `json:"inputs,omitempty"`
	// SQL is the text of a custom join's file.
	SQL string `json:"sql,omitempty"`

	Query string `json:"query,omitempty"`
	// Place is where the query starts. Moving it changes nothing.
	Place Place `json:"-"`
	// OneKey is a query's `key: []`.
	OneKey bool `json:"one_key,omitempty"`
	// Columns are those of a query's results.
	Columns []Field `json:"columns,omitempty"`
}

// Reads lists a join's sides or inputs.
func (j Join) Reads() []Side {
	if len(j.Inputs) > 0 {
		return j.Inputs
	}
	return []Side{j.Left, j.Right}
}

// Side is one input of a join.
type Side struct {
	// Event is, for a chain, made up from the upstream's columns and named after the upstream.
	Event    Event    `json:"event"`
	Upstream Upstream `json:"upstream,omitzero"`
	Key      []string `json:"key"`
	Where    Expr     `json:"where,omitzero"`
	Lifetime Lifetime `json:"lifetime,omitzero"`
}

// Upstream is the join, and perhaps its aggregate, that a side reads.
type Upstream struct {
	Join      string `json:"join"`
	Aggregate string `json:"aggregate,omitempty"`
	// Partitions is the upstream's number of partitions, each of which has a feed of its own.
	Partitions int `json:"partitions"`
}

// Lifetime is a row's span in an overlap join. Exactly one of Length, Until and UntilNext is set.
type Lifetime struct {
	Shift     Ticks  `json:"shift,omitempty"`
	Length    Ticks  `json:"length,omitempty"`
	Until     string `json:"until,omitempty"`
	UntilNext bool   `json:"until_next,omitempty"`
}

// Aggregate is a GROUP BY over a join's results.
type Aggregate struct {
	Name    string   `json:"name"`
	GroupBy []Column `json:"group_by"`
	Values  []Value  `json:"values"`
	// KeyColumns names the GroupBy columns that spell the join key, in the key's order.
	KeyColumns []string `json:"key_columns,omitempty"`
	// Keyed says that every group lies within one join key.
	Keyed bool `json:"keyed,omitempty"`
	Access
}

// Func is an aggregate function.
type Func string

// The aggregate functions.
const (
	Count Func = "count"
	Sum   Func = "sum"
	Avg   Func = "avg"
	Min   Func = "min"
	Max   Func = "max"
)

// Value is one column of an aggregate. Expr.SQL is "*" for count(*).
type Value struct {
	Name  string `json:"name"`
	Func  Func   `json:"func"`
	Expr  Expr   `json:"expr"`
	Where Expr   `json:"where,omitzero"`
}

// Emit says when an unmatched outer row appears. The zero value is `early`.
type Emit struct {
	After time.Duration `json:"after,omitempty"`
	Final bool          `json:"final,omitempty"`
}

// Changes says whether the feed is recorded, and where it is published.
type Changes struct {
	Record  bool   `json:"record"`
	Subject string `json:"subject,omitempty"`
	FromNow bool   `json:"from_now,omitempty"`
	// Only is set on a feed that only chains asked for. It has the columns that those use, by the name of the view.
	Only map[string][]string `json:"only,omitempty"`
}

// Forever is the TTL that never runs out.
const Forever time.Duration = 1<<63 - 1

// TTLs are spans of stream time.
type TTLs struct {
	// Pending is nil while it follows State.
	Pending     *time.Duration `json:"pending,omitempty"`
	State       time.Duration  `json:"state"`
	Results     time.Duration  `json:"results"`
	Changes     time.Duration  `json:"changes"`
	DeadLetters time.Duration  `json:"dead_letters"`
}

// Outer reports whether the unmatched rows of the left and of the right side are results.
func (h How) Outer() (left, right bool) {
	return h == Left || h == Full || h == Anti, h == Right || h == Full
}

// KeepsResults reports whether results are kept in a table, which retracting old ones needs even if no view shows it.
func (j Join) KeepsResults() bool { return j.StoreResults || j.DropResults }

// UsesClock reports whether the join keeps a clock of event time for each side.
func (j Join) UsesClock() bool { return j.Cutoff != nil || j.Delay != nil }

// UsesTime reports whether the join reads its events' time fields.
func (j Join) UsesTime() bool {
	return j.UsesClock() || j.Kind.rules().readTimes != nil
}

// EventNames lists the declared events.
func (f *File) EventNames() (names []string) {
	for _, event := range f.Events {
		names = append(names, event.Name)
	}
	return names
}

// SourceOf gives the source that an event comes from.
func (f *File) SourceOf(event Event) Source { return sourceOf(f.Sources, event) }

func sourceOf(sources []Source, event Event) Source {
	for _, source := range sources {
		if source.Name == event.Source {
			return source
		}
	}
	return Source{}
}

// Paths gives the JSON keys or the headings under which a file has a field.
func (f Field) Paths() []string {
	if f.Outside.NATS != "" {
		return nil
	}
	if len(f.From) > 0 {
		return f.From
	}
	return []string{f.Name}
}

// Field finds a field by name.
func (e Event) Field(name string) (Field, bool) {
	for _, f := range e.Fields {
		if f.Name == name {
			return f, true
		}
	}
	return Field{}, false
}
