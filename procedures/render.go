package procedures

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

//go:embed templates/*.sql.tmpl
var templateFiles embed.FS

// Create gives the SQL that creates and registers a join. It must run inside one transaction.
func Create(join definition.Join) (string, error) {
	p, err := newPlan(join)
	if err != nil {
		return "", err
	}
	return render("create", p)
}

// Drop gives the SQL that removes a join and all its data.
func Drop(join definition.Join) string {
	return call("_unstage", join) + call("_unregister", join) + call("_drop_schema", join)
}

// SetTTLs gives the calls that set the TTLs that differ, so that an operator's values for the others stand.
func SetTTLs(join string, from, to definition.TTLs) string {
	var sql strings.Builder
	old := ttlValues(from)
	for i, ttl := range ttlValues(to) {
		if ttl != old[i] {
			fmt.Fprintf(&sql, "SELECT pgjoin.set_ttl(%s, %s, %s);\n", literal(join), literal(ttl.Name), literal(ttl.Value))
		}
	}
	return sql.String()
}

type ttlValue struct{ Name, Value string }

func ttlValues(t definition.TTLs) []ttlValue {
	pending := definition.Forever
	if t.Pending != nil {
		pending = *t.Pending
	}
	spell := func(d time.Duration) string {
		if d == definition.Forever {
			return "forever"
		}
		return interval(d)
	}
	return []ttlValue{
		{"pending", spell(pending)},
		{"state", spell(t.State)},
		{"results", spell(t.Results)},
		{"changes", spell(t.Changes)},
		{"dead_letters", spell(t.DeadLetters)},
	}
}

var (
	// A line that holds only control flow leaves no trace, so templates can be laid out like the SQL they give.
	controlLine = regexp.MustCompile(`(?m)^ *(\{\{(?:if|else|end|range|with|define|\$\w+ :?=|/\*)[^{}]*\}\})\n`)
	// A line that holds only an include takes the included lines at its own depth, or none.
	includeLine = regexp.MustCompile(`(?m)^( *)\{\{(include [^{}]*)\}\}\n`)
)

var templates = sync.OnceValue(func() *template.Template {
	root := template.New("")
	root.Funcs(template.FuncMap{
		"ident":    ident,
		"literal":  literal,
		"interval": interval,
		"quoted":   block,
		"sql":      userSQL,
		"sqlType":  sqlType,
		"plus":     plus,
		"minus":    func(t definition.Ticks) string { return plus(-t) },
		"add":      func(a, b definition.Ticks) definition.Ticks { return a + b },
		"sub":      func(a, b definition.Ticks) definition.Ticks { return a - b },
		"indent":   indent,
		"ended":    func(text string) string { return text + ";" },
		"include": func(name string, data templateData) (string, error) {
			var out strings.Builder
			if root.Lookup(name) == nil {
				return "", nil // a matcher defines only the parts that it needs
			}
			err := root.ExecuteTemplate(&out, name, data)
			return strings.Trim(out.String(), "\n"), err
		},
	})
	names, _ := fs.Glob(templateFiles, "templates/*")
	for _, name := range names {
		file, _ := templateFiles.ReadFile(name)
		text := strings.ReplaceAll(string(file), "\r\n", "\n")
		text = includeLine.ReplaceAllString(text, `{{$2 | indent "$1"}}`+"\x00")
		text = controlLine.ReplaceAllString(strings.ReplaceAll(text, "\x00", "\x00\n"), "$1")
		template.Must(root.New(name).Parse(strings.ReplaceAll(text, "\x00\n", "")))
	}
	return root
})

// templateData is a plan or a part of one.
type templateData interface{ root() *plan }

func render(name string, data templateData) (string, error) {
	var out strings.Builder
	if err := templates().ExecuteTemplate(&out, name, data); err != nil {
		return "", fmt.Errorf("generate %s: %w", data.root().Name, err)
	}
	return out.String(), nil
}

func indent(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString(prefix)
		}
		out.WriteString(line)
	}
	if text != "" {
		out.WriteString("\n")
	}
	return out.String()
}
