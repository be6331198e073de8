package definition

import "time"

// Day is 24 hours of event time.
const Day = Ticks(24 * time.Hour / time.Microsecond)

// DateZone gives the zone in which a date field of a side starts at midnight, or "" for UTC. A join whose times are all
// dates compares them as days of the calendar, whatever their zones.
func (j Join) DateZone(side Side, field string) string {
	f, _ := side.Event.Field(field)
	isTime := field == side.Event.Time || field == side.Lifetime.Until
	if !j.UsesTime() || !isTime || f.Type != Date || f.Timezone == "UTC" || j.Left.inWholeDays() && j.Right.inWholeDays() {
		return ""
	}
	return f.Timezone
}

func (s Side) inWholeDays() bool {
	until, _ := s.Event.Field(s.Lifetime.Until)
	return s.timeType() == Date && until.Type != Timestamptz && s.Lifetime.Shift%Day == 0 && s.Lifetime.Length%Day == 0
}
