package generate

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// recordMarker is in users' files, so its text can never change.
const recordMarker = "-- pgjoin:definitions (the joins after this migration, which the next generate reads; do not edit)\n"

// state is what a database holds after a migration.
type state struct {
	joins    []definition.Join
	versions map[string]catalog.Versions
}

// recordedJoin is a line of the record. The first release wrote no versions, and refuses a record that has them.
type recordedJoin struct {
	definition.Join
	Versions catalog.Versions `json:"versions"`
}

// writeRecord gives the comment that ends an up file: a JSON list, with a line for each join.
func writeRecord(s state) (string, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	b.WriteString(recordMarker + "-- [\n")
	for i, join := range s.joins {
		b.WriteString("-- ")
		if i > 0 {
			b.WriteString(",")
		}
		if err := encoder.Encode(recordedJoin{join, s.versions[join.Name]}); err != nil {
			return "", err
		}
	}
	b.WriteString("-- ]\n")
	return b.String(), nil
}

// readRecord reports a file as not generated when it was written by hand.
func readRecord(sql string) (s state, generated bool, err error) {
	at := strings.LastIndex(sql, "\n"+recordMarker)
	if at < 0 {
		if strings.HasPrefix(sql, header) {
			return s, true, errors.New("the pgjoin:definitions comment at its end is missing: restore it")
		}
		return s, false, nil
	}
	var text strings.Builder
	for line := range strings.Lines(sql[at+1+len(recordMarker):]) {
		text.WriteString(strings.TrimPrefix(line, "--"))
	}
	var joins []recordedJoin
	decoder := json.NewDecoder(strings.NewReader(text.String()))
	decoder.DisallowUnknownFields()
	unreadable := decoder.Decode(&joins)

	// The decoder goes on past an unknown field, so a newer release's versions can be named.
	s.versions = map[string]catalog.Versions{}
	for _, join := range joins {
		if err := procedures.CheckVersions(join.Name, join.Versions); err != nil {
			return s, true, err
		}
		s.joins, s.versions[join.Name] = append(s.joins, join.Join), join.Versions.OrFirst()
	}
	if unreadable != nil {
		return s, true, fmt.Errorf("the pgjoin:definitions comment at its end cannot be read (%w): "+
			"restore it, or upgrade pgjoin if a newer one wrote it", unreadable)
	}
	return s, true, nil
}
