// Package reference is a join that is easy to check by eye: it takes one message at a time, keeps its rows in slices
// and works every answer out afresh. It imports nothing of pgjoin, so the two can only agree by both being right.
package reference

import (
	"math"
	"strconv"
	"time"
)

// Value is a whole number or, by default, null.
type Value struct {
	N     int64
	Valid bool
}

// Int makes a value that is not null.
func Int(n int64) Value { return Value{n, true} }

func (v Value) String() string {
	if !v.Valid {
		return "null"
	}
	return strconv.FormatInt(v.N, 10)
}

// Fields are named values. An absent one reads as null, so a nil Fields is the empty side of an outer result.
type Fields map[string]Value

// Expr is a value worked out from a left and a right row.
type Expr func(l, r Fields) Value

// Cond is a condition on a left and a right row. SQL's unknown is false, and a nil Cond always holds.
type Cond func(l, r Fields) bool

func (c Cond) holds(l, r Fields) bool { return c == nil || c(l, r) }

// Side is one of a join's two inputs.
type Side int

// The sides.
const (
	Left Side = iota
	Right
)

func (s Side) other() Side { return Right - s }

// Input describes the events of one side.
type Input struct {
	Key, ID []string
	Version string
	// Where may be nil.
	Where func(Fields) bool
	// Time is empty if the join does not use event time.
	Time     string
	Lifetime Lifetime
}

// Lifetime starts at a row's time plus Shift. It ends at the field Until, at the next row, or else after Length.
type Lifetime struct {
	Shift, Length int64
	Until         string
	UntilNext     bool
}

// Kind is the definition's `kind`.
type Kind string

// The kinds.
const (
	Equi      Kind = "equi"
	OneToMany Kind = "one_to_many"
	Interval  Kind = "interval"
	AsOf      Kind = "asof"
	Overlap   Kind = "overlap"
	Once      Kind = "once"
	Latest    Kind = "latest"
)

// Direction is where an asof join looks.
type Direction string

// The directions.
const (
	Backward Direction = "backward"
	Forward  Direction = "forward"
	Nearest  Direction = "nearest"
)

// How is the definition's `how`.
type How string

// The values of `how`.
const (
	Inner      How = "inner"
	LeftOuter  How = "left"
	RightOuter How = "right"
	Full       How = "full"
	Anti       How = "anti"
)

// Outer reports whether the unmatched rows of a side are results.
func (h How) Outer(side Side) bool {
	if side == Left {
		return h == LeftOuter || h == Full || h == Anti
	}
	return h == RightOuter || h == Full
}

// Aggregate is a GROUP BY over the joined rows.
type Aggregate struct {
	GroupBy map[string]Expr
	Values  map[string]Measure
	// Keyed says that each group lies within one join key, and so goes with it.
	Keyed bool
}

// Measure is one value of an aggregate.
type Measure struct {
	Func  Func
	Of    Expr
	Where Cond
}

// Forever is a TTL that no log outlasts. It is small enough to be added to a time.
const Forever time.Duration = math.MaxInt64 / 2

// TTLs are spans of stream time.
type TTLs struct{ Pending, State, Results time.Duration }

// Definition is a join. Spans of event time are in its ticks, and a null one is not declared.
type Definition struct {
	Kind          Kind
	How           How
	Inputs        [2]Input
	Match, Filter Cond
	Select        map[string]Expr
	Aggregates    map[string]Aggregate
	TTL           TTLs
	IgnoreUnknown bool
	// SelfJoin says that both sides read one event.
	SelfJoin bool

	Low, High          int64
	Direction          Direction
	Tolerance          Value
	Inexact, Unrevised bool
	StreamScope        bool

	Cutoff, Delay Value
	// MaxAhead and QuietAfter need an event time that counts microseconds from the moment that Stored counts from.
	MaxAhead, QuietAfter Value
	DropResults          bool
	EmitAfter            time.Duration
	EmitFinal            bool
	// AsFed asks for aggregates as their feed has them, which is without a row over nothing.
	AsFed bool
}

// Reason is why a dead letter was written.
type Reason string

// The reasons.
const (
	Invalid     Reason = "invalid"
	UnknownType Reason = "unknown_type"
	NoKey       Reason = "no_key"
	Late        Reason = "late"
	Future      Reason = "future"
	Expired     Reason = "expired"
)

// Message is one entry of a log.
type Message struct {
	// Stored is when the stream took it, counted from any fixed moment.
	Stored time.Duration
	// Unreadable is Invalid or UnknownType for a message that gives no event.
	Unreadable Reason
	// Side is that of its event; in a self-join, Left.
	Side   Side
	Delete bool
	Fields Fields
	// End marks the end of the input, which is no message of the stream.
	End bool
}
