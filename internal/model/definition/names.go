package definition

import (
	"slices"
	"strings"
	"unicode"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

const (
	// maxIdentifier is where Postgres cuts a name, with only a notice.
	maxIdentifier = 63
	// maxName leaves room for the prefixes and suffixes of generated names.
	maxName = 40
)

// checkName checks the key of a join, event, source or aggregate. Extra holds the punctuation allowed in it.
func (v value) checkName(extra string) {
	allowed := append([]string{"letters", "digits", "_"}, strings.Split(extra, "")...)
	for _, r := range v.name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && !strings.ContainsRune(extra, r) {
			v.failKey("the name holds %q; use only %s", r, words.Alternatives(allowed))
			return
		}
	}
	v.checkIdentifier(maxName)
}

// checkIdentifier checks a key that becomes a quoted SQL name of at most limit bytes.
func (v value) checkIdentifier(limit int) {
	switch {
	case v.name == "":
		v.failKey("the name is empty; give it one")
	case len(v.name) > limit:
		v.failKey("the name has %d bytes; shorten it to %d", len(v.name), limit)
	case v.name[0] == '_':
		v.failKey("names that start with _ are kept for pgjoin's own use; rename it")
	case strings.ContainsFunc(v.name, unicode.IsControl):
		v.failKey("the name holds a control character; remove it")
	}
}

func (v value) checkJoinName() {
	v.checkName("")
	if slices.Contains([]string{"pgjoin", "public", "information_schema"}, v.name) || strings.HasPrefix(v.name, "pg_") {
		v.failKey("a join becomes a schema of its name, and this one is reserved; rename the join")
	}
	if strings.HasSuffix(v.name, "__next") || strings.HasSuffix(v.name, "__gone") {
		v.failKey("names that end in __next or __gone are kept for changing a live join; rename it")
	}
}

func (v value) checkAggregateName() {
	v.checkName("")
	if slices.Contains([]string{"results", "pending", "changes", "dead_letters"}, v.name) {
		v.failKey("every join has a view of this name; rename the aggregate")
	}
}

func quoteIdentifier(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}
