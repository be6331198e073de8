package sqlgen

import (
	"cmp"
	"fmt"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// cities stand in for the zones whose names Postgres reads as abbreviations, without their summer time.
var cities = map[string]string{"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}

// ticks is the event time in one of the side's fields, given as SQL.
func (s *side) ticks(field, value string) string {
	zone := s.DateZone(s.Side, field)
	if zone == "" {
		return "pgjoin._ticks(" + value + ")"
	}
	midnight := fmt.Sprintf("pgjoin._ticks(%s::timestamp AT TIME ZONE %s)", value, literal(cmp.Or(cities[zone], zone)))
	if other, _ := s.Other.Event.Field(s.Other.Event.Time); other.Type == "" {
		// Only Postgres knows the type of another join's column.
		return fmt.Sprintf("CASE WHEN pg_typeof((NULL::%s).%s) = 'date'::regtype THEN pgjoin._ticks(%s)\n     ELSE %s END",
			s.Other.Fields(), ident(s.Other.Event.Time), value, midnight)
	}
	return midnight
}

// LocalDays is the length of the side's lifetimes in days if they run from midnight to midnight in a zone, where a day does
// not always have 24 hours. Otherwise it is 0.
func (s *side) LocalDays() definition.Ticks {
	life := s.Lifetime
	return either(s.DateZone(s.Side, s.Event.Time) != "" && life.Shift == 0 && life.Length%definition.Day == 0, life.Length/definition.Day, 0)
}

// Longest bounds the length of the side's lifetimes, if they have one. No zone's offset has ever changed by more than a day.
func (s *side) Longest() definition.Ticks {
	return s.Lifetime.Length + either(s.LocalDays() > 0, definition.Day, 0)
}

// zoneChecks has the migration fail, and not every event, if Postgres lacks a zone that Go knows.
func (s *step) zoneChecks() {
	for _, side := range s.Sides {
		for _, field := range []string{side.Event.Time, side.Lifetime.Until} {
			if s.DateZone(side.Side, field) != "" {
				place := "events." + side.Event.Name + ".fields." + field + ".timezone"
				s.check(check{Expr: definition.Expr{Key: place, SQL: side.ticks(field, "date '2000-01-01'")}, Use: "value", Scope: s.nullRows()})
			}
		}
	}
}

// TimeSample is a value of the type in which the side's times are shown, given one of its time field.
func (s *side) TimeSample(field string) string {
	return either(s.DateZone(s.Side, s.Event.Time) == "", field, "NULL::timestamptz")
}
