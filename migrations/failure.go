package migrations

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	lockNotAvailable      = "55P03"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"

	privilegeAdvice = "Migrate as the role that owns the pgjoin schema, with the right to create schemas " +
		"(GRANT CREATE ON DATABASE ... TO ...). No superuser is needed."
)

// definitionKey starts the message of an error in a user's expression.
var definitionKey = regexp.MustCompile(`^((?:joins|events)\.\S+): `)

// placedQuery is the comment before a user's query, with its key and the place where it starts.
var placedQuery = regexp.MustCompile(`-- (joins\.\S+\.query) at (.+):(\d+):(\d+)\n`)

// Error is a migration that failed and was rolled back.
type Error struct {
	File string
	// Line is 0 when no statement is to blame.
	Line int
	// Key is the place in the definition of the expression at fault, if one is.
	Key string
	Err error

	// inQuery is the place of a fault in the text of a query.
	inQuery, advice string
}

// Error gives the place, the cause and the way on.
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(":%d", e.Line)
	}
	return fmt.Sprintf("%s: %s\nThis migration changed nothing. %s", place, e.Cause(), e.advice)
}

// Cause is the message, detail and hint alone, for callers whose users never see a migration file.
func (e *Error) Cause() string {
	pgErr, ok := errors.AsType[*pgconn.PgError](e.Err)
	if !ok {
		return e.Err.Error()
	}
	lines := []string{fmt.Sprintf("%s (SQLSTATE %s)", pgErr.Message, pgErr.Code)}
	if e.inQuery != "" {
		lines[0] = e.inQuery + ": " + e.Key + ": " + lines[0]
	}
	if pgErr.Detail != "" {
		lines = append(lines, "detail: "+pgErr.Detail)
	}
	if pgErr.Hint != "" {
		lines = append(lines, "hint: "+pgErr.Hint)
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

func (e *Error) Unwrap() error { return e.Err }

func (d *driver) failure(line int, err error) error {
	e := &Error{File: d.file(), Line: line, Err: err}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		if match := definitionKey.FindStringSubmatch(pgErr.Message); match != nil {
			e.Key = match[1]
		} else {
			e.Key, e.inQuery = placeInQuery(pgErr)
		}
	}
	again := "run `pgjoin migrate up` again."
	if d.down && d.set.own {
		again = fmt.Sprintf("run `pgjoin migrate down --schema %d` again.", d.floor)
	} else if d.down {
		again = "run `pgjoin migrate down` again."
	}
	switch {
	case e.Key != "" && !d.down:
		e.advice = "Mend " + e.Key + " in the definition, "
		if d.current.Version != d.set.latest() {
			e.advice += "delete any generated migrations after this one, "
		}
		e.advice += "rewrite this migration with `pgjoin generate --amend`, and " + again
	case d.ctx.Err() != nil || d.conn.IsClosed():
		e.advice = "It was interrupted: " + again
	case hasCode(err, lockNotAvailable), hasCode(err, deadlockDetected):
		e.advice = "Another transaction holds a lock that it needs (see pg_stat_activity). When that has ended, " + again
	case hasCode(err, insufficientPrivilege):
		e.advice = privilegeAdvice
	default:
		e.advice = "Mend the cause and " + again
	}
	return e
}

// placeInQuery takes the further lines of a query to be indented as its first is.
func placeInQuery(cause *pgconn.PgError) (key, place string) {
	text := cmp.Or(cause.InternalQuery, cause.Where)
	match := placedQuery.FindStringSubmatch(text)
	if match == nil {
		return "", ""
	}
	line, _ := strconv.Atoi(match[3]) // Both are digits.
	column, _ := strconv.Atoi(match[4])
	characters := []rune(cause.InternalQuery)
	_, before, _ := strings.Cut(string(characters[:max(0, min(int(cause.InternalPosition)-1, len(characters)))]), match[0])
	column += utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:])
	return match[1], fmt.Sprintf("%s:%d:%d", match[2], line+strings.Count(before, "\n"), column)
}

func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}

// errorLine is the line that Postgres points at, or else the first line of the first statement that did not finish.
func errorLine(err error, sql string, unfinished []statement) int {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if ok && pgErr.Position > 0 {
		// Postgres counts characters, from 1.
		characters := []rune(sql)
		before := string(characters[:min(int(pgErr.Position)-1, len(characters))])
		return lineAt(before, len(before))
	}
	if !ok || len(unfinished) == 0 {
		return 0
	}
	return lineAt(sql, unfinished[0].offset)
}
