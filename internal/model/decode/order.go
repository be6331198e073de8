package decode

import (
	"fmt"
	"slices"
	"time"
)

// DateOrder is a way to read a date whose text alone may not say which number is which. One message cannot tell, but
// a whole column of a file can.
type DateOrder int

// The orders.
const (
	// Unambiguous dates have their month by name, or start with a year of four digits.
	Unambiguous DateOrder = iota
	DayFirst
	MonthFirst
	// ShortYearFirst is as in 24/03/31.
	ShortYearFirst
)

var datesByOrder = [...][]pattern{
	Unambiguous: mustCompile(slices.Concat(numericDates("%Y", "%m", "%d"), namedDates,
		[]string{"%d %b %y", "%d %b, %y", "%d %b. %y", "%d. %b %y", "%d-%b-%y", "%d/%b/%y"})...),
	DayFirst:       mustCompile(slices.Concat(numericDates("%d", "%m", "%Y"), numericDates("%d", "%m", "%y"))...),
	MonthFirst:     mustCompile(slices.Concat(numericDates("%m", "%d", "%Y"), numericDates("%m", "%d", "%y"))...),
	ShortYearFirst: mustCompile(numericDates("%y", "%m", "%d")...),
}

// RewriteDate writes a date that is in this order as ISO 8601, with the time and the zone that it had. What follows
// the date is left as it is if it cannot be read, so that the dead letter shows it.
func RewriteDate(text string, order DateOrder) (iso string, ok bool) {
	r := newCalendarReader([]byte(text))
	r.common = true
	r.followAny(commonWeekdays)
	if !r.followAny(datesByOrder[order]) || r.outOfRange || countDigits(r.rest) > 0 {
		return "", false
	}
	iso = fmt.Sprintf("%04d-%02d-%02d", r.year, r.month, r.day)
	rest := r.rest
	if r.trailingTime(); !r.hasTime || r.malformed || r.outOfRange || len(r.rest) > 0 {
		return iso + string(rest), true
	}
	iso += fmt.Sprintf("T%02d:%02d", r.hour24(), r.minute)
	if r.hasSeconds {
		iso += fmt.Sprintf(":%02d", r.second)
	}
	if r.fractionDigits != nil {
		iso += "." + string(r.fractionDigits)
	}
	if r.written.hasOffset {
		layout := "Z07:00"
		if r.written.offset%60 != 0 {
			layout = "Z07:00:00"
		}
		iso += time.Unix(0, 0).In(time.FixedZone("", int(r.written.offset))).Format(layout)
	} else if r.written.abbreviation != nil {
		iso += " " + string(r.written.abbreviation)
	}
	return iso, true
}
