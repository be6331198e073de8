package decode

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

var (
	errNotScalar  = errors.New("is an object or an array; declare the field as jsonb to keep it")
	errNotBoolean = errors.New("is not true or false")
	errNotUUID    = errors.New("is not a UUID")
)

// parser appends the Postgres binary form of a value's text. Its errors read on from the quoted value.
type parser func(dst, text []byte) ([]byte, error)

// fieldTypes has no parser for times and jsonb, whose parsers belong to the field.
var fieldTypes = map[definition.Type]struct {
	oid   uint32
	parse parser
}{
	definition.Text:        {25, appendText},
	definition.Bigint:      {20, appendBigint},
	definition.Numeric:     {1700, appendNumeric},
	definition.Double:      {701, appendDouble},
	definition.Boolean:     {16, appendBoolean},
	definition.Timestamptz: {1184, nil},
	definition.Date:        {1082, nil},
	definition.UUID:        {2950, appendUUID},
	definition.JSONB:       {3802, nil},
}

var defaultNullTexts = []string{"", "NA", "N/A", "NULL"}

// fieldState is what the message at hand holds for a field.
type fieldState uint8

const (
	fieldAbsent fieldState = iota
	fieldNull
	fieldInvalid
	fieldSet
)

// field reads one declared field, and holds its value for the message at hand.
type field struct {
	name      string
	typ       definition.Type
	oid       uint32
	parse     parser
	places    []place
	nullTexts []string
	// anyCase says that nullTexts match in any letter case. In text and jsonb, "Na" may well be a value.
	anyCase, isNumber   bool
	hasFormat, stripNUL bool
	columns             translator
	// parseISO is set for a time with a `format`, and ignores it.
	parseISO parser

	state fieldState
	// raw is the value as it was written, for a rejection to quote.
	raw []byte
	// encoded is the value's binary form, if state is fieldSet.
	encoded                   []byte
	scratch, joined, stripped []byte
	// growth is how many bytes longer Postgres prints the numbers inside a jsonb value.
	growth int

	watch Watch
	// lacks is the path at which the field was last absent.
	lacks string
	// rounded says that a time has lost digits since the last tally, and roundedUntold since the last call of Warnings.
	rounded, roundedUntold bool
}

func newField(declared definition.Field, nullValues []string, from origin) (*field, error) {
	fieldType, ok := fieldTypes[declared.Type]
	if !ok {
		return nil, fmt.Errorf("the type %q is unknown", declared.Type)
	}
	if nullValues == nil && declared.Type != definition.Text {
		nullValues = defaultNullTexts
	}
	f := &field{name: declared.Name, typ: declared.Type, oid: fieldType.oid, parse: fieldType.parse, nullTexts: nullValues}
	f.hasFormat, f.stripNUL, f.columns = len(declared.Formats) > 0, declared.StripNUL, from.columns
	f.anyCase = f.typ != definition.Text && f.typ != definition.JSONB
	f.isNumber = f.typ == definition.Numeric || f.typ == definition.Double || f.typ == definition.Bigint
	if f.typ == definition.JSONB {
		f.parse = f.appendJSONB
	} else if f.parse == nil {
		times, err := newTimeParser(declared)
		if err != nil {
			return nil, err
		}
		times.rounded = &f.rounded
		if f.parse = times.appendTimestamptz; f.typ == definition.Date {
			f.parse = times.appendDate
		}
		if plain := (&timeParser{zone: times.zone, rounded: &f.rounded}); f.hasFormat {
			if f.parseISO = plain.appendTimestamptz; f.typ == definition.Date {
				f.parseISO = plain.appendDate
			}
		}
	}
	for _, path := range declared.From {
		f.places = append(f.places, from.place(path))
	}
	if declared.Outside != (definition.Outside{}) {
		o := newOutside(declared.Outside)
		f.places, f.columns, *from.outside = []place{{literal: &o.member}}, nil, append(*from.outside, o)
	}
	if len(f.places) == 0 {
		f.places = []place{{literal: from.row.child(declared.Name)}}
	}
	return f, nil
}

