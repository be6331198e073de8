package input

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

const markAdvice = `pass --decimal-mark "." or --decimal-mark ","`

var (
	// amountParts are a sign, a currency, a sign, the digits, an exponent, a currency and a sign.
	amountParts = regexp.MustCompile(`^([-+]?) ?([A-Z]{0,2}\p{Sc})? ?([-+]?)([.,]?\d[\d.,' ]*?)([eE][-+]?\d+)? ?(\p{Sc})?(-?)$`)
	// groupedDigits has groups of three, or India's groups of two before the last.
	groupedDigits = regexp.MustCompile(`^[1-9](\d{0,2}(_\d{3})+|\d?(_\d{2})+_\d{3})$`)
	scientific    = regexp.MustCompile(`^-?\d(?:[.,](\d+))?[eE]\+(\d+)$`)
)

// amount is a number taken apart, with its marks not yet understood.
type amount struct {
	sign, currency, digits, exponent string
}

func parseAmount(value string) (a amount, ok bool) {
	if digits := strings.TrimPrefix(value, "-"); digits != "" && strings.Trim(digits, "0123456789.,") == "" {
		return amount{sign: value[:len(value)-len(digits)], digits: digits}, true
	}
	// Chinese and Japanese keyboards type full-width digits and marks.
	if value = width.Fold.String(value); !strings.ContainsAny(value, "0123456789") {
		return a, false
	}
	value = strings.Map(plainSign, value)
	if open := strings.IndexByte(value, '('); open >= 0 && strings.HasSuffix(value, ")") {
		// Only a currency may stand before the bracket: 100 (250) is two numbers.
		if strings.ContainsAny(value[:open], "0123456789.,") {
			return a, false
		}
		a.sign, value = "-", strings.TrimSpace(value[:open]+value[open+1:len(value)-1])
	}
	parts := amountParts.FindStringSubmatch(value)
	if parts == nil {
		return a, false
	}
	a = amount{a.sign + parts[1] + parts[3] + parts[7], parts[2] + parts[6], parts[4], parts[5]}
	return a, len(a.sign) <= 1
}

func plainSign(c rune) rune {
	switch {
	case c == '−', c == '–':
		return '-'
	case c == '’':
		return '\''
	case unicode.IsSpace(c):
		return ' '
	}
	return c
}

// plain writes the amount as a plain decimal, if it is well formed with that decimal mark.
func (a amount) plain(mark byte) (string, bool) {
	whole, fraction, hasMark := strings.Cut(a.digits, string(mark))
	if !allDigits(fraction) || whole+fraction == "" {
		return "", false
	}
	if i := strings.IndexAny(whole, ".,' "); i >= 0 {
		group := whole[i : i+1]
		if a.exponent != "" || !groupedDigits.MatchString(strings.ReplaceAll(whole, group, "_")) {
			return "", false
		}
		whole = strings.ReplaceAll(whole, group, "")
	}
	if hasMark {
		whole += "." + fraction
	}
	return a.sign + whole + a.exponent, true
}

func allDigits(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c < '0' || c > '9' })
}

// checkUnrounded finds a long number that a spreadsheet saved as it showed it, such as 1.23E+15.
func checkUnrounded(value string) error {
	// Spreadsheets write numbers of up to 11 digits in full.
	const leastRounded = 11
	parts := scientific.FindStringSubmatch(value)
	if parts == nil {
		return nil
	}
	if exponent, _ := strconv.Atoi(parts[2]); exponent < leastRounded || exponent <= len(parts[1]) {
		return nil
	}
	return fmt.Errorf("%.60q has lost digits to a spreadsheet's scientific notation; export the column as text", value)
}

// numberColumn finds a column's decimal mark.
type numberColumn struct {
	// mark is 0 until it is given or settled.
	mark byte
	// commas says that commas separate the cells, whole that the field has no fractions, and exact that every
	// digit matters.
	commas, whole, exact bool

	// point and comma can be read with only that mark; either can be read with both, and differently.
	point, comma, either sighting
	// eitherPoint is the first of either that has a point.
	eitherPoint sighting
	// overridden says that the mark was given, and that the values would not have led to it.
	overridden bool
	// fractional says that some value that can be read both ways is a whole number in only one.
	fractional bool
	// currency is the first sign met, and priced and foreign are values with that sign and with another.
	currency        string
	priced, foreign sighting
}

func (c *numberColumn) observe(value string, line int) {
	a, ok := parseAmount(value)
	if !ok {
		return
	}
	switch {
	case a.currency == "":
	case c.currency == "":
		c.currency, c.priced = a.currency, sighting{value, line}
	case c.currency != a.currency:
		c.foreign.note(value, line)
	}
	if !strings.ContainsAny(a.digits, ".,") {
		return
	}
	_, point := a.plain('.')
	_, comma := a.plain(',')
	switch {
	case point && comma:
		c.either.note(value, line)
		if strings.Contains(a.digits, ".") {
			c.eitherPoint.note(value, line)
		}
		c.fractional = c.fractional || !strings.HasSuffix(a.digits, "000")
	case point:
		c.point.note(value, line)
	case comma:
		c.comma.note(value, line)
	}
}

func (c *numberColumn) settle() error {
	if c.foreign.seen() {
		return fmt.Errorf("%s and %s are in different currencies; give the currency a column of its own", c.priced, c.foreign)
	}
	shown, err := c.shownMark()
	if c.mark == 0 {
		c.mark = shown
		return err
	}
	c.overridden = c.mark != shown && (c.point.seen() || c.comma.seen() || c.either.seen())
	return nil
}

// shownMark is the decimal mark that the values point to.
func (c *numberColumn) shownMark() (byte, error) {
	hasPoint := strings.Contains(c.either.value, ".")
	switch {
	case c.point.seen() && c.comma.seen():
		return 0, fmt.Errorf("%s has %s, but %s has %s; %s",
			c.point, markIn(c.point, ".", "a decimal point", "commas between thousands"),
			c.comma, markIn(c.comma, ",", "a decimal comma", "points between thousands"), markAdvice)
	case c.comma.seen() && c.commas && c.eitherPoint.seen():
		return 0, fmt.Errorf("%s has %s, but in a comma-separated file %s may well have a decimal point; %s",
			c.comma, markIn(c.comma, ",", "a decimal comma", "points between thousands"), c.eitherPoint, markAdvice)
	case c.comma.seen():
		return ',', nil
	case c.point.seen(), !c.either.seen(), c.commas && hasPoint, c.whole && c.fractional && !hasPoint:
		return '.', nil
	case c.whole && c.fractional:
		return ',', nil
	}
	return 0, fmt.Errorf("the mark in %s may set off decimals or thousands, and no other value shows which; %s",
		c.either, markAdvice)
}

// markIn words how a value shows the decimal mark: by having it, or by using the other for thousands.
func markIn(s sighting, mark, with, without string) string {
	if strings.Contains(s.value, mark) {
		return with
	}
	return without
}

func (c *numberColumn) normalise(value string) (string, error) {
	if allDigits(value) {
		return value, nil
	}
	if c.exact {
		if err := checkUnrounded(value); err != nil {
			return value, err
		}
	}
	a, ok := parseAmount(value)
	if !ok {
		return value, nil
	}
	if plain, ok := a.plain(c.mark); ok {
		return plain, nil
	}
	if _, misleading := a.plain('.'); misleading {
		// The decoder would accept it.
		return value, fmt.Errorf("%.60q is not a number with a decimal comma", value)
	}
	return value, nil
}
