package erase

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
)

// lettersSQL leaves out pgjoin's own numbers, such as the sequence.
const lettersSQL = `SELECT join_name, id, ARRAY[body, convert_to(concat_ws(' ', key, fields, headers, subject), 'UTF8'),
	CASE WHEN reason NOT IN ('expired', 'late', 'future') THEN convert_to(detail, 'UTF8') END] FROM pgjoin._dead_letters`

func (e *erasure) findLetters(ctx context.Context) (ids []int64, err error) {
	e.state.Store(new("searching the dead letters"))
	var join string
	var id int64
	var parts [][]byte
	batch := conn.Batch()
	batch.Queue(lettersSQL).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&join, &id, &parts}, func() error {
			if slices.ContainsFunc(parts, func(part []byte) bool { return contains(part, e.Value) }) {
				ids = append(ids, id)
				e.report.count(join, "dead letters").Rows++
			}
			return nil
		})
		return err
	})
	if err := e.Pool.SendBatch(ctx, batch).Close(); err != nil {
		return nil, fmt.Errorf("search the dead letters: %w", err)
	}
	return ids, nil
}

func (e *erasure) eraseLetters(ctx context.Context) error {
	ids, err := e.findLetters(ctx)
	if len(ids) == 0 {
		return err
	}
	return conn.Exec(ctx, e.Pool, "SELECT pgjoin._erase_letters($1)", ids)
}

// contains reports whether a message has a value. In a text it has to stand by itself, so that c1 is not found in c17, and
// JSON's escapes do not hide it.
func contains(message []byte, value string) bool {
	if isBinary := !utf8.Valid(message) || bytes.ContainsFunc(message, isControl); isBinary {
		return bytes.Contains(message, []byte(value))
	}
	if hasWord(message, value) {
		return true
	}
	for rest := message; bytes.IndexByte(rest, '\\') >= 0; {
		var text string
		if text, rest = nextString(rest); len(text) >= len(value) && contains([]byte(text), value) {
			return true
		}
	}
	return false
}

func isControl(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }

func hasWord(text []byte, value string) bool {
	first, _ := utf8.DecodeRuneInString(value)
	last, _ := utf8.DecodeLastRuneInString(value)
	for start := 0; ; start++ {
		i := bytes.Index(text[start:], []byte(value))
		if i < 0 {
			return false
		}
		start += i
		before, _ := utf8.DecodeLastRune(text[:start])
		after, _ := utf8.DecodeRune(text[start+len(value):])
		if (!isInWord(before) || !isInWord(first)) && (!isInWord(after) || !isInWord(last)) {
			return true
		}
	}
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// nextString cuts the first JSON string off a text, which need not be valid JSON as a whole.
func nextString(message []byte) (text string, rest []byte) {
	start := bytes.IndexByte(message, '"')
	if start < 0 {
		return "", nil
	}
	decoder := json.NewDecoder(bytes.NewReader(message[start:]))
	if decoder.Decode(&text) != nil {
		return "", message[start+1:]
	}
	return text, message[start+int(decoder.InputOffset()):]
}
