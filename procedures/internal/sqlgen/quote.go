package sqlgen

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// No keyword starts with an underscore or with on_.
var plainName = regexp.MustCompile(`^(_|on_)[a-z0-9_]*$`)

// ident quotes a name, unless it is one of pgjoin's own.
func ident(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return sqlscan.QuoteName(name)
}

func literal(text string) string { return sqlscan.QuoteText(text) }

func literals(texts []string) string {
	return "ARRAY[" + strings.Join(mapped(texts, literal), ", ") + "]::text[]"
}

// dollarQuote quotes lines of SQL without changing them.
func dollarQuote(text string) string {
	tag := "$sql$"
	for n := 1; strings.Contains(text, tag); n++ {
		tag = fmt.Sprintf("$sql%d$", n)
	}
	return tag + "\n" + text + "\n" + tag
}

// userSQL brackets an expression of the user's, which may end in a comment.
func userSQL(e definition.Expr) string {
	sql := strings.TrimSpace(e.SQL)
	if strings.Contains(sql, "--") {
		sql += "\n"
	}
	return "(" + sql + ")"
}

func interval(d time.Duration) string {
	units := []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}, {time.Millisecond, "millisecond"}}
	for _, unit := range units {
		if d == unit.size {
			return "1 " + unit.name
		}
		if d%unit.size == 0 {
			return fmt.Sprintf("%d %ss", d/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%d microseconds", d.Microseconds())
}

// plus spells the addition of a span of event time, or nothing for zero.
func plus(t definition.Ticks) string {
	switch {
	case t > 0:
		return fmt.Sprintf(" + %d", t)
	case t < 0:
		return fmt.Sprintf(" - %d", -t)
	}
	return ""
}
