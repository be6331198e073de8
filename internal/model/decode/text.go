package decode

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errEmpty     = errors.New("the message is empty")
	errBadUTF8   = errors.New("is not valid UTF-8; if it comes from a file, name the file's encoding with --encoding")
	errNUL       = errors.New("holds a NUL character, which Postgres cannot store; to drop it, give the field `strip_nul: true`")
	errSurrogate = errors.New("holds half of a surrogate pair")
)

const (
	escapeLetters  = `"\/bfnrt`
	escapeMeanings = "\"\\/\b\f\n\r\t"
	// unicodeEscape is the length of \uXXXX.
	unicodeEscape = 6
)

// text returns a string's content, or another value as written. The result may lie in scratch.
func (v value) text(scratch *[]byte) ([]byte, error) {
	switch v.kind {
	case plainString:
		return v.raw[1 : len(v.raw)-1], nil
	case codedString:
		var err error
		*scratch, err = appendUnescaped((*scratch)[:0], v.raw[1:len(v.raw)-1])
		return *scratch, err
	default:
		return v.raw, nil
	}
}

// appendUnescaped resolves the escapes of a scanned string, and refuses what Postgres would.
func appendUnescaped(dst, src []byte) ([]byte, error) {
	if !utf8.Valid(src) {
		return dst, errBadUTF8
	}
	for {
		i := bytes.IndexByte(src, '\\')
		if i < 0 {
			return append(dst, src...), nil
		}
		dst, src = append(dst, src[:i]...), src[i:]
		r, ok := unicodeEscapeAt(src)
		if !ok {
			dst, src = append(dst, escapeMeanings[strings.IndexByte(escapeLetters, src[1])]), src[2:]
			continue
		}
		src = src[unicodeEscape:]
		if r == 0 {
			return dst, errNUL
		}
		if utf16.IsSurrogate(r) {
			low, _ := unicodeEscapeAt(src)
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				return dst, errSurrogate
			}
			src = src[unicodeEscape:]
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// appendWithoutNUL copies a JSON value without the NULs in its strings.
func appendWithoutNUL(dst, raw []byte) []byte {
	for {
		i := bytes.IndexByte(raw, '\\')
		if i < 0 {
			return append(dst, raw...)
		}
		end := i + max(escapeLength(raw[i:]), 1)
		if string(raw[i:end]) != `\u0000` {
			i = end
		}
		dst, raw = append(dst, raw[:i]...), raw[end:]
	}
}

// appendQuoted writes a JSON string. It leaves bad UTF-8 as it is, for the field that reads it to refuse.
func appendQuoted[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		if c := text[i]; c < utf8.RuneSelf && !plainByte[c] {
			dst, start = hex.AppendEncode(append(append(dst, text[start:i]...), `\u00`...), []byte{c}), i+1
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func equalFold(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

// escapeLength measures the escape that b starts with, and is 0 if there is none.
func escapeLength(b []byte) int {
	if len(b) >= 2 && b[0] == '\\' && strings.IndexByte(escapeLetters, b[1]) >= 0 {
		return 2
	}
	if _, ok := unicodeEscapeAt(b); ok {
		return unicodeEscape
	}
	return 0
}

func unicodeEscapeAt(b []byte) (rune, bool) {
	if len(b) < unicodeEscape || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], b[2:unicodeEscape]); err != nil {
		return 0, false
	}
	return rune(unit[0])<<8 | rune(unit[1]), true
}

// quote shows the start of an offending value.
func quote(raw []byte) string { return printable(raw, 60) }

// printable shortens text to limit characters, and makes it safe for Postgres and for a terminal.
func printable(raw []byte, limit int) string {
	var out strings.Builder
	for ; len(raw) > 0 && limit > 0; limit-- {
		r, size := utf8.DecodeRune(raw)
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) {
			for _, c := range raw[:size] {
				fmt.Fprintf(&out, `\x%02x`, c)
			}
		} else {
			out.WriteRune(r)
		}
		raw = raw[size:]
	}
	if len(raw) > 0 {
		out.WriteString("…")
	}
	return out.String()
}
