package output

import (
	"strconv"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// statement is what has to be known of a query to give its rows a stable order.
type statement struct {
	text     string // without the semicolon and comments at its end
	selects  bool
	ordered  bool // it has an ORDER BY of its own, as opposed to one of a subquery or a window
	withTies bool
	orderEnd int // where its ORDER BY ends, or would stand
}

// stableForms lists rewritings that sort by every column after the query's own keys, best first.
// Postgres refuses the first for a column with no order, such as json, and after DISTINCT ON.
func (s statement) stableForms(columns int) []string {
	if !s.selects || s.withTies {
		return nil
	}
	positions := make([]string, columns)
	for i := range positions {
		positions[i] = strconv.Itoa(i + 1)
	}
	keys := strings.Join(positions, ", ")
	head, tail := s.text[:s.orderEnd], s.text[s.orderEnd:]
	if s.ordered {
		return []string{head + ", " + keys + " " + tail}
	}
	wrapped := "SELECT * FROM (" + s.text + ") _row ORDER BY "
	return []string{head + " ORDER BY " + keys + " " + tail, wrapped + keys, wrapped + "ROW(_row.*)::text"}
}

func parse(sql string) statement {
	tokens := sqlscan.Code(sql)
	for len(tokens) > 0 && tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	if len(tokens) == 0 {
		return statement{text: sql}
	}
	s := statement{text: sql[:tokens[len(tokens)-1].End]}
	for len(tokens) > 2 && tokens[0].Is("(") && closing(tokens) == len(tokens)-1 {
		tokens = tokens[1 : len(tokens)-1]
	}
	s.selects = tokens[0].Is("select", "with", "values", "table", "(")

	var previous sqlscan.Token
	for i := 0; i < len(tokens); i++ {
		switch word := tokens[i]; {
		case word.Is("("):
			i += closing(tokens[i:])
		case previous.Is(".", "as"):
			// Any keyword may be a name here.
		case word.Is("by") && previous.Is("order"):
			s.ordered = true
		case word.Is("ties") && previous.Is("with"):
			s.withTies = true
		case s.orderEnd == 0 && i > 0 && word.Is("limit", "offset", "fetch", "for"):
			s.orderEnd = tokens[i-1].End
		}
		previous = tokens[i]
	}
	if s.orderEnd == 0 {
		s.orderEnd = tokens[len(tokens)-1].End
	}
	return s
}

// closing finds the parenthesis that closes the first token.
func closing(tokens []sqlscan.Token) int {
	depth := 0
	for i, t := range tokens {
		if t.Is("(") {
			depth++
		} else if t.Is(")") {
			depth--
		}
		if depth == 0 {
			return i
		}
	}
	return len(tokens) - 1
}
