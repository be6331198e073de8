package e2e

import (
	"fmt"
	"testing"
)

const datesYAML = `
events:
  expense: {time: at, fields: {at: timestamptz}}
  trip: {time: day, fields: {day: date}}
  rate: {time: day, fields: {day: {type: date, timezone: %s}}}
joins:
  j: {kind: %s, left: %s, right: rate, key: [], partitions: 1, select: {left_time: l.%s, day: r.day}%s}
`

func rates(days ...string) (events []event) {
	for _, day := range days {
		events = append(events, event{"rate", fmt.Sprintf(`{"day":%q}`, day)})
	}
	return events
}

func expense(at string) event { return event{"expense", fmt.Sprintf(`{"at":%q}`, at)} }

func TestADateStartsAtMidnightInItsZone(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, fmt.Sprintf(datesYAML, "Asia/Tokyo", "asof", "expense", "at", ""))
	p.add(0, rates("2024-05-01", "2024-05-02")...).add(0, expense("2024-05-01T23:59:59+09:00"), expense("2024-05-02T00:00:00+09:00")).play()
	p.Expect("SELECT day FROM j.results ORDER BY left_time", "2024-05-01\n2024-05-02")
}

func TestADateLastsUntilTheNextMidnightWhenTheClocksChange(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, fmt.Sprintf(datesYAML, "CET", "overlap", "expense", "at", ""))
	p.add(0, rates("2024-03-31", "2024-04-01", "2024-10-27", "2024-10-28")...)
	p.add(0, expense("2024-04-01T00:30:00+02:00"), expense("2024-10-27T23:30:00+01:00")).play()
	p.Expect("SELECT day FROM j.results ORDER BY left_time", "2024-04-01\n2024-10-27")
}

func TestTheClockOfADateIsInItsZone(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, fmt.Sprintf(datesYAML, "Asia/Tokyo", "asof", "expense", "at", ", cutoff: 25h, max_ahead: 1000d"))
	p.add(0, rates("2024-05-03", "2024-05-02", "2024-05-01")...).play()
	p.Expect("SELECT reason, detail FROM j.dead_letters", "late|2024-05-01 is not after 2024-05-01 14:00:00+00, which is the clock less the cutoff")
}

func TestDatesAloneAreComparedAsDaysOfTheCalendar(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, fmt.Sprintf(datesYAML, "America/New_York", "asof", "trip", "day", ""))
	p.add(0, rates("2024-05-01", "2024-05-02")...).add(0, event{"trip", `{"day":"2024-05-02"}`}).play()
	p.Expect("SELECT day FROM j.results", "2024-05-02")
}

func TestTheClockOfADateStartsAsPostgresHasItWhereMidnightIsSkipped(t *testing.T) {
	t.Parallel()
	p := newPlayer(t, fmt.Sprintf(datesYAML, "America/Santiago", "asof", "expense", "at", ", cutoff: 1h, max_ahead: 1000d"))
	p.add(0, rates("2024-09-08", "2024-09-07")...).play()
	p.Expect("SELECT detail FROM j.dead_letters", "2024-09-07 is not after 2024-09-08 03:00:00+00, which is the clock less the cutoff")
}
