package input

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	totalsLabel = regexp.MustCompile(
		`(?i)^((grand |sub[- ]?)?totals?|sum|(zwischen)?summe|gesamt(summe|ergebnis)?|(sub)?totaal|totale|sous-total)( ?:)?$`)
	// doubtfulLabel is a label that may as well be a name, as Total is an oil company's.
	doubtfulLabel = regexp.MustCompile(`(?i)^(totals?|sum|summe|gesamt|totaal|totale)$`)
)

// report finds the rows that a report adds to the data of one section.
type report struct {
	// hasRows says that there is something to total, and inSummary that a line "Summary" has been passed.
	hasRows, afterTotals, inSummary bool
	// all adds up the section's data by column, and group the data since the last row of totals.
	all, group []columnSum
}

// summarises gives a fault for a row that is not data. Its first filled cell is cells[first].
func (t *csvTable) summarises(r row, first int) (fault string) {
	s, width := &t.section.report, len(t.section.headings)
	label, rest := bytes.TrimSpace(r.cells[first]), r.cells[first+1:]
	alone := !slices.ContainsFunc(rest, isFilled)
	labelled := width > 1 && len(r.cells) > 1 && label[0] > '9' && totalsLabel.Match(label) && onlyNumbers(rest)
	t.doubtful = t.doubtful || labelled && doubtfulLabel.Match(label)
	switch {
	case !s.hasRows || width < 2:
	case labelled && (alone || !doubtfulLabel.Match(label) || addsUp(s.group, r.cells) || addsUp(s.all, r.cells)):
		s.afterTotals, s.group = true, nil
		return "the row looks like a row of totals, so it is not taken as an event; if it is data, put another column of text first"
	case alone && bytes.EqualFold(label, []byte("summary")) && len(r.cells) < width:
		s.inSummary = true
		fallthrough
	case alone && s.afterTotals, s.inSummary && onlyNumbers(rest):
		return "the row looks like a report's footer, so it is not taken as an event"
	}
	s.hasRows, s.afterTotals, s.inSummary = true, false, false
	if labelled {
		t.takenAsData.note(string(label), r.line)
	}
	if t.summing {
		s.add(r.cells)
	}
	return ""
}

func onlyNumbers(cells [][]byte) bool {
	return !slices.ContainsFunc(cells, func(cell []byte) bool {
		_, isNumber := parseAmount(string(bytes.TrimSpace(cell)))
		return isFilled(cell) && !isNumber
	})
}

// columnSum is kept with each decimal mark, since the column's own is not settled until the end.
type columnSum [2]rounded

// rounded is a sum of count numbers as they were shown. Their true sum lies within slack of it.
type rounded struct {
	value, slack float64
	count        int
}

func readRounded(cell []byte) (readings columnSum) {
	a, ok := parseAmount(string(bytes.TrimSpace(cell)))
	if !ok {
		return readings
	}
	for i, mark := range []byte(".,") {
		plain, _ := a.plain(mark)
		value, err := strconv.ParseFloat(plain, 64)
		if err != nil {
			continue
		}
		readings[i] = rounded{value: value, count: 1}
		if _, fraction, found := strings.Cut(plain, "."); found {
			readings[i].slack = math.Pow10(-len(fraction)) / 2
		}
	}
	return readings
}

func (s *report) add(cells [][]byte) {
	for _, sums := range []*[]columnSum{&s.all, &s.group} {
		*sums = append(*sums, make([]columnSum, max(len(cells)-len(*sums), 0))...)
	}
	for column, cell := range cells {
		for mark, n := range readRounded(cell) {
			for _, sum := range []*rounded{&s.all[column][mark], &s.group[column][mark]} {
				*sum = rounded{sum.value + n.value, sum.slack + n.slack, sum.count + n.count}
			}
		}
	}
}

// addsUp reports whether every number of a row is its column's sum. As other columns may hold averages, one is enough if
// it is the sum of several numbers and is not 0.
func addsUp(sums []columnSum, cells [][]byte) bool {
	var numbers, equal int
	for column, cell := range cells[:min(len(cells), len(sums))] {
		readings := readRounded(cell)
		if readings[0].count+readings[1].count > 0 {
			numbers++
		}
		for mark, total := range readings {
			sum := sums[column][mark]
			// A total may be shown without the fractions of its parts.
			slack := sum.slack + total.slack + 1e-9*math.Abs(total.value)
			if total.count == 0 || sum.count == 0 || math.Abs(total.value-sum.value) > slack && math.Round(sum.value) != total.value {
				continue
			}
			if sum.count > 1 && total.value != 0 {
				return true
			}
			equal++
			break
		}
	}
	return numbers > 0 && equal == numbers
}
