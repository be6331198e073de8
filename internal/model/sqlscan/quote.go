package sqlscan

import "strings"

// QuoteName quotes a name. Neither it nor QuoteText ever gives a dollar sign, which could end a function's body, or a line
// break, which indenting would change.
func QuoteName(name string) string {
	quoted := `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	if strings.ContainsAny(name, "$\n") {
		return "U&" + strings.NewReplacer(`\`, `\\`, "$", `\0024`, "\n", `\000A`).Replace(quoted)
	}
	return quoted
}

// QuoteText gives a string constant.
func QuoteText(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.ContainsAny(text, "$\\\n") {
		return "E" + strings.NewReplacer(`\`, `\\`, "$", `\044`, "\n", `\n`).Replace(quoted)
	}
	return quoted
}
