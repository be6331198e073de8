package migrations

import (
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// statement is where a top-level statement starts, and its first words in upper case.
type statement struct {
	offset int
	words  []string
}

const leadingWords = 3

// outline finds a file's statements. It gives a line to errors that Postgres reports without a position, and finds a
// COMMIT before it can break the file's transaction in two.
func outline(sql string) []statement {
	var statements []statement
	var inside bool
	var parentheses, blocks int
	var previous string
	for _, token := range sqlscan.Code(sql) {
		start, word := token.Start, strings.ToUpper(sql[token.Start:token.End])
		switch {
		case word == ";" && parentheses == 0 && blocks == 0:
			inside = false
			continue
		case word == "(":
			parentheses++
		case word == ")":
			parentheses--
		case previous == "." || previous == "AS": // a keyword is a plain name here
		case word == "ATOMIC" && previous == "BEGIN", word == "CASE" && blocks > 0:
			blocks++
		case word == "END" && blocks > 0:
			blocks--
		}
		previous = word
		if !inside {
			statements, inside = append(statements, statement{offset: start}), true
		}
		if last := &statements[len(statements)-1]; len(last.words) < leadingWords {
			last.words = append(last.words, word)
		}
	}
	return statements
}

func (s statement) controlsTransaction() bool {
	switch s.words[0] {
	case "BEGIN", "START", "COMMIT", "END", "ABORT":
		return true
	case "ROLLBACK":
		return !slices.Contains(s.words, "TO") // a savepoint stays within the transaction
	case "PREPARE":
		return slices.Index(s.words, "TRANSACTION") == 1
	}
	return false
}

func lineAt(sql string, offset int) int { return 1 + strings.Count(sql[:offset], "\n") }
