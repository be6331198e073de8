package definition

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/sqlscan"
)

// YAML cuts `{a: coalesce(x, y)}` at the comma, which is the usual reason for something left open.
const closeOrQuote = "close it, or put the whole expression in quotes if YAML cut it at a comma or #"

func (v value) expr() Expr {
	sql, ok := v.text()
	if !ok {
		return Expr{}
	}
	sql, err := checkSQL(sql)
	if err != nil {
		v.fail("%v", err)
	}
	return Expr{SQL: sql, Key: v.path}
}

// checkSQL makes sure that an expression cannot reach past the brackets that generated SQL puts round it,
// and returns it ready to be placed there. What it means is for Postgres to check.
func checkSQL(sql string) (string, error) {
	sql = strings.TrimSpace(sql)
	tokens, err := sqlscan.Scan(sql)
	if err != nil {
		return "", scanFault(err)
	}
	if !slices.ContainsFunc(tokens, func(t sqlscan.Token) bool { return !t.IsComment() }) {
		return "", errors.New("holds only a comment; write an expression")
	}
	if err := checkSymbols(tokens); err != nil {
		return "", err
	}
	if tokens[len(tokens)-1].Kind == sqlscan.LineComment {
		sql += "\n"
	}
	return sql, nil
}

var unclosedDollarQuote = regexp.MustCompile(`^unterminated dollar-quoted string at or near "(\$[^$]*\$)`)

// scanFault adds the likely fix to the scanner's error.
func scanFault(err error) error {
	switch text := err.Error(); {
	case strings.HasPrefix(text, "unterminated /* comment"):
		return errors.New("a /* comment is never closed; end it with */")
	case strings.HasPrefix(text, "unterminated quoted identifier"):
		return errors.New(`a " is never closed; ` + closeOrQuote)
	case unclosedDollarQuote.MatchString(text):
		return fmt.Errorf("the quote %s is never closed; end the text with %[1]s", unclosedDollarQuote.FindStringSubmatch(text)[1])
	case strings.HasPrefix(text, "unterminated"):
		return errors.New("a ' is never closed; " + closeOrQuote)
	}
	return err
}

func checkSymbols(tokens []sqlscan.Token) error {
	opener := map[string]string{")": "(", "]": "["}
	var open []string
	for _, t := range tokens {
		if t.Kind != sqlscan.Symbol {
			continue
		}
		switch t.Text[:1] {
		case ";":
			return errors.New("holds a semicolon; write one expression, not a statement")
		case "$":
			return errors.New("holds a $ outside quotes; an expression takes no parameters")
		case "(", "[":
			open = append(open, t.Text)
		case ")", "]":
			if len(open) == 0 || open[len(open)-1] != opener[t.Text] {
				return fmt.Errorf("a %s has no %s to close; balance the brackets", t.Text, opener[t.Text])
			}
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("a %s is never closed; %s", open[len(open)-1], closeOrQuote)
	}
	return nil
}

// columns reads a mapping of names to expressions.
func columns(entries []value) []Column {
	var list []Column
	for i, entry := range entries {
		if i > 0 && entry.is(yaml.ScalarNode) && entry.node.Value == "" && list[i-1].Expr.SQL == "" {
			// The rest of an expression that YAML cut at a comma; its first part has been reported.
			list = append(list, Column{Name: entry.name})
			continue
		}
		entry.checkIdentifier(maxIdentifier)
		list = append(list, Column{Name: entry.name, Expr: entry.expr()})
	}
	return list
}

// reference names the fields of an expression that is plainly l.x, r.x or a coalesce of one of each.
// A side that it does not mention is empty.
type reference struct{ left, right string }

func parseReference(sql string) (reference, bool) {
	tokens := sqlscan.Code(sql)
	var ref reference
	if len(tokens) == 3 {
		ok := ref.add(tokens)
		return ref, ok
	}
	ok := len(tokens) == 10 && tokens[0].Is("coalesce") && tokens[1].Is("(") && tokens[5].Is(",") && tokens[9].Is(")") &&
		ref.add(tokens[2:5]) && ref.add(tokens[6:9]) && ref.left != "" && ref.right != ""
	return ref, ok
}

// add takes the three tokens of l.x or r.x.
func (ref *reference) add(tokens []sqlscan.Token) bool {
	side, dot, field := tokens[0], tokens[1], tokens[2]
	if !dot.Is(".") || field.Kind == sqlscan.Symbol || field.Text == "" {
		return false
	}
	switch side.Text {
	case "l":
		ref.left = field.Text
	case "r":
		ref.right = field.Text
	default:
		return false
	}
	return true
}

// KeyField reports whether sql is l.k, r.k or a coalesce of the two for the index-th field of the join key.
// It does not ask whether an outer row would leave that expression null.
func (j Join) KeyField(sql string) (index int, ok bool) {
	ref, ok := parseReference(sql)
	if !ok {
		return 0, false
	}
	for i := range min(len(j.Left.Key), len(j.Right.Key)) {
		if (ref.left == "" || ref.left == j.Left.Key[i]) && (ref.right == "" || ref.right == j.Right.Key[i]) {
			return i, true
		}
	}
	return 0, false
}

// TypeOf gives an expression's type where it is plainly a declared field, and "" otherwise.
func (j Join) TypeOf(sql string) Type {
	ref, ok := parseReference(sql)
	left, _ := j.Left.Event.Field(ref.left)
	right, _ := j.Right.Event.Field(ref.right)
	switch {
	case ok && ref.left == "":
		return right.Type
	case ok && (ref.right == "" || left.Type == right.Type):
		return left.Type
	}
	return ""
}
