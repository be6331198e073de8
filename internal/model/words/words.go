// Package words helps a message name what the user probably meant.
package words

import (
	"slices"
	"strings"
)

// synonyms maps the words of other tools to ours, where spelling alone would not find them.
var synonyms = map[string]string{
	"string": "text", "varchar": "text", "str": "text",
	"int": "bigint", "integer": "bigint", "long": "bigint", "int64": "bigint",
	"decimal": "numeric", "number": "numeric", "money": "numeric",
	"float": "double", "real": "double", "float64": "double", "double precision": "double",
	"bool": "boolean", "datetime": "timestamptz", "timestamp": "timestamptz", "json": "jsonb",
	"outer": "full", "on": "key", "type": "kind", "where": "filter", "filter": "where",
	"columns": "fields", "mean": "avg", "average": "avg",
}

// Suggest names the option that word was probably meant to be, or else all of them.
func Suggest[T ~string](word string, options []T) string {
	if match := Closest(word, options); match != "" {
		return "did you mean " + match + "?"
	}
	if len(options) == 0 {
		return "none is declared"
	}
	return "use " + Alternatives(options)
}

// SuggestName is Suggest for a name in SQL, which keeps its capitals only in quotes.
func SuggestName(name string, options []string) string {
	if match := Closest(name, options); match != strings.ToLower(match) {
		return `did you mean "` + match + `", with the quotes?`
	}
	return Suggest(name, options)
}

// Alternatives lists options as "a, b or c".
func Alternatives[T ~string](options []T) string {
	var b strings.Builder
	for i, option := range options {
		switch {
		case i == 0:
		case i == len(options)-1:
			b.WriteString(" or ")
		default:
			b.WriteString(", ")
		}
		b.WriteString(string(option))
	}
	return b.String()
}

// Closest gives the option that word was probably meant to be, or "".
func Closest[T ~string](word string, options []T) string {
	word = strings.ToLower(word)
	if synonym := synonyms[word]; slices.Contains(options, T(synonym)) {
		return synonym
	}
	best, limit := "", min(len(word)/3, 3)+1
	for _, option := range options {
		if d := editDistance(word, strings.ToLower(string(option))); d < limit {
			best, limit = string(option), d
		}
	}
	return best
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := old[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
