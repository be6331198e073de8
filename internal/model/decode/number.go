package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// maxDigits bounds each side of the decimal point. It is far below Postgres's limits, so that sums and products fit.
const maxDigits = 1000

var (
	errNotNumber   = errors.New("is not a number")
	errNotWhole    = errors.New("is not a whole number")
	errBigintRange = errors.New("is out of range for a bigint")
	errDoubleRange = errors.New("is out of range for a double")
	errManyDigits  = fmt.Errorf("has more than %d digits before or after the point", maxDigits)
)

// decimal is an exact number: the digits of whole and then of fraction, with the point after the first point of them.
type decimal struct {
	negative        bool
	whole, fraction []byte
	point           int
}

// parseDecimal reads JSON's numbers and also +1, 007, .5 and 5., but no NaN or infinity.
func parseDecimal(text []byte) (decimal, error) {
	var d decimal
	d.negative, text = cutSign(text)
	switch d.whole, text = cutDigits(text); {
	case len(d.whole) > 0:
	case isInfinity(text):
		return d, errInfinite
	case isNaN(text):
		return d, errNaN
	}
	if len(text) > 0 && text[0] == '.' {
		d.fraction, text = cutDigits(text[1:])
	}
	if d.length() == 0 {
		return d, errNotNumber
	}
	exponent, ok := parseExponent(text)
	if !ok {
		return d, errNotNumber
	}
	d.point = len(d.whole) + exponent
	if d.point > maxDigits || d.scale() > maxDigits {
		return d, errManyDigits
	}
	return d, nil
}

func parseExponent(text []byte) (exponent int, ok bool) {
	if len(text) == 0 {
		return 0, true
	}
	negative, unsigned := cutSign(text[1:])
	digits, rest := cutDigits(unsigned)
	if text[0]|0x20 != 'e' || len(digits) == 0 || len(rest) > 0 {
		return 0, false
	}
	for _, c := range digits {
		// Saturating keeps a huge exponent huge.
		exponent = min(exponent*10+int(c-'0'), 1e8)
	}
	if negative {
		exponent = -exponent
	}
	return exponent, true
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func cutDigits(text []byte) (digits, rest []byte) {
	n := countDigits(text)
	return text[:n], text[n:]
}

func (d *decimal) length() int { return len(d.whole) + len(d.fraction) }

func (d *decimal) scale() int { return max(0, d.length()-d.point) }

// digit returns the i-th digit, which is 0 outside those written.
func (d *decimal) digit(i int) byte {
	switch {
	case i < 0 || i >= d.length():
		return 0
	case i < len(d.whole):
		return d.whole[i] - '0'
	}
	return d.fraction[i-len(d.whole)] - '0'
}

// significant returns the half-open range of digits from the first to the last that is not 0.
func (d *decimal) significant() (first, end int) {
	end = d.length()
	for end > 0 && d.digit(end-1) == 0 {
		end--
	}
	for first < end && d.digit(first) == 0 {
		first++
	}
	return first, end
}

func appendBigint(dst, text []byte) ([]byte, error) {
	d, err := parseDecimal(text)
	if err != nil {
		return dst, err
	}
	first, end := d.significant()
	if first == end {
		return binary.BigEndian.AppendUint64(dst, 0), nil
	}
	if end > d.point {
		return dst, errNotWhole
	}
	// Any 19 digits fit a uint64.
	if d.point-first > 19 {
		return dst, errBigintRange
	}
	var n uint64
	for i := first; i < d.point; i++ {
		n = n*10 + uint64(d.digit(i))
	}
	if n > 1<<63 || n == 1<<63 && !d.negative {
		return dst, errBigintRange
	}
	if d.negative {
		n = -n
	}
	return binary.BigEndian.AppendUint64(dst, n), nil
}

func appendDouble(dst, text []byte) ([]byte, error) {
	// ParseFloat alone would take NaN, Inf and hexadecimal.
	if _, err := parseDecimal(text); err != nil {
		return dst, err
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return dst, errDoubleRange
	}
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)), nil
}

const numericNegative = 0x4000

// appendNumeric writes Postgres's form: the count of base-10000 groups, the first one's power, sign, scale, groups.
func appendNumeric(dst, text []byte) ([]byte, error) {
	d, err := parseDecimal(text)
	if err != nil {
		return dst, err
	}
	var groups, weight, sign int
	if first, end := d.significant(); first < end {
		// The shifts divide by 4, rounding down.
		weight = (d.point - 1 - first) >> 2
		groups = weight - (d.point-end)>>2 + 1
		if d.negative {
			sign = numericNegative
		}
	}
	for _, word := range [...]int{groups, weight, sign, d.scale()} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(word))
	}
	for i := d.point - 4*(weight+1); groups > 0; i, groups = i+4, groups-1 {
		var group uint16
		for j := range 4 {
			group = group*10 + uint16(d.digit(i+j))
		}
		dst = binary.BigEndian.AppendUint16(dst, group)
	}
	return dst, nil
}

// appendTrimmedNumeric writes what appendNumeric encoded as Postgres prints trim_scale of it.
func appendTrimmedNumeric(dst, encoded []byte) []byte {
	word := func(i int) int { return int(int16(binary.BigEndian.Uint16(encoded[2*i:]))) }
	groups, weight := word(0), word(1)
	group := func(power int) int {
		if i := weight - power; i >= 0 && i < groups {
			return word(4 + i)
		}
		return 0
	}
	if word(2) == numericNegative {
		dst = append(dst, '-')
	}
	top, bottom := max(weight, 0), min(weight-groups+1, 0)
	dst = strconv.AppendInt(dst, int64(group(top)), 10)
	for power := top - 1; power >= bottom; power-- {
		if power == -1 {
			dst = append(dst, '.')
		}
		g := group(power)
		dst = append(dst, byte('0'+g/1000), byte('0'+g/100%10), byte('0'+g/10%10), byte('0'+g%10))
	}
	if bottom < 0 {
		dst = bytes.TrimRight(dst, "0")
	}
	return dst
}
