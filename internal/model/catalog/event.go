package catalog

import (
	"cmp"
	"maps"
	"math"
	"strconv"
	"time"
)

// Message is what a lane reads.
type Message struct {
	Subject string
	Header  map[string][]string
	Body    []byte
	// Seq and StoredAt are for the fields that read them.
	Seq      uint64
	StoredAt time.Time
	// Element counts from 1 if the Body is one of several in a message. Outer is then what a `split` leaves of that.
	Element int
	Outer   []byte
}

// A dead letter keeps a message's Element and Outer in these headers.
const (
	ElementHeader = "Pgjoin-Element"
	outerHeader   = "Pgjoin-Outer"
)

// StoredHeader is the Header as a dead letter keeps it.
func (m Message) StoredHeader() map[string][]string {
	if m.Element == 0 {
		return m.Header
	}
	header := map[string][]string{}
	maps.Copy(header, m.Header)
	if header[ElementHeader] = []string{strconv.Itoa(m.Element)}; m.Outer != nil {
		header[outerHeader] = []string{string(m.Outer)}
	}
	return header
}

// RestoreElement undoes StoredHeader.
func (m *Message) RestoreElement() {
	if values := m.Header[ElementHeader]; len(values) > 0 {
		m.Element, _ = strconv.Atoi(values[0])
	}
	if values := m.Header[outerHeader]; len(values) > 0 {
		m.Outer = []byte(values[0])
	}
}

// Event is a decoded message.
type Event struct {
	// Input indexes Spec.Inputs.
	Input  int
	Delete bool
	// Truncate stands for a delete of each of the input's rows. Nothing else is then set.
	Truncate bool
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
	// Within is zero, unless the partition has had some elements of the message after Seq.
	Within Place
}

// Place is an element of a message, counted from 1.
type Place struct {
	Seq     uint64
	Element int
}

// Whole is the Element of a Place after all of a message's.
const Whole = math.MaxInt32

// Compare orders places as a lane reads them.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Seq, other.Seq), cmp.Compare(p.Element, other.Element))
}

// Reached is the last place that the partition has had.
func (p Position) Reached() Place { return cmp.Or(p.Within, Place{p.Seq, Whole}) }
