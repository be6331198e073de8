package decode

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	errBareNumber = errors.New("is a bare number; give the field a `format` such as epoch_s, epoch_ms, \"%Y%m%d\", " +
		"or excel for a spreadsheet's day numbers")
	errDayOrMonth = errors.New("could have its day or its month first; give the field a `format` such as \"%d/%m/%Y\" or \"%m/%d/%Y\"")
)

var namedDates = []string{"%d %b %Y", "%d %b, %Y", "%d %b. %Y", "%d. %b %Y", "%d. %b. %Y", "%d-%b-%Y", "%d/%b/%Y",
	"%b %d, %Y", "%b %d %Y", "%b. %d, %Y", "%b. %d %Y", "%b-%d-%Y", "%b-%d, %Y"}

func numericDates(parts ...string) []string {
	return []string{strings.Join(parts, "- "), strings.Join(parts, "/ "), strings.Join(parts, ". ")}
}

// The spellings that are read without a `format`. Each has a four-digit year, and that first or the month by name.
var (
	commonWeekdays = mustCompile("%a, ", "%a ")
	commonDates    = mustCompile(slices.Concat(numericDates("%Y", "%m", "%d"), namedDates, []string{"%Y-%b-%d", "%Y/%b/%d", "%Y %b %d", "%Y-%j"})...)
	commonJoints   = mustCompile("T", ", ", " at ", ":", " ")
	commonTimes    = mustCompile("%I:%M:%S.%f %p", "%I:%M:%S %p", "%I:%M %p", "%I %p", "%T.%f", "%T,%f", "%T", "%R")
	// basicTimes are ISO 8601's forms without colons, which only a T may introduce.
	basicDates = mustCompile("%Y%m%dT", "%Y-%m-%dT")
	basicTimes = map[int][]pattern{
		2: mustCompile("%T.%f", "%T", "%R", "%H"),
		4: mustCompile("%H%M"),
		6: mustCompile("%H%M%S.%f", "%H%M%S,%f", "%H%M%S"),
	}
	// yearLast is how C's ctime and the date command write.
	yearLast = mustCompile("%b %d %T %Y", "%b %d %T %z %Y")

	dayOrMonth = regexp.MustCompile(`^\d\d?[-/. ]+\d\d?[-/. ]+\d\d`)
	isoWeek    = regexp.MustCompile(`^\d{4}-W\d\d-\d`)
	ordinal    = regexp.MustCompile(`^\d{4}-\d{3}(\D|$)`)
	// zoneRemark repeats an offset in words, as Java, JavaScript, Go and mail do.
	zoneRemark = regexp.MustCompile(`^ ?(\[[\w/+-]+\]|\([\w +:-]+\)|[A-Z]{3,5})$`)
)

func mustCompile(formats ...string) []pattern {
	patterns := make([]pattern, len(formats))
	for i, format := range formats {
		var err error
		if patterns[i], err = compilePattern(format); err != nil {
			panic(err)
		}
	}
	return patterns
}

// parseCommon reads the spellings, other than parseISO's, that can mean only one time.
func parseCommon(text []byte) (moment, error) {
	if _, err := parseDecimal(text); err == nil {
		return moment{}, errBareNumber
	}
	r := newCalendarReader(text)
	r.common = true
	r.followAny(commonWeekdays)
	if r.followAny(yearLast) {
		return r.moment()
	}
	if basic := r; basic.followAny(basicDates) && basic.followAny(basicTimes[countDigits(basic.rest)]) {
		basic.trailingZone()
		if m, err := basic.moment(); err == nil {
			return m, nil
		}
	}
	switch {
	case isoWeek.Match(r.rest):
		r.weekDate()
	case !r.followAny(commonDates), r.byDays && !ordinal.Match(text):
		if dayOrMonth.Match(r.rest) {
			return moment{}, errDayOrMonth
		}
		return moment{}, errNotTime
	}
	r.trailingTime()
	return r.moment()
}

// trailingTime reads the time of day and the zone that may follow a date.
func (r *calendarReader) trailingTime() {
	if len(r.rest) == 0 {
		return
	}
	if r.malformed = !r.followAny(commonJoints) || !r.followAny(commonTimes); !r.malformed {
		r.trailingZone()
	}
}

// followAny follows the first pattern that fits, and moves nowhere if none does.
func (r *calendarReader) followAny(patterns []pattern) bool {
	for _, p := range patterns {
		if attempt := *r; attempt.follow(p) {
			*r = attempt
			return true
		}
	}
	return false
}

func (r *calendarReader) trailingZone() {
	if r.skipSpace(); len(r.rest) == 0 {
		return
	}
	r.namedZone()
	if r.written.hasOffset && zoneRemark.Match(r.rest) {
		r.rest = nil
	}
}

// weekDate reads YYYY-Www-d. The first week of a year is the one that holds January 4.
func (r *calendarReader) weekDate() {
	year := int(r.number(4, 1, 9999))
	r.acceptWord("-W")
	week := int(r.number(2, 1, 53))
	r.expect('-')
	weekday := int(r.number(1, 1, 7))
	fourth := time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)
	date := fourth.AddDate(0, 0, (week-1)*7+weekday-1-(int(fourth.Weekday())+6)%7)
	if _, got := date.ISOWeek(); got != week {
		r.outOfRange = true
	}
	r.year, r.month, r.day, r.afterDigit = int64(date.Year()), int64(date.Month()), int64(date.Day()), true
}
