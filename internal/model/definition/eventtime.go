package definition

import (
	"cmp"
	"strconv"
	"time"
)

const defaultMaxAhead = time.Hour

// timeline reads a join's spans of event time in the unit of its time fields.
type timeline struct {
	// unit is Bigint, or Timestamptz for dates as well. It is empty while only Postgres knows the
	// fields' types; the first span that shows a unit then settles it.
	unit  Type
	state time.Duration
}

func unitOf(t Type) Type {
	if t == Date {
		return Timestamptz
	}
	return t
}

func (s Side) timeType() Type {
	f, _ := s.Event.Field(s.Event.Time)
	return f.Type
}

// readTimes reads every key that is measured in event time.
func readTimes(j *Join, o object, left, right *declaredSide) {
	clocked := o.get("cutoff").present() || o.get("delay").present()
	for _, key := range []string{"quiet_after", "max_ahead"} {
		if v := o.get(key); v.present() && !clocked {
			v.failKey("acts on the event-time clocks, which this join does not keep; add cutoff or delay, or remove it")
		}
	}
	j.Kind.refuseForeignKeys(left.at, rules.ofSide)
	j.Kind.refuseForeignKeys(right.at, rules.ofSide)
	if !clocked && !j.UsesTime() || !checkTimeFields(o, left, right) {
		return
	}
	t := &timeline{unit: unitOf(cmp.Or(left.timeType(), right.timeType())), state: j.TTL.State}
	if read := j.Kind.rules().readTimes; read != nil {
		read(j, o, t, left, right)
	}
	if j.isChain() {
		j.TimeTypes = t.fieldTypes()
	}
	if !clocked {
		return
	}
	j.Cutoff, j.Delay = t.length(o.get("cutoff")), t.length(o.get("delay"))
	j.QuietAfter, j.MaxAhead = t.clockWait(o.get("quiet_after")), t.clockWait(o.get("max_ahead"))
	if j.MaxAhead == nil && (left.timeType() == Timestamptz || right.timeType() == Timestamptz) {
		j.MaxAhead = new(defaultMaxAhead)
	}
}

func checkTimeFields(o object, left, right *declaredSide) bool {
	return o.p.cleanly(func() {
		for _, side := range []*declaredSide{left, right} {
			switch {
			case side.Event.Time != "":
			case side.Upstream.Join != "":
				side.at.fail("this join uses event time, and the side names none; write {join: %s, time: COLUMN}", side.Upstream.Join)
			default:
				side.at.fail("this join uses event time, and %[1]s has none; add `time: FIELD` to events.%[1]s", side.Event.Name)
			}
		}
		if l, r := left.timeType(), right.timeType(); l != "" && r != "" && unitOf(l) != unitOf(r) {
			right.at.fail("the time of %s is %s but that of %s is %s; make both bigint, or both timestamptz or date",
				left.Event.Name, l, right.Event.Name, r)
		}
	})
}

// ticks reads a span of either sign.
func (t *timeline) ticks(v value) (Ticks, bool) {
	text, ok := v.text()
	if !ok {
		return 0, false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err == nil && n == 0:
		return 0, true
	case err == nil && t.unit != Timestamptz:
		t.unit = Bigint
		return Ticks(n), true
	case t.unit == Bigint:
		if d, err := ParseDuration(text); err == nil && d == 0 {
			return 0, true
		}
		v.fail("%q is not a whole number; event time is a bigint here, so write the span in its unit", text)
		return 0, false
	}
	d, ok := v.duration()
	if d == Forever {
		v.fail("only a TTL can be forever; write a duration")
		return 0, false
	}
	if ok && d != 0 {
		t.unit = Timestamptz
	}
	return Ticks(d.Microseconds()), ok
}

// length reads a span that is not negative. It returns nil for an absent or bad one.
func (t *timeline) length(v value) *Ticks {
	n, ok := t.ticks(v)
	if !ok {
		return nil
	}
	if n < 0 {
		v.fail("cannot be negative; remove the minus sign")
		return nil
	}
	return &n
}

// checkKept refuses a span over which the first row would expire before its partner came.
func (t *timeline) checkKept(v value, span Ticks) {
	if t.unit == Timestamptz && t.state != Forever && int64(span) > t.state.Microseconds() {
		v.fail("spans more than ttl.state (%s), so rows would expire before they could match; raise ttl.state",
			FormatDuration(t.state))
	}
}

func (t *timeline) between(v value) (low, high Ticks) {
	if !v.present() {
		return 0, 0
	}
	bounds := v.list()
	if len(bounds) != 2 {
		v.fail("needs two bounds; write [low, high], such as [0, 15m]")
		return 0, 0
	}
	low, lowOK := t.ticks(bounds[0])
	high, highOK := t.ticks(bounds[1])
	switch {
	case !lowOK || !highOK:
	case low > high:
		v.fail("the low bound is above the high one, so nothing could match; swap them")
	default:
		t.checkKept(v, max(-low, high, high-low))
	}
	return low, high
}

func (t *timeline) lifetime(side *declaredSide) Lifetime {
	o := side.at.get("lifetime").object("shift", "length", "until")
	var life Lifetime
	life.Shift, _ = t.ticks(o.get("shift"))
	length, until := o.get("length"), o.get("until")
	switch {
	case length.present() && until.present():
		until.failKey("cannot go with length; keep one of them")
	case length.present():
		var ok bool
		if life.Length, ok = t.ticks(length); ok && life.Length <= 0 {
			length.fail("such a lifetime is empty; make it positive, or remove it for one tick")
		}
		t.checkKept(length, life.Length)
	case until.present() && until.node.Value == "next":
		life.UntilNext = true
		if life.Shift != 0 {
			o.get("shift").failKey("cannot go with until: next; remove it")
		}
	case until.present():
		life.Until = until.field(side.Event, "the end of this lifetime", t.fieldTypes())
	case side.timeType() == Date:
		life.Length = Day
	default:
		life.Length = 1
	}
	return life
}

func (t *timeline) fieldTypes() []Type {
	switch t.unit {
	case Bigint:
		return []Type{Bigint}
	case Timestamptz:
		return []Type{Timestamptz, Date}
	default:
		return timeTypes
	}
}

// clockWait reads a duration that relates event time to stream time.
func (t *timeline) clockWait(v value) *time.Duration {
	if v.present() && t.unit == Bigint {
		v.failKey("compares event time with the stream's clock, which a bigint time cannot do; remove it")
		return nil
	}
	return v.wait()
}
