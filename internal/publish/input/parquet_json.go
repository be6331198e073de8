package input

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// assembler rebuilds nested values, as JSON, from the levels of a row's leaf values.
type assembler struct {
	// values has the row's values for each leaf, and rest those not yet used.
	values, rest [][]parquet.Value
}

func eachLeaf(c *parquet.Column, do func(leaf int)) {
	if c.Leaf() {
		do(c.Index())
	}
	for _, child := range c.Columns() {
		eachLeaf(child, do)
	}
}

func (a *assembler) restart(c *parquet.Column) {
	eachLeaf(c, func(leaf int) { a.rest[leaf] = a.values[leaf] })
}

// ahead returns the unused values of c's first leaf, whose levels speak for all of c.
func (a *assembler) ahead(c *parquet.Column) []parquet.Value {
	for !c.Leaf() {
		c = c.Columns()[0]
	}
	return a.rest[c.Index()]
}

// skipAbsent reports whether c is null or empty here, and if so moves past it.
func (a *assembler) skipAbsent(c *parquet.Column) bool {
	if a.ahead(c)[0].DefinitionLevel() >= c.MaxDefinitionLevel() {
		return false
	}
	eachLeaf(c, func(leaf int) { a.rest[leaf] = a.rest[leaf][1:] })
	return true
}

// appendRepeated writes each repetition of c with item, between the two brackets.
func (a *assembler) appendRepeated(dst []byte, c *parquet.Column, brackets string, item func([]byte) []byte) []byte {
	dst = append(dst, brackets[0])
	for more := !a.skipAbsent(c); more; {
		dst = item(dst)
		rest := a.ahead(c)
		if more = len(rest) > 0 && rest[0].RepetitionLevel() >= c.MaxRepetitionLevel(); more {
			dst = append(dst, ',')
		}
	}
	return append(dst, brackets[1])
}

func (a *assembler) appendColumn(dst []byte, c *parquet.Column) []byte {
	if c.Repeated() {
		return a.appendRepeated(dst, c, "[]", func(dst []byte) []byte { return a.appendPresent(dst, c) })
	}
	if a.skipAbsent(c) {
		return append(dst, "null"...)
	}
	return a.appendPresent(dst, c)
}

func (a *assembler) appendPresent(dst []byte, c *parquet.Column) []byte {
	if c.Leaf() {
		rest := a.rest[c.Index()]
		a.rest[c.Index()] = rest[1:]
		return appendLeaf(dst, c, rest[0])
	}
	inner := c.Columns()[0]
	parts := inner.Columns()
	switch logicalType(c).(type) {
	case *format.ListType:
		// Older writers repeat the element itself, with no group round it.
		if len(parts) != 1 || inner.Name() == "array" || strings.HasSuffix(inner.Name(), "_tuple") {
			return a.appendColumn(dst, inner)
		}
		return a.appendRepeated(dst, inner, "[]", func(dst []byte) []byte { return a.appendColumn(dst, parts[0]) })
	case *format.MapType:
		// A map without values is a set.
		if len(parts) == 1 {
			return a.appendRepeated(dst, inner, "[]", func(dst []byte) []byte { return a.appendColumn(dst, parts[0]) })
		}
		return a.appendRepeated(dst, inner, "{}", func(dst []byte) []byte {
			key := a.appendColumn(nil, parts[0])
			if key[0] != '"' {
				key = appendString(nil, key)
			}
			return a.appendColumn(append(append(dst, key...), ':'), parts[1])
		})
	}
	dst = append(dst, '{')
	for i, child := range c.Columns() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = a.appendColumn(append(appendString(dst, []byte(child.Name())), ':'), child)
	}
	return append(dst, '}')
}

