package input

import (
	"fmt"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/decode"
)

// isISO spares the commonest spelling the patterns.
func isISO(value string) bool {
	return len(value) >= 10 && value[4] == '-' && value[7] == '-' && allDigits(value[:4]) &&
		(len(value) == 10 || len(value) > 13 && value[13] == ':' && value[len(value)-1]|0x20 != 'm')
}

const dateSeparators = "-/."

// dateColumn finds whether a column puts the day or the month first.
type dateColumn struct {
	dayFirst, monthFirst sighting
	// styles has one for each separator, since 3/31/2024 says nothing of how 03.04.2024 is meant.
	styles [len(dateSeparators)]dateStyle
}

// dateStyle is what the dates with one separator show.
type dateStyle struct {
	// ordered says that some value has a day above 12.
	ordered bool
	either  sighting
	// yearInDoubt may start with its year, which yearLast rules out.
	yearInDoubt, yearLast sighting
}

func (c *dateColumn) observe(value string, line int) {
	if isISO(value) {
		return
	}
	dayFirst, byDay := decode.RewriteDate(value, decode.DayFirst)
	monthFirst, byMonth := decode.RewriteDate(value, decode.MonthFirst)
	if !byDay && !byMonth {
		return
	}
	style := &c.styles[strings.IndexByte(dateSeparators, value[strings.IndexAny(value, dateSeparators)])]
	switch {
	case !byMonth:
		c.dayFirst.note(value, line)
		style.ordered = true
	case !byDay:
		c.monthFirst.note(value, line)
		style.ordered = true
	case dayFirst != monthFirst:
		style.either.note(value, line)
	}
	if _, byYear := decode.RewriteDate(value, decode.ShortYearFirst); byYear {
		style.yearInDoubt.note(value, line)
	} else {
		style.yearLast.note(value, line)
	}
}

func (c *dateColumn) settle() error {
	orders := func(separator string) string {
		return strings.ReplaceAll("give the field a `format`, such as \"%d/%m/%Y\" or \"%m/%d/%Y\"", "/", separator)
	}
	if c.dayFirst.seen() && c.monthFirst.seen() {
		return fmt.Errorf("%s has the day first, but %s the month; %s", c.dayFirst, c.monthFirst, orders("/"))
	}
	for i, style := range c.styles {
		switch separator := dateSeparators[i : i+1]; {
		case style.yearInDoubt.seen() && !style.yearLast.seen():
			return fmt.Errorf("%s may have the year first or last; give the field a `format`, such as %s",
				style.yearInDoubt, strings.ReplaceAll(`"%d/%m/%y" or "%y/%m/%d"`, "/", separator))
		case style.either.seen() && !style.ordered:
			return fmt.Errorf("%s may have the day or the month first, and no value written like it shows which; %s",
				style.either, orders(separator))
		}
	}
	return nil
}

func (c *dateColumn) normalise(value string) (string, error) {
	if isISO(value) {
		return value, nil
	}
	order := decode.DayFirst
	if c.monthFirst.seen() {
		order = decode.MonthFirst
	}
	for _, order := range []decode.DateOrder{order, decode.Unambiguous} {
		if iso, ok := decode.RewriteDate(value, order); ok {
			return iso, nil
		}
	}
	return value, nil
}