// read sets state and encoded from the body last scanned.
func (f *field) read(isoKeys string) error {
	var text []byte
	var err error
	if len(f.places) == 1 {
		text, err = f.readPart(&f.places[0])
	} else {
		text, err = f.readParts()
	}
	if err == nil && f.state == fieldSet {
		if f.encoded, err = f.parserFor(isoKeys)(f.encoded[:0], text); err != nil && f.columns != nil && endlessTimes[f.typ][string(text)] != nil {
			f.encoded, err = append(f.encoded[:0], endlessTimes[f.typ][string(text)]...), nil
		}
	}
	if err != nil {
		f.state = fieldInvalid
		return fmt.Errorf("%s %w", quote(f.raw), err)
	}
	return nil
}

func (f *field) parserFor(isoKeys string) parser {
	if f.parseISO == nil || isoKeys == "" {
		return f.parse
	}
	for key := range strings.SplitSeq(isoKeys, ",") {
		if slices.ContainsFunc(f.places, func(p place) bool { return url.QueryEscape(p.literal.name) == key }) {
			return f.parseISO
		}
	}
	return f.parse
}

// readPart sets state and raw from one place, and returns the text to parse.
func (f *field) readPart(at *place) ([]byte, error) {
	v := at.value()
	f.raw, f.state = v.raw, fieldSet
	if _, captured := f.columns.(*columns); captured && at.column != nil && isUnavailable(at.column.value) {
		f.raw = at.column.value.raw
		return nil, errUnavailable
	}
	if v.kind == absent {
		f.state, f.lacks = fieldAbsent, at.literal.name
		return nil, nil
	}
	if f.stripNUL {
		f.stripped = appendWithoutNUL(f.stripped[:0], v.raw)
		v.raw = f.stripped
	}
	if f.columns != nil && at.literal.value.kind > null {
		var err error
		if v, err = f.columns.translate(f, at.literal.name, v); err != nil {
			return nil, err
		}
	}
	text, err := v.text(&f.scratch)
	if v.isString() && f.typ != definition.Text {
		text = bytes.TrimSpace(text)
	}
	switch {
	case err != nil:
		return nil, err
	case v.kind == null && (!f.isNumber || !isNaN(text)), v.kind != composite && f.meansNull(text):
		f.state = fieldNull
	case f.typ == definition.JSONB:
		return v.raw, nil
	case v.kind == composite:
		return nil, errNotScalar
	}
	return text, nil
}

// readParts joins the places' texts with spaces. The whole is absent if a part is, or else null if a part is.
func (f *field) readParts() ([]byte, error) {
	state := fieldSet
	f.joined = f.joined[:0]
	for i := range f.places {
		text, err := f.readPart(&f.places[i])
		if err != nil {
			return nil, err
		}
		if i > 0 {
			f.joined = append(f.joined, ' ')
		}
		f.joined, state = append(f.joined, text...), min(state, f.state)
	}
	f.raw, f.state = f.joined, state
	return f.joined, nil
}

func (f *field) meansNull(text []byte) bool {
	for _, word := range f.nullTexts {
		if len(word) == len(text) && (word == string(text) || f.anyCase && equalFold(text, word)) {
			return true
		}
	}
	return f.typ == definition.Double && isNaN(text)
}

func appendText(dst, text []byte) ([]byte, error) { return append(dst, text...), nil }

func appendBoolean(dst, text []byte) ([]byte, error) {
	var lower [len("false")]byte
	if len(text) > len(lower) {
		return dst, errNotBoolean
	}
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		lower[i] = c
	}
	switch string(lower[:len(text)]) {
	case "true", "t", "yes", "y", "on", "1":
		return append(dst, 1), nil
	case "false", "f", "no", "n", "off", "0":
		return append(dst, 0), nil
	}
	return dst, errNotBoolean
}

// appendUUID takes 32 hexadecimal digits, with or without the usual hyphens and braces.
func appendUUID(dst, text []byte) ([]byte, error) {
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	for i, width := range [...]int{8, 4, 4, 4, 12} {
		if i > 0 {
			text = bytes.TrimPrefix(text, []byte("-"))
		}
		if len(text) < width {
			return dst, errNotUUID
		}
		var err error
		if dst, err = hex.AppendDecode(dst, text[:width]); err != nil {
			return dst, errNotUUID
		}
		text = text[width:]
	}
	if len(text) > 0 {
		return dst, errNotUUID
	}
	return dst, nil
}
