package binder

import (
	"slices"
	"strings"
	"unicode"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

const (
	asOf     = "write LEFT JOIN LATERAL (SELECT … FROM b WHERE b.key = a.key AND b.at <= a.at ORDER BY b.at DESC LIMIT 1) newest ON true"
	tumbling = "group by date_bin('10 minutes', at, 'epoch')"
	hopping  = "join generate_series(0, 4) step, and group by date_bin('2 minutes', at, 'epoch') - step * interval '2 minutes'"
	sessions = "mark each gap with lag(at) OVER (PARTITION BY … ORDER BY at), and number the sessions with a running sum"
	ownTime  = "compare a row's own time with now()"
	closed   = "to show only closed windows, add HAVING date_bin(…) + interval '…' < now()"
)

// foreignJoins are the words that other dialects put before JOIN. PostgreSQL would take each for an alias.
var foreignJoins = map[string]string{
	"asof":       asOf,
	"semi":       "write WHERE EXISTS (SELECT FROM …)",
	"anti":       "write WHERE NOT EXISTS (SELECT FROM …)",
	"positional": "join on a column",
}

// foreignWords explain a syntax error that is at or just after them.
var foreignWords = map[string]string{
	"qualify":         "put the window function in a subquery, and test its result in the outer WHERE",
	"emit":            closed,
	"tumble":          tumbling,
	"tumbling":        tumbling,
	"hop":             hopping,
	"hopping":         hopping,
	"system_time":     asOf,
	"match_recognize": "compare neighbouring rows with lag or lead",
	"top":             "write ORDER BY … LIMIT",
	"minus":           "write EXCEPT",
	"apply":           "write JOIN LATERAL",
	"pivot":           "write an aggregate with FILTER for each column",
	"`":               "put a name in double quotes",
}

// foreignFunctions are those of other dialects. A user's own function of such a name can be called with its schema.
var foreignFunctions = map[string]string{
	"tumble": tumbling, "tumble_start": tumbling, "tumble_end": tumbling, "time_bucket": tumbling, "window": tumbling,
	"hop": hopping, "hop_start": hopping, "hop_end": hopping, "session": sessions, "session_start": sessions, "session_end": sessions,
	"proctime": ownTime, "getdate": ownTime, "sysdate": ownTime, "curdate": ownTime,
	"ifnull": "write coalesce", "nvl": "write coalesce", "if": "write CASE", "iff": "write CASE",
	"datediff": "subtract one time from the other", "timestampdiff": "subtract one time from the other",
	"dateadd": "add an interval", "timestampadd": "add an interval", "date_format": "write to_char",
	"count_if": "write count(*) FILTER (WHERE …)", "countif": "write count(*) FILTER (WHERE …)",
	"approx_count_distinct": "write count(DISTINCT …), which is kept exactly",
	"median":                "write percentile_cont(0.5) WITHIN GROUP (ORDER BY …)",
	"arg_max":               "write DISTINCT ON (…) with ORDER BY … DESC", "max_by": "write DISTINCT ON (…) with ORDER BY … DESC",
	"arg_min": "write DISTINCT ON (…) with ORDER BY", "min_by": "write DISTINCT ON (…) with ORDER BY",
	"listagg": "write string_agg", "group_concat": "write string_agg", "collect_list": "write array_agg", "explode": "write unnest",
}

func checkJoinWords(tokens []sqlscan.Token) {
	for i := 1; i < len(tokens)-1; i++ {
		t := tokens[i]
		rewrite := foreignJoins[t.Text]
		if rewrite != "" && t.Kind == sqlscan.Word && tokens[i+1].Is("join", "left", "right", "inner", "full") &&
			!tokens[i-1].Is("as", "from", "join", ".", ",", "=") {
			algebra.Refuse(t.Start, "PostgreSQL has no %s JOIN, and would take the word for an alias; %s", strings.ToUpper(t.Text), rewrite)
		}
	}
}

func checkForeignWords(tokens []sqlscan.Token, errorAt int) {
	const reach = 3
	end := slices.IndexFunc(tokens, func(t sqlscan.Token) bool { return t.Start > errorAt })
	if end < 0 {
		end = len(tokens)
	}
	near := tokens[max(0, end-reach):min(len(tokens), end+2)]
	for i, t := range near {
		if rewrite := foreignWords[t.Text]; rewrite != "" && t.Kind != sqlscan.QuotedName {
			algebra.Refuse(t.Start, "%s is not PostgreSQL; %s", strings.ToUpper(t.Text), rewrite)
		}
		if t.Is("by") && i+1 < len(near) && near[i+1].Is("all") {
			algebra.Refuse(near[i+1].Start, "BY ALL is not PostgreSQL; list the columns, or their numbers")
		}
	}
}

// syntaxAdvice gives the likely fix for a syntax error.
func syntaxAdvice(sql string, tokens []sqlscan.Token, errorAt int) string {
	i := slices.IndexFunc(tokens, func(t sqlscan.Token) bool { return t.Start >= errorAt })
	switch {
	case slices.ContainsFunc(tokens, func(t sqlscan.Token) bool {
		return t.Kind == sqlscan.Word && strings.ContainsFunc(t.Text, unicode.IsSpace)
	}):
		return "a word holds a no-break space, which must be a plain one"
	case strings.HasSuffix(sql, ".sql") && i == 0:
		return "to read a file, write {file: " + sql + "}"
	case i < 1:
	case tokens[i-1].Is("interval"):
		return "put the span in quotes, as in interval '1 hour'"
	case tokens[i-1].Is("from", "join") && tokens[i].Is("order", "user", "group", "table", "check", "end"):
		return "write a name that is a keyword in quotes, as " + sqlscan.QuoteName(tokens[i].Text)
	}
	return "write the query as PostgreSQL would take it"
}
