package sqlgen

import "github.com/pgjoin/pgjoin/internal/model/definition"

// side is the left or the right of a step. One template serves both. Its traits are set by the join's kind.
type side struct {
	input
	Other *side
	// Which is "left" or "right", and Initial "l" or "r".
	Which, Initial string
	storage        storage

	// Outer makes an unmatched row a result.
	Outer bool
	// Single makes the key a row's whole identity.
	Single bool
	// Decides settles a row's result when it arrives, for good. Picks keeps a row's one partner up to date.
	Decides, Picks bool
	// Passive rows are only ever picked, and a key's newest never expires. ByTime makes that the newest in event time.
	Passive, ByTime bool
	// Ranged rows are searched in an order of their own within a key, and Queued ones through the pending buffer.
	Ranged, Queued bool
	// Sequenced rows remember the arrival number of their last change.
	Sequenced bool
	// End is where a new row's lifetime ends, if it has one.
	End string
	// Spanned rows keep their partners' lifetimes, because the gaps between those are results.
	Spanned bool
	// Inferred rows count only the partners that are dated before them. The others outlive them, and so can be looked up,
	// which spares most pairs an UPDATE.
	Inferred bool
	// Follows lets the other side's clock release the side's held rows too, so that no later row of that side passes them.
	Follows bool
	// Timeless rows can match whatever their event time, so no cutoff makes the join forget them.
	Timeless bool
}

func newSide(in input, which string, outer bool) *side {
	s := &side{input: in, Which: which, Initial: which[:1], Outer: outer}
	s.storage = rowTables{s}
	return s
}

// IsLeft tells the sides apart.
func (s *side) IsLeft() bool { return s == s.L }

// part names one of the side's tables or functions.
func (s *side) part(what string) string {
	return "_" + either(s.Self(), s.Which, s.Event.Name) + "_" + what
}

// Own qualifies that name.
func (s *side) Own(what string) string { return s.Object(s.part(what)) }

// Rows is the type of the side's rows.
func (s *side) Rows() string { return s.Own("rows") }

// Variable holds some of the side's rows, in a function that has both sides'.
func (s *side) Variable() string { return "_" + s.Which + "_rows" }

// Handler is the function that applies the side's changes.
func (s *side) Handler() string {
	return s.Object("on_" + s.Event.Name + only(s.Self(), "_"+s.Which))
}

// Identified reports whether an event can refer to a stored row.
func (s *side) Identified() bool { return s.Single || s.input.Identified() }

// Versioned reports whether the highest version wins, which makes a deleted row leave its version behind.
func (s *side) Versioned() bool { return s.Event.Version != "" && s.Identified() && !s.Copies() }

// Waits reports whether an unmatched row shows as pending, and is under the pending TTL.
func (s *side) Waits() bool { return !s.Single && !s.Decides && !s.Passive }

// Counted reports whether a row keeps count of its partners.
func (s *side) Counted() bool { return s.Waits() || (s.Outer && !s.Decides) }

// Deferred reports whether an unmatched row becomes a result later than at once.
func (s *side) Deferred() bool { return s.Outer && !s.Decides && s.Emit != definition.Emit{} }

// Buffered reports whether the side has a pending buffer.
func (s *side) Buffered() bool { return s.Waits() || s.Deferred() }

// Forgets reports whether rows go once the clocks have passed them.
func (s *side) Forgets() bool { return s.Cutoff != nil && !s.Timeless }

// Waiting lists the sides whose rows can be pending.
func (s *step) Waiting() []*side { return those(s.Sides, (*side).Waits) }
