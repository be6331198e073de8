package sqlgen

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Call gives a call of one of pgjoin's functions on a join. The further arguments are SQL.
func Call(function, join string, arguments ...string) string {
	return fmt.Sprintf("SELECT pgjoin.%s(%s);\n", function, strings.Join(append([]string{literal(join)}, arguments...), ", "))
}

// SetSpec gives the call that replaces a join's spec. The join keeps the versions that it has.
func SetSpec(join definition.Join) (string, error) {
	spec := Spec(join)
	spec.Versions = catalog.Versions{}
	text, err := specText(spec)
	return Call("_set_spec", join.Name, text), err
}

// SpecText is the step's spec, quoted.
func (s *step) SpecText() (string, error) { return specText(Spec(s.Join)) }

func specText(spec catalog.Spec) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(spec); err != nil {
		return "", err
	}
	return dollarQuote(fold(text.String())), nil
}

// fold puts each object or array of indented JSON on one line, if it fits.
func fold(indented string) string {
	const width = 120
	var lines []string
	var open []int
	for line := range strings.SplitSeq(strings.TrimSpace(indented), "\n") {
		lines = append(lines, line)
		switch text := strings.TrimSpace(line); {
		case strings.HasSuffix(text, "{") || strings.HasSuffix(text, "["):
			open = append(open, len(lines)-1)
		case text[0] == '}' || text[0] == ']':
			start := open[len(open)-1]
			open = open[:len(open)-1]
			if folded := lines[start] + strings.Join(mapped(lines[start+1:len(lines)-1], strings.TrimSpace), " ") + text; len(folded) <= width {
				lines = append(lines[:start], folded)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// SetTTLs gives the calls that set the TTLs that differ.
func SetTTLs(join string, from, to definition.TTLs) string {
	var sql strings.Builder
	old := ttlValues(from)
	for i, ttl := range ttlValues(to) {
		if ttl != old[i] {
			sql.WriteString(Call("set_ttl", join, literal(ttl.name), literal(ttl.value)))
		}
	}
	return sql.String()
}

// FirstTTLs sets those of a new join, which starts with none.
func (s *step) FirstTTLs() string {
	const forever = definition.Forever
	return SetTTLs(s.Name, definition.TTLs{State: forever, Results: forever, Changes: forever, DeadLetters: forever}, s.TTL)
}

type ttlValue struct{ name, value string }

func ttlValues(t definition.TTLs) []ttlValue {
	pending := definition.Forever
	if t.Pending != nil {
		pending = *t.Pending
	}
	spell := func(d time.Duration) string { return either(d == definition.Forever, "forever", interval(d)) }
	return []ttlValue{
		{"pending", spell(pending)},
		{"state", spell(t.State)},
		{"results", spell(t.Results)},
		{"changes", spell(t.Changes)},
		{"dead_letters", spell(t.DeadLetters)},
	}
}
