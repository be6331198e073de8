package input

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/pgjoin/pgjoin/internal/publish/records"
)

// jsonValues reads the elements of a JSON array, or indented objects one after another. Unlike json.Decoder it
// bounds an element's size, and leaves a malformed one for the decoder to reject.
type jsonValues struct {
	text    *bufio.Reader
	naming  *jsonLines
	line    int
	inArray bool
}

// newJSONValues reads the file through once, because nothing after an unbalanced bracket can be trusted.
func newJSONValues(f *file, text *bufio.Reader, naming *jsonLines) (recordReader, error) {
	if err := f.spoolText(text); err != nil {
		return nil, err
	}
	start := func() (*jsonValues, error) {
		text, err := f.rewind()
		return &jsonValues{text: text, naming: naming, line: 1}, err
	}
	trial, err := start()
	for err == nil {
		_, err = trial.element()
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return start()
}

func (r *jsonValues) next() (records.Record, error) {
	l, err := r.element()
	if err != nil {
		return records.Record{}, err
	}
	var compact bytes.Buffer
	if json.Compact(&compact, l.raw) == nil {
		l.raw = compact.Bytes()
	}
	return r.naming.record(l), nil
}

func (r *jsonValues) element() (line, error) {
	for {
		c, err := r.text.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && r.inArray:
			return line{}, fmt.Errorf("the JSON is cut short: the array is still open at line %d", r.line)
		case err != nil:
			return line{}, err
		case c == '\n':
			r.line++
		case c == ' ', c == '\t', c == '\r', c == ',':
		case c == '[' && !r.inArray, c == ']' && r.inArray:
			r.inArray = !r.inArray
		case c == '}', c != '{' && !r.inArray:
			return line{}, fmt.Errorf("line %d: found %q where a JSON object should start", r.line, c)
		default:
			return r.value(c)
		}
	}
}

// value reads the value that starts with c.
func (r *jsonValues) value(c byte) (line, error) {
	l := line{number: r.line}
	var depth int
	var quoted, escaped bool
	for {
		if len(l.raw) < r.naming.lines.limit {
			l.raw = append(l.raw, c)
		} else {
			l.overlong = true
		}
		switch {
		case c == '\n':
			r.line++
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case quoted:
			escaped = c == '\\'
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			if depth--; depth <= 0 {
				return l, nil
			}
		}
		var err error
		switch c, err = r.text.ReadByte(); {
		case errors.Is(err, io.EOF):
			return l, fmt.Errorf("the JSON is cut short: the value that starts on line %d is not closed", l.number)
		case err != nil:
			return l, err
		case depth == 0 && !quoted && (c == ',' || c == ']'):
			return l, r.text.UnreadByte()
		}
	}
}
