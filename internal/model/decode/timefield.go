package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// The first microsecond of the year 1 and of the year 10000, counted from the Unix epoch.
const (
	minMicros = -62_135_596_800 * microsPerSecond
	endMicros = 253_402_300_800 * microsPerSecond
)

// epochShifts gives the power of ten that turns each unit into microseconds.
var epochShifts = map[string]int{"epoch_s": 6, "epoch_ms": 3, "epoch_us": 0, "epoch_ns": -3}

var errZoneName = errors.New("names its zone by an abbreviation; give the field a `timezone` that uses it at that time")

// timeParser reads times by one field's `format` and `timezone`.
type timeParser struct {
	formats  []func(text []byte) (moment, error)
	mismatch error
	// zone is nil for UTC.
	zone *time.Location
	// rounded is set when a timestamptz loses digits.
	rounded *bool
}

func newTimeParser(declared definition.Field) (*timeParser, error) {
	p := &timeParser{mismatch: fmt.Errorf("does not fit the field's `format` (%s)",
		printable([]byte(strings.Join(declared.Formats, " or ")), maxDetail))}
	if declared.Timezone != "" && declared.Timezone != "UTC" {
		var err error
		if p.zone, err = time.LoadLocation(declared.Timezone); err != nil {
			return nil, fmt.Errorf("timezone: %w", err)
		}
	}
	for _, format := range declared.Formats {
		if shift, ok := epochShifts[format]; ok {
			p.formats = append(p.formats, func(text []byte) (moment, error) { return p.epoch(text, shift) })
			continue
		}
		if format == definition.Excel {
			p.formats = append(p.formats, parseExcel)
			continue
		}
		compiled, err := compilePattern(format)
		if err != nil {
			return nil, fmt.Errorf("format %q %w", format, err)
		}
		p.formats = append(p.formats, compiled.parse)
	}
	return p, nil
}

func (p *timeParser) appendTimestamptz(dst, text []byte) ([]byte, error) {
	m, err := p.parse(text)
	if err != nil {
		return dst, err
	}
	if m.rounded {
		*p.rounded = true
	}
	micros, err := p.instant(m)
	return binary.BigEndian.AppendUint64(dst, uint64(micros-postgresEpochDays*microsPerDay)), err
}

// appendDate takes the day as written and drops a time after it, as Postgres does.
func (p *timeParser) appendDate(dst, text []byte) ([]byte, error) {
	m, err := p.parse(text)
	return binary.BigEndian.AppendUint32(dst, uint32(m.days-postgresEpochDays)), err
}

func (p *timeParser) parse(text []byte) (moment, error) {
	if len(p.formats) == 0 {
		m, err := parseISO(text)
		if err != nil && errors.Is(err, errNotTime) {
			return parseCommon(text)
		}
		return m, err
	}
	failure := p.mismatch
	for _, format := range p.formats {
		m, err := format(text)
		if err == nil {
			return m, nil
		}
		if errors.Is(err, errNoSuchTime) {
			failure = fmt.Errorf("%w: it %w", p.mismatch, err)
		}
	}
	return moment{}, failure
}

// instant counts microseconds from the Unix epoch.
func (p *timeParser) instant(m moment) (int64, error) {
	local := m.days*microsPerDay + m.micros
	if m.hasOffset || p.zone == nil && m.abbreviation == nil {
		return local - m.offset*microsPerSecond, nil
	}
	if p.zone == nil {
		return 0, errZoneName
	}
	// As in Postgres, a repeated time takes the offset after the change, and a skipped one the offset before it.
	seconds := time.UnixMicro(local).Unix()
	_, before := p.zoneAt(seconds - secondsPerDay)
	_, after := p.zoneAt(seconds + secondsPerDay)
	for _, offset := range [...]int64{after, before} {
		name, inForce := p.zoneAt(seconds - offset)
		if inForce == offset && (m.abbreviation == nil || strings.EqualFold(name, string(m.abbreviation))) {
			return local - offset*microsPerSecond, nil
		}
	}
	if m.abbreviation != nil {
		return 0, errZoneName
	}
	return local - before*microsPerSecond, nil
}

func (p *timeParser) zoneAt(seconds int64) (name string, offset int64) {
	name, east := time.Unix(seconds, 0).In(p.zone).Zone()
	return name, int64(east)
}

// epoch reads a count since 1970 from its digits, never through a float, and rounds a tie to the even microsecond.
func (p *timeParser) epoch(text []byte, shift int) (moment, error) {
	d, err := parseDecimal(text)
	if err != nil {
		return moment{}, errNotTime
	}
	point := d.point + shift
	var micros int64
	for i := range point {
		if micros = micros*10 + int64(d.digit(i)); micros >= endMicros {
			return moment{}, errNoSuchTime
		}
	}
	first, end := d.significant()
	if next := d.digit(point); next > 5 || next == 5 && (end > point+1 || micros%2 == 1) {
		micros++
	}
	if d.negative {
		micros = -micros
	}
	if micros < minMicros || micros >= endMicros {
		return moment{}, errNoSuchTime
	}
	m := moment{hasOffset: true, rounded: first < end && end > point}
	if p.zone != nil {
		_, m.offset = p.zoneAt(time.UnixMicro(micros).Unix())
	}
	local := micros + m.offset*microsPerSecond
	m.micros = (local%microsPerDay + microsPerDay) % microsPerDay
	m.days = (local - m.micros) / microsPerDay
	return m, nil
}

// parseExcel reads a spreadsheet's count of days, in which 1 is 1900-01-01. The fraction is rounded to milliseconds,
// which is all that a spreadsheet keeps: it writes 12:30 as .5208333333.
func parseExcel(text []byte) (moment, error) {
	const (
		// Spreadsheets count a 29 February in 1900, which had none.
		falseLeapDay = 60
		unixEpoch    = 25_569
		millisPerDay = secondsPerDay * 1000
	)
	if _, err := parseDecimal(text); err != nil {
		return moment{}, errNotTime
	}
	serial, _ := strconv.ParseFloat(string(text), 64) // One that is out of range is refused below.
	millis := math.Round(serial * millisPerDay)
	if millis < millisPerDay || millis >= unixEpoch*millisPerDay+endMicros/1000 {
		return moment{}, errNoSuchTime
	}
	day := int64(millis) / millisPerDay
	if day == falseLeapDay {
		return moment{}, errNoSuchTime
	}
	if day < falseLeapDay {
		day++
	}
	return moment{days: day - unixEpoch, micros: int64(millis) % millisPerDay * 1000}, nil
}

// endlessTimes has the binary forms of the values that a table's column may hold, and a message has no use for.
var endlessTimes = map[definition.Type]map[string][]byte{
	definition.Timestamptz: {"infinity": binary.BigEndian.AppendUint64(nil, math.MaxInt64), "-infinity": binary.BigEndian.AppendUint64(nil, 1<<63)},
	definition.Date:        {"infinity": binary.BigEndian.AppendUint32(nil, math.MaxInt32), "-infinity": binary.BigEndian.AppendUint32(nil, 1<<31)},
}

// endless gives the word for a time that is infinite, and otherwise "".
func (f *field) endless() string {
	for word, encoded := range endlessTimes[f.typ] {
		if f.state == fieldSet && bytes.Equal(f.encoded, encoded) {
			return word
		}
	}
	return ""
}
