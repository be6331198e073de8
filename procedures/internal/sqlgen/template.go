package sqlgen

import (
	"embed"
	"errors"
	"strings"
	"text/template"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

//go:embed templates/*.sql.tmpl
var templateFiles embed.FS

var templates = template.New("")

func init() {
	template.Must(templates.Funcs(template.FuncMap{
		"include":  execute,
		"indent":   indent,
		"bracket":  algebra.Bracket,
		"all":      all,
		"commas":   commas,
		"lines":    lines,
		"ident":    ident,
		"literal":  literal,
		"literals": literals,
		"quoted":   dollarQuote,
		"sql":      userSQL,
		"sqlType":  definition.Type.SQL,
		"plus":     plus,
		"minus":    func(t definition.Ticks) string { return plus(-t) },
	}).ParseFS(templateFiles, "templates/*"))
}

// subject is what a template is about: a step, or a part of one.
type subject interface{ owner() *step }

func execute(name string, data subject) (string, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, data)
	return strings.TrimSpace(out.String()), err
}

// render leaves a failure with the step, which reports it in place of its SQL.
func render(name string, data subject) string {
	sql, err := execute(name, data)
	data.owner().err = errors.Join(data.owner().err, err)
	return sql
}

// indent moves all lines but the first, which stands where the template puts it. A user's SQL must never pass through
// here, since it may hold a string of several lines.
func indent(spaces int, text string) string {
	pad := strings.Repeat(" ", spaces)
	return strings.ReplaceAll(strings.ReplaceAll(text, "\n", "\n"+pad), "\n"+pad+"\n", "\n\n")
}

// all joins the conditions that are not empty, for a WHERE clause.
func all(conditions ...string) string {
	if conditions = filled(conditions...); len(conditions) == 0 {
		return "true"
	}
	return wrap(conditions, " AND ", "\n  AND ")
}

// and is all for a condition that is part of another. It stays on one line, and may be empty.
func and(conditions ...string) string { return strings.Join(filled(conditions...), " AND ") }

func commas(items []string) string { return wrap(items, ", ", ",\n") }

func lines(items []string) string { return strings.Join(items, ",\n") }

// wrap starts a new line before an item that would make the last too long to read.
func wrap(items []string, separator, lineBreak string) string {
	const width = 104
	var text string
	for i, item := range items {
		lastLine := text[strings.LastIndex(text, "\n")+1:]
		switch {
		case i == 0:
		case len(lastLine)+len(separator)+len(item) > width || strings.Contains(item, "\n"):
			text += lineBreak
		default:
			text += separator
		}
		text += item
	}
	return text
}
