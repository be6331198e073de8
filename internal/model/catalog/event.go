package catalog

import "time"

// Message is what a lane reads.
type Message struct {
	Subject string
	Header  map[string][]string
	Body    []byte
}

// Event is a decoded message.
type Event struct {
	// Input indexes Spec.Inputs.
	Input  int
	Delete bool
	// Keys holds the encoded key of each route. The second is nil when the input has one route,
	// and either is nil when a null key or time keeps the event from that side alone.
	Keys [2][]byte
	// ID is the encoded id, or nil when the event has none.
	ID []byte
	// Fields is the event's fields as a record in Postgres's binary format.
	Fields []byte
	// Time is the event time in ticks, if HasTime.
	Time    int64
	HasTime bool
}

// Reason says why a message became a dead letter.
type Reason string

// The reasons.
const (
	Invalid     Reason = "invalid"
	UnknownType Reason = "unknown_type"
	NoKey       Reason = "no_key"
	Late        Reason = "late"
	Future      Reason = "future"
	Expired     Reason = "expired"
	Failed      Reason = "failed"
)

// Rejection is the cause of a dead letter. Its texts are valid UTF-8 without NUL.
type Rejection struct {
	Reason Reason
	Event  string
	Field  string
	Detail string
	// Key is a JSON object of the key's fields, or nil when they could not be read.
	Key []byte
}

// Position is how far a partition has read a lane, with all the reader needs to go on from there.
type Position struct {
	// Epoch rises when the stream is re-created or rewound.
	Epoch int
	Seq   uint64
	// StoredAt is when the stream stored message Seq.
	StoredAt time.Time
	// StreamTime is the running maximum of stored times, or later on a lane that has caught up.
	StreamTime time.Time
	// Clocks are the inputs' clocks of event time. One that no event has moved reads math.MinInt64.
	Clocks [2]int64
	// Quiet is what `quiet_after` remembers. Only the reader interprets it.
	Quiet [4]int64
}
