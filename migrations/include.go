package migrations

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
)

var (
	//go:embed include.sql.tmpl
	includeText     string
	includeTemplate = template.Must(template.New("include").Parse(includeText))

	// includeMarker is in users' files, so its text can never change.
	includeMarker = regexp.MustCompile(`^-- pgjoin:schema (\d+)\b`)
)

// ownPart is one of pgjoin's own migrations inside a file of the user's.
type ownPart struct {
	Migration
	Checksum string
}

// SchemaSQL gives pgjoin's own migrations above a version as one file for the user's directory, so that any migration
// tool can apply them. The file skips those that a database already has.
func SchemaSQL(above int) (string, error) {
	own, err := ownSet()
	if err != nil {
		return "", err
	}
	var parts []ownPart
	for _, m := range own.migrations {
		if m.Version > above {
			parts = append(parts, ownPart{m, m.checksum()})
		}
	}
	if len(parts) == 0 {
		return "", fmt.Errorf("pgjoin's schema has no version above %d", above)
	}
	var sql strings.Builder
	err = includeTemplate.Execute(&sql, struct {
		Above, Latest  int
		Lock           int64
		Table, Columns string
		Parts          []ownPart
	}{above, own.latest(), advisoryKey, own.table(), historyColumns, parts})
	return text([]byte(sql.String())), err
}

// IncludedSchema is the version of pgjoin's schema that a file from SchemaSQL installs, and 0 for any other file.
func (m Migration) IncludedSchema() int {
	match := includeMarker.FindStringSubmatch(m.SQL)
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(match[1]) // Too many digits give the largest number, which is refused as too new.
	return version
}