func appendLeaf(dst []byte, c *parquet.Column, v parquet.Value) []byte {
	if v.IsNull() {
		return append(dst, "null"...)
	}
	switch logical := logicalType(c).(type) {
	case *format.DecimalType:
		return appendDecimal(dst, v, int(logical.Scale))
	case *format.DateType:
		return appendTime(dst, time.Unix(0, 0).UTC().AddDate(0, 0, int(v.Int32())), time.DateOnly)
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return appendTime(dst, sinceEpoch(v, logical.Unit), time.RFC3339Nano)
		}
		return appendTime(dst, sinceEpoch(v, logical.Unit), "2006-01-02T15:04:05.999999999")
	case *format.TimeType:
		return appendTime(dst, sinceEpoch(v, logical.Unit), "15:04:05.999999999")
	case *format.UUIDType:
		b := v.ByteArray()
		return fmt.Appendf(dst, `"%x-%x-%x-%x-%x"`, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	case *format.Float16Type:
		return appendFloat(dst, halfFloat(binary.LittleEndian.Uint16(v.ByteArray())), 32)
	case *format.JsonType:
		if isJSON(v.ByteArray()) {
			return append(dst, v.ByteArray()...)
		}
	case *format.IntType:
		if !logical.IsSigned && v.Kind() == parquet.Int32 {
			return strconv.AppendUint(dst, uint64(v.Uint32()), 10)
		}
		if !logical.IsSigned {
			return strconv.AppendUint(dst, v.Uint64(), 10)
		}
	}
	return appendPhysical(dst, v)
}

func appendPhysical(dst []byte, v parquet.Value) []byte {
	switch v.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(dst, v.Boolean())
	case parquet.Int32, parquet.Int64:
		return strconv.AppendInt(dst, integer(v), 10)
	case parquet.Int96:
		// Spark's and Impala's timestamp: the nanoseconds of the day, then the Julian day.
		const julianEpoch, secondsPerDay = 2_440_588, 86_400
		words := v.Int96()
		at := time.Unix((int64(words[2])-julianEpoch)*secondsPerDay, int64(words[1])<<32|int64(words[0]))
		return appendTime(dst, at, time.RFC3339Nano)
	case parquet.Float:
		return appendFloat(dst, float64(v.Float()), 32)
	case parquet.Double:
		return appendFloat(dst, v.Double(), 64)
	}
	if v.Kind() == parquet.ByteArray && utf8.Valid(v.ByteArray()) {
		return appendString(dst, v.ByteArray())
	}
	return fmt.Appendf(dst, `"\\x%x"`, v.ByteArray())
}

func integer(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func sinceEpoch(v parquet.Value, unit format.TimeUnit) time.Time {
	tick, n := unit.Value.Duration(), integer(v)
	perSecond := int64(time.Second / tick)
	return time.Unix(n/perSecond, n%perSecond*int64(tick))
}

func appendTime(dst []byte, at time.Time, layout string) []byte {
	return append(at.UTC().AppendFormat(append(dst, '"'), layout), '"')
}

// halfFloat reads IEEE 754's binary16: a sign, 5 bits of exponent and 10 of fraction.
func halfFloat(bits uint16) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&0x1f), float64(bits&0x3ff)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		return sign * math.Ldexp(0x400+fraction, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}

// appendFloat quotes NaN and the infinities, which JSON has no numbers for.
func appendFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return fmt.Appendf(dst, `"%v"`, f)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func appendDecimal(dst []byte, v parquet.Value, scale int) []byte {
	n := new(big.Int)
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		n.SetInt64(integer(v))
	} else if b := v.ByteArray(); n.SetBytes(b).Sign() > 0 && b[0] >= 0x80 {
		// The bytes are in two's complement.
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	const mostPlaces = 1000
	if scale < 0 || scale > mostPlaces {
		return fmt.Appendf(dst, "%de%d", n, -scale)
	}
	if n.Sign() < 0 {
		dst = append(dst, '-')
	}
	digits := fmt.Sprintf("%0*d", scale+1, n.Abs(n))
	point := len(digits) - scale
	if dst = append(dst, digits[:point]...); scale > 0 {
		dst = append(append(dst, '.'), digits[point:]...)
	}
	return dst
}
