package decode

import (
	"bytes"
	"strings"
	"time"
	"unicode"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// pattern is a compiled strftime pattern.
type pattern []step

type step struct {
	definition.PatternPart
	// width is the most digits of a number, and 0 for any other step.
	width int
	// packed marks a number that touches another, so that only its width says where it ends.
	packed bool
	// following, on the first of packed numbers, is the width of the others.
	following int
}

var numberWidths = map[byte]int{'Y': 4, 'y': 2, 'm': 2, 'd': 2, 'j': 3, 'H': 2, 'I': 2, 'M': 2, 'S': 2}

var (
	monthNames   = strings.Fields("january february march april may june july august september october november december")
	weekdayNames = strings.Fields("sunday monday tuesday wednesday thursday friday saturday")
)

func compilePattern(format string) (pattern, error) {
	parts, err := definition.SplitPattern(format)
	p := make(pattern, len(parts))
	for i, part := range parts {
		p[i] = step{PatternPart: part, width: numberWidths[part.Verb]}
	}
	for first := 0; first < len(p); first++ {
		end, following := first+1, 0
		for ; p[first].width > 0 && end < len(p) && p[end].width > 0; end++ {
			p[end].packed, p[first].packed = true, true
			following += p[end].width
		}
		if end < len(p) && p[end].Verb == 'f' {
			p[first].packed = true
		} else {
			p[first].following = following
		}
		first = end - 1
	}
	return p, err
}

// calendarReader gathers the parts of a time. It is copied to try an alternative.
type calendarReader struct {
	timeReader
	year, month, day, yearDay     int64
	hour, minute, second, micros  int64
	twelveHour, afternoon, byDays bool
	written                       moment
	// zeros counts leading zeros that a packed time of day has lost.
	zeros      int
	afterDigit bool
	// common admits 31st for a day, which a `format` would spell out.
	common bool
	// These keep what RewriteDate needs in order to lose nothing.
	hasTime, hasSeconds bool
	fractionDigits      []byte
}

func newCalendarReader(text []byte) calendarReader {
	return calendarReader{timeReader: timeReader{rest: text}, month: 1, day: 1}
}

func (p pattern) parse(text []byte) (moment, error) {
	r := newCalendarReader(text)
	r.follow(p)
	return r.moment()
}

// follow reports whether the text goes on as p does.
func (r *calendarReader) follow(p pattern) bool {
	for i := 0; i < len(p) && !r.malformed; i++ {
		before := r.rest
		r.step(p[i])
		if read := len(before) - len(r.rest); read > 0 {
			r.afterDigit = before[read-1]-'0' <= 9
		}
	}
	return !r.malformed
}

func (r *calendarReader) step(s step) {
	switch s.Verb {
	case 'Y':
		r.year = r.number(s.width, 1, 9999)
	case 'y':
		// POSIX puts 69 to 99 in the 1900s.
		r.year = 1969 + (r.number(s.width, 0, 99)+31)%100
	case 'm':
		r.month = r.part(s, 1, 12)
	case 'b':
		r.month = r.name(monthNames) + 1
	case 'd':
		r.day = r.part(s, 1, 31)
		if r.common {
			_ = r.acceptWord("st") || r.acceptWord("nd") || r.acceptWord("rd") || r.acceptWord("th")
		}
	case 'j':
		r.yearDay, r.byDays = r.part(s, 1, 366), true
	case 'a':
		r.name(weekdayNames)
	case 'H':
		r.hour, r.hasTime = r.part(s, 0, 24), true
	case 'I':
		r.hour, r.twelveHour, r.hasTime = r.part(s, 0, 12), true, true
	case 'p':
		r.afternoon = r.acceptWord("pm") || r.acceptWord("p.m.")
		r.malformed = !r.afternoon && !r.acceptWord("am") && !r.acceptWord("a.m.")
	case 'M':
		r.minute = r.part(s, 0, 59)
	case 'S':
		r.second, r.hasSeconds = r.part(s, 0, 60), true
	case 'f':
		r.fractionDigits, _ = cutDigits(r.rest)
		r.micros = r.fraction()
	case 'z':
		r.namedZone()
	default:
		r.literal(s.Literal)
	}
}

// literal takes a space for any run of white space, which may be empty unless it parts two numbers.
func (r *calendarReader) literal(c byte) {
	switch {
	case c == ' ':
		before := len(r.rest)
		r.skipSpace()
		r.malformed = len(r.rest) == before && r.afterDigit && countDigits(r.rest) > 0
	case 'a' <= c|0x20 && c|0x20 <= 'z':
		r.malformed = !r.accept(c) && !r.accept(c^0x20)
	default:
		r.expect(c)
	}
}

func (r *calendarReader) skipSpace() { r.rest = bytes.TrimLeftFunc(r.rest, unicode.IsSpace) }

// part reads a number that may lack its leading zero. Of packed numbers only the first may, so that 105 is 1:05;
// but a time of day that was kept as a number may have lost them all, so that 5 is 0:05.
func (r *calendarReader) part(s step, low, high int64) int64 {
	digits, width := countDigits(r.rest), s.width
	switch {
	case !s.packed:
		width = max(1, min(digits, width))
	case s.following > 0 && s.Verb == 'H' && digits > 0:
		r.zeros = max(0, width+s.following-digits)
	case s.following > 0:
		width = max(1, min(digits-s.following, width))
	}
	lost := min(r.zeros, width)
	r.zeros -= lost
	return r.number(width-lost, low, high)
}

func (r *calendarReader) acceptWord(word string) bool {
	if len(r.rest) < len(word) || !bytes.EqualFold(r.rest[:len(word)], []byte(word)) {
		return false
	}
	r.rest = r.rest[len(word):]
	return true
}

// name reads an English name, whole or by at least its first three letters, and gives its index.
func (r *calendarReader) name(names []string) int64 {
	for i, name := range names {
		for length := len(name); length >= 3; length-- {
			if r.acceptWord(name[:length]) {
				return int64(i)
			}
		}
	}
	r.malformed = true
	return 0
}

// namedZone reads an offset, UTC or GMT with or without one, or an abbreviation.
func (r *calendarReader) namedZone() {
	letters := r.rest[:len(r.rest)-len(bytes.TrimLeft(r.rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))]
	isUTC := r.acceptWord("utc") || r.acceptWord("gmt") || r.acceptWord("ut")
	if !isUTC && len(letters) >= 3 && len(letters) <= 5 {
		r.written.abbreviation, r.rest = letters, r.rest[len(letters):]
		return
	}
	offset, found := r.zone()
	r.written.offset, r.written.hasOffset = offset, true
	r.malformed = r.malformed || !found && !isUTC
}

func (r *calendarReader) hour24() int64 {
	switch {
	case !r.twelveHour:
		return r.hour
	case r.afternoon:
		return r.hour%12 + 12
	}
	return r.hour % 12
}

func (r *calendarReader) moment() (moment, error) {
	if r.malformed || len(r.rest) > 0 {
		return moment{}, errNotTime
	}
	hour, day := r.hour24(), r.day
	if r.byDays {
		day = r.yearDay
	}
	midnight := time.Date(int(r.year), time.Month(r.month), int(day), 0, 0, 0, 0, time.UTC)
	m := r.written
	m.rounded = r.rounded
	m.days = midnight.Unix() / secondsPerDay
	m.micros = (hour*3600+r.minute*60+r.second)*microsPerSecond + r.micros
	if r.outOfRange || m.micros > microsPerDay || int64(midnight.Year()) != r.year || !r.byDays && int64(midnight.Day()) != day {
		return moment{}, errNoSuchTime
	}
	return m, nil
}
