package decode

import (
	"encoding/binary"
	"math/big"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// Sieve finds the events of one input that its `where` is sure to refuse. It is for one goroutine.
type Sieve struct {
	input catalog.Input
	tests []test
}

type test struct {
	sqlscan.Comparison
	typ definition.Type
	// numbers are the Values, if those are numbers, and number is the event's.
	numbers []*big.Rat
	number  *big.Rat
}

// NewSieve gives nil for an input that has none.
func NewSieve(input catalog.Input) *Sieve {
	if input.Sieve == nil {
		return nil
	}
	s := &Sieve{input: input}
	for _, c := range input.Sieve.Tests {
		field, _ := input.Event.Field(c.Column)
		t := test{Comparison: c, typ: field.Type, number: new(big.Rat)}
		if c.Sort == sqlscan.Number {
			for _, value := range c.Values {
				number, _ := new(big.Rat).SetString(value)
				t.numbers = append(t.numbers, number)
			}
		}
		if !slices.Contains(t.numbers, nil) {
			s.tests = append(s.tests, t)
		}
	}
	return s
}

// Refuses reports whether apply would count an event as filtered, and do nothing else. clock is its input's before it.
func (s *Sieve) Refuses(e catalog.Event, clock int64) bool {
	if s == nil || e.Delete {
		return false
	}
	if cutoff := s.input.Sieve.Cutoff; cutoff != nil && e.HasTime && IsLate(e.Time, *cutoff, clock) {
		return false
	}
	return slices.ContainsFunc(s.tests, func(t test) bool { return t.fails(FieldValue(s.input, e, t.Column)) })
}

// IsLate reports whether an event time is no later than the clock less the cutoff.
func IsLate(time int64, cutoff definition.Ticks, clock int64) bool {
	return time <= clock && uint64(clock-time) >= uint64(cutoff)
}

// fails takes a value in Postgres's binary form, or nil.
func (t test) fails(value []byte) bool {
	if value == nil || t.Sort == "" {
		return (value == nil) != (t.Operator == sqlscan.IsNull)
	}
	var equal bool
	switch t.typ {
	case definition.Text:
		equal = slices.ContainsFunc(t.Values, func(text string) bool { return text == string(value) })
	case definition.Boolean:
		equal = slices.ContainsFunc(t.Values, func(text string) bool { return (text == "true") == (value[0] == 1) })
	default:
		return t.readNumber(value) && t.failsAsNumber()
	}
	return equal != (t.Operator == sqlscan.In)
}

// readNumber reports false for one that is not finite.
func (t test) readNumber(value []byte) (finite bool) {
	if t.typ == definition.Bigint {
		t.number.SetInt64(int64(binary.BigEndian.Uint64(value)))
		return true
	}
	_, finite = t.number.SetString(string(appendTrimmedNumeric(nil, value)))
	return finite
}

func (t test) failsAsNumber() bool {
	switch t.Operator {
	case sqlscan.Less:
		return t.number.Cmp(t.numbers[0]) >= 0
	case sqlscan.AtMost:
		return t.number.Cmp(t.numbers[0]) > 0
	case sqlscan.Greater:
		return t.number.Cmp(t.numbers[0]) <= 0
	case sqlscan.AtLeast:
		return t.number.Cmp(t.numbers[0]) < 0
	}
	return slices.ContainsFunc(t.numbers, func(n *big.Rat) bool { return t.number.Cmp(n) == 0 }) != (t.Operator == sqlscan.In)
}
