package decode

import (
	"fmt"
	"strconv"
)

// maxDepth bounds recursion here and in Postgres's jsonb parser.
const maxDepth = 500

// kind is the JSON type of a value.
type kind uint8

const (
	absent kind = iota
	null
	boolean
	number
	// plainString is ASCII without escapes, so the bytes between its quotes are its text.
	plainString
	codedString
	composite
)

// value is a JSON value as it was written.
type value struct {
	kind kind
	raw  []byte
}

func (v value) isString() bool { return v.kind == plainString || v.kind == codedString }

// scanner checks a body against RFC 8259, but for NaN and infinity, and fills the wanted members, in one pass and without
// allocating. It leaves the content of strings unjudged, so that a fault in an undeclared field rejects nothing.
type scanner struct {
	data []byte
	pos  int
	// visit, if set, is shown every string, member name and number.
	visit func(value)
	// element, if set, is shown each value in the outermost array.
	element func([]byte)
	tooDeep bool
	name    []byte
}

// scanObject reads a body that must be one JSON object.
func (s *scanner) scanObject(body []byte, wanted *member) error {
	wanted.clear()
	if err := s.scanValue(body, wanted); err != nil {
		return err
	}
	if wanted.value.raw[0] != '{' {
		return fmt.Errorf("the message is not a JSON object: %s", quote(body))
	}
	return nil
}

func (s *scanner) scanValue(body []byte, wanted *member) error {
	s.data, s.pos, s.tooDeep = body, 0, false
	s.peek()
	if s.value(wanted, 0) {
		if s.peek(); s.pos == len(body) {
			return nil
		}
	}
	switch {
	case len(body) == 0:
		return errEmpty
	case s.tooDeep:
		return fmt.Errorf("the message is nested more than %d deep", maxDepth)
	case s.pos >= len(body):
		return fmt.Errorf("the message is not JSON, or is cut short: %s", quote(body))
	}
	return fmt.Errorf("the message is not JSON from byte %d: %s", s.pos+1, quote(body[s.pos:]))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// value reads the next value, and keeps it in wanted unless that is nil.
func (s *scanner) value(wanted *member, depth int) bool {
	first := s.peek()
	start := s.pos
	var k kind
	switch first {
	case '"':
		k = s.string()
	case '{', '[':
		k = s.composite(wanted, depth+1)
	case 't':
		k = s.literal("true", boolean)
	case 'f':
		k = s.literal("false", boolean)
	case 'n':
		if k = s.literal("null", null); k == absent {
			k = s.nonFinite()
		}
	default:
		k = s.number()
	}
	if k == absent {
		return false
	}
	v := value{k, s.data[start:s.pos]}
	if wanted != nil {
		if wanted.value = v; len(wanted.children) > 0 && v.isString() {
			wanted.lookInside()
		}
	}
	if s.visit != nil {
		s.visit(v)
	}
	if depth == 1 && s.element != nil {
		s.element(v.raw)
	}
	return true
}

// composite reads an object or an array. Like the readers below, it returns absent for bad syntax.
func (s *scanner) composite(wanted *member, depth int) kind {
	if depth > maxDepth {
		s.tooDeep = true
		return absent
	}
	isObject, closer := s.data[s.pos] == '{', byte(']')
	if isObject {
		closer = '}'
	}
	s.pos++
	if s.peek() == closer {
		s.pos++
		return composite
	}
	for index := 0; ; index++ {
		var child *member
		if isObject {
			var ok bool
			if child, ok = s.memberName(wanted); !ok {
				return absent
			}
		} else if wanted != nil && len(wanted.children) > 0 {
			s.name = strconv.AppendInt(s.name[:0], int64(index), 10)
			child = wanted.find(s.name)
		}
		if !s.value(child, depth) {
			return absent
		}
		switch s.peek() {
		case ',':
			s.pos++
		case closer:
			s.pos++
			return composite
		default:
			return absent
		}
	}
}

// memberName reads `"name":` and returns parent's child of that name, if it has one.
func (s *scanner) memberName(parent *member) (child *member, ok bool) {
	if s.peek() != '"' {
		return nil, false
	}
	start := s.pos
	k := s.string()
	name := value{k, s.data[start:s.pos]}
	if k == absent || s.peek() != ':' {
		return nil, false
	}
	s.pos++
	if s.visit != nil {
		s.visit(name)
	}
	if parent == nil {
		return nil, true
	}
	if text, err := name.text(&s.name); err == nil {
		child = parent.find(text)
	}
	if child != nil {
		// Of a repeated name the last counts, as in jsonb.
		child.clear()
	}
	return child, true
}

var plainByte = func() (plain [256]bool) {
	for c := ' '; c < 0x80; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

func (s *scanner) string() kind {
	data, k := s.data, plainString
	for i := s.pos + 1; i < len(data); i++ {
		c := data[i]
		if plainByte[c] {
			continue
		}
		if c == '"' {
			s.pos = i + 1
			return k
		}
		k = codedString
		if c >= 0x80 {
			continue
		}
		length := escapeLength(data[i:])
		if length == 0 {
			s.pos = i
			return absent
		}
		i += length - 1
	}
	s.pos = len(data)
	return absent
}

func (s *scanner) literal(word string, k kind) kind {
	end := s.pos + len(word)
	if end > len(s.data) || string(s.data[s.pos:end]) != word {
		return absent
	}
	s.pos = end
	return k
}

func (s *scanner) number() kind {
	start := s.pos
	s.accept('-')
	if !s.accept('0') && !s.digits() {
		s.pos = start
		return s.nonFinite()
	}
	if s.accept('.') && !s.digits() {
		return absent
	}
	if s.accept('e') || s.accept('E') {
		if !s.accept('+') {
			s.accept('-')
		}
		if !s.digits() {
			return absent
		}
	}
	return number
}

func (s *scanner) accept(c byte) bool {
	if s.pos < len(s.data) && s.data[s.pos] == c {
		s.pos++
		return true
	}
	return false
}

func (s *scanner) digits() bool {
	n := countDigits(s.data[s.pos:])
	s.pos += n
	return n > 0
}

func countDigits(b []byte) int {
	for i, c := range b {
		if c-'0' > 9 {
			return i
		}
	}
	return len(b)
}
