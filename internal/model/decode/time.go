package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
	microsPerDay    = secondsPerDay * microsPerSecond
	// Postgres counts from 2000-01-01, this many days after the Unix epoch.
	postgresEpochDays = 10_957
)

var (
	errNotTime    = errors.New("is not a date or time in a common spelling, such as 2024-03-31T09:15:00Z; give the field a `format`")
	errNoSuchTime = errors.New("is not a date and time that exists in the years 1 to 9999")
)

// moment is a time as it was written.
type moment struct {
	// days counts from the Unix epoch, micros from midnight, and offset in seconds east of UTC.
	days, micros, offset int64
	hasOffset            bool
	// rounded says that it had digits below a microsecond, other than zeros.
	rounded bool
	// abbreviation is a zone's name such as CEST, which only the field's timezone can give a meaning.
	abbreviation []byte
}

func timestamptzMicros(encoded []byte) int64 {
	return int64(binary.BigEndian.Uint64(encoded)) + postgresEpochDays*microsPerDay
}

func dateMicros(encoded []byte) int64 {
	return (int64(int32(binary.BigEndian.Uint32(encoded))) + postgresEpochDays) * microsPerDay
}

// parseISO reads YYYY-MM-DD[(T| )hh:mm[:ss[.f]][ ][zone]].
func parseISO(text []byte) (moment, error) {
	r := timeReader{rest: text}
	m := moment{days: r.date()}
	if r.accept('T') || r.accept(' ') || r.accept('t') {
		m.micros = r.timeOfDay()
		m.rounded = r.rounded
		r.accept(' ')
		m.offset, m.hasOffset = r.zone()
	} else {
		// Debezium writes a date so.
		m.hasOffset = r.accept('Z')
	}
	switch {
	case r.malformed || len(r.rest) > 0:
		return moment{}, errNotTime
	case r.outOfRange:
		return moment{}, errNoSuchTime
	}
	return m, nil
}

// timeReader remembers its faults, so that a caller checks once at the end.
type timeReader struct {
	rest                           []byte
	malformed, outOfRange, rounded bool
}

func (r *timeReader) accept(c byte) bool {
	if len(r.rest) == 0 || r.rest[0] != c {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *timeReader) expect(c byte) {
	if !r.accept(c) {
		r.malformed = true
	}
}

// number reads exactly width digits.
func (r *timeReader) number(width int, low, high int64) int64 {
	if len(r.rest) < width || countDigits(r.rest[:width]) < width {
		r.malformed = true
		return low
	}
	var n int64
	for _, c := range r.rest[:width] {
		n = n*10 + int64(c-'0')
	}
	r.rest = r.rest[width:]
	if n < low || n > high {
		r.outOfRange = true
	}
	return n
}

func (r *timeReader) date() (days int64) {
	year := int(r.number(4, 1, 9999))
	r.expect('-')
	month := time.Month(r.number(2, 1, 12))
	r.expect('-')
	day := int(r.number(2, 1, 31))
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if day > 28 && midnight.Day() != day {
		r.outOfRange = true
	}
	return midnight.Unix() / secondsPerDay
}

// timeOfDay admits a leap second and 24:00, which run on into the next minute or day.
func (r *timeReader) timeOfDay() (micros int64) {
	seconds := r.number(2, 0, 24) * 3600
	r.expect(':')
	seconds += r.number(2, 0, 59) * 60
	if r.accept(':') {
		seconds += r.number(2, 0, 60)
		if r.accept('.') || r.accept(',') {
			micros = r.fraction()
		}
	}
	micros += seconds * microsPerSecond
	if micros > microsPerDay {
		r.outOfRange = true
	}
	return micros
}

// fraction rounds to microseconds, a tie to the even one.
func (r *timeReader) fraction() (micros int64) {
	var digits []byte
	if digits, r.rest = cutDigits(r.rest); len(digits) == 0 {
		r.malformed = true
	}
	for i := range 6 {
		micros *= 10
		if i < len(digits) {
			micros += int64(digits[i] - '0')
		}
	}
	r.rounded = len(digits) > 6 && len(bytes.TrimRight(digits[6:], "0")) > 0
	if r.rounded && digits[6] >= '5' {
		tie := digits[6] == '5' && len(bytes.TrimRight(digits[7:], "0")) == 0
		if !tie || micros%2 == 1 {
			micros++
		}
	}
	return micros
}

// zone reads Z, ±hh, ±hhmm, ±hh:mm, ±hh:mm:ss or nothing.
func (r *timeReader) zone() (offset int64, found bool) {
	west := r.accept('-')
	if !west && !r.accept('+') {
		return 0, r.accept('Z') || r.accept('z')
	}
	offset = r.number(2, 0, 15) * 3600
	if r.accept(':') || countDigits(r.rest) > 0 {
		offset += r.number(2, 0, 59) * 60
	}
	if r.accept(':') {
		offset += r.number(2, 0, 59)
	}
	if west {
		return -offset, true
	}
	return offset, true
}
