// Package sqlscan splits SQL into tokens, with PostgreSQL's own scanner.
package sqlscan

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant"
)

// Kind is the sort of a token.
type Kind int

// The kinds.
const (
	// Word is an unquoted name or a keyword.
	Word Kind = iota
	QuotedName
	Literal
	Symbol
	LineComment
	BlockComment
)

// Token is a piece of SQL.
type Token struct {
	Kind Kind
	// Text is a word in lower case, a quoted name without its quotes, or a symbol. It is empty for the other kinds.
	Text string
	// Start and End are byte offsets.
	Start, End int
}

// Is reports whether the token is one of these words or symbols.
func (t Token) Is(texts ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && slices.Contains(texts, t.Text)
}

// IsComment reports whether the token is a comment of either form.
func (t Token) IsComment() bool { return t.Kind == LineComment || t.Kind == BlockComment }

// Scan fails, in PostgreSQL's words, on a quote or comment that is never closed.
func Scan(sql string) ([]Token, error) {
	scanned, err := oliphant.Scan(sql)
	if err != nil {
		return nil, err
	}
	tokens := make([]Token, len(scanned.Tokens))
	for i, found := range scanned.Tokens {
		t := Token{Kind: Symbol, Start: int(found.Start), End: int(found.End)}
		text := sql[t.Start:t.End]
		switch found.Token {
		case oliphant.Token_SQL_COMMENT:
			t.Kind = LineComment
		case oliphant.Token_C_COMMENT:
			t.Kind = BlockComment
		case oliphant.Token_SCONST, oliphant.Token_USCONST, oliphant.Token_BCONST, oliphant.Token_XCONST,
			oliphant.Token_ICONST, oliphant.Token_FCONST, oliphant.Token_UIDENT:
			t.Kind = Literal
		default:
			switch t.Text = text; {
			case text[0] == '"':
				t.Kind, t.Text = QuotedName, strings.ReplaceAll(text[1:len(text)-1], `""`, `"`)
			case found.Token == oliphant.Token_IDENT || found.KeywordKind != oliphant.KeywordKind_NO_KEYWORD:
				t.Kind, t.Text = Word, strings.Map(lowerASCII, text)
			}
		}
		tokens[i] = t
	}
	return tokens, nil
}

// Code is Scan without the comments. It gives nothing for SQL that Postgres will refuse anyway.
func Code(sql string) []Token {
	tokens, _ := Scan(sql)
	return slices.DeleteFunc(tokens, Token.IsComment)
}

// Tidy gives the same text for two statements that differ only in their spacing, comments and the case of their words.
func Tidy(sql string) string {
	var parts []string
	for _, t := range Code(sql) {
		if t.Kind == Word {
			parts = append(parts, t.Text)
		} else {
			parts = append(parts, sql[t.Start:t.End])
		}
	}
	return strings.Join(parts, " ")
}

// lowerASCII folds a name as Postgres does.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}
