package decode

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

const (
	// maxElements bounds the memory that one message can take in the queues.
	maxElements = 100_000
	// maxOuterBytes bounds what each dead letter of an element keeps of the rest of its message.
	maxOuterBytes = 16 << 10
)

// splitter finds the events in a message that holds several.
type splitter struct {
	scanner scanner
	// array is the member of whole at the source's `split`, if it has one.
	path  string
	whole member
	array *member
	// outer wants what fields read from round that array. It has been filled from scanned.
	outer   member
	scanned []byte
}

// batch is a message that has been cut up.
type batch struct {
	bodies [][]byte
	outer  []byte
	err    error
}

func newSplitter(path string) *splitter {
	s := &splitter{path: path}
	if path != "" {
		s.array = s.whole.path(path)
	}
	return s
}

// Split gives the elements of a message that is a JSON array, is JSON Lines, or has the array that its source names.
// It gives nil for a message that is to be decoded as it is. The elements share its memory.
func (d *Decoder) Split(msg catalog.Message) []catalog.Message {
	if d.splitter == nil || !d.splitter.mayHoldSeveral(msg.Body) || msg.Element > 0 || len(msg.Body) > maxMessageBytes {
		return nil
	}
	b, _ := d.cut(msg, d.readHeaders(msg))
	if b.err != nil || len(b.bodies) == 0 {
		return nil
	}
	elements := make([]catalog.Message, len(b.bodies))
	for i, body := range b.bodies {
		msg.Body, msg.Element, msg.Outer = body, i+1, b.outer
		elements[i] = msg
	}
	return elements
}

// Elements is Split, but gives a message that is to be decoded as it is as its own only element.
func (d *Decoder) Elements(msg catalog.Message) []catalog.Message {
	if elements := d.Split(msg); elements != nil {
		return elements
	}
	return []catalog.Message{msg}
}

func (s *splitter) mayHoldSeveral(body []byte) bool {
	body = bytes.TrimSpace(body)
	return s.array != nil || len(body) > 0 && (body[0] == '[' || bytes.IndexByte(body, '\n') >= 0)
}

func (d *Decoder) cut(msg catalog.Message, h headers) (b batch, isBatch bool) {
	s := d.splitter
	if !s.mayHoldSeveral(msg.Body) || h.fromFeed || h.failure != "" || d.readerBeforeBody(msg, h).isProtobuf(msg.Body) {
		return b, false
	}
	switch body := bytes.TrimSpace(msg.Body); {
	case s.array != nil:
		// A row of a file has no array round it.
		b = s.atPath(body)
		isBatch = b.err == nil || !h.fromPublisher || s.array.value.kind == composite
	case s.isLines(body):
		b, isBatch = linesOf(body), true
	case body[0] == '[':
		b, isBatch = s.elementsOf(body), true
	}
	if len(b.bodies) > maxElements {
		b.err = fmt.Errorf("the message holds more than %d events", maxElements)
	}
	return b, isBatch
}

// readerBeforeBody gives the reader of the event that the subject or the headers name, if they do.
func (d *Decoder) readerBeforeBody(msg catalog.Message, h headers) *eventReader {
	if c, ok := d.envelope.(*cloudEvents); ok && c.readAttributes(msg.Header) && c.scanner.scanObject(c.attributes, &c.outer) == nil {
		return d.readers[c.declaredEnding(c.envelopeName(msg, h))]
	}
	return d.readers[d.outerName(msg, h)]
}

// isLines reports whether a body is not one JSON value, but has a line that is an object. If the first line opens a value, the
// others may be parts of that.
func (s *splitter) isLines(body []byte) bool {
	first, _, _ := bytes.Cut(body, []byte("\n"))
	if first = bytes.TrimSpace(first); len(first) == 0 || bytes.ContainsAny(first[len(first)-1:], "[{,") {
		return false
	}
	for line := range bytes.Lines(body) {
		if line[0] == '{' && len(line) < len(body) && bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")) && s.scanner.scanValue(line, nil) == nil {
			return s.scanner.scanValue(body, nil) != nil
		}
	}
	return false
}

func linesOf(body []byte) (b batch) {
	for line := range bytes.Lines(body) {
		if line = bytes.TrimSpace(line); len(line) > 0 && len(b.bodies) <= maxElements {
			b.bodies = append(b.bodies, line)
		}
	}
	return b
}

func (s *splitter) elementsOf(array []byte) (b batch) {
	s.scanner.element = func(element []byte) {
		if len(b.bodies) <= maxElements {
			b.bodies = append(b.bodies, element)
		}
	}
	b.err = s.scanner.scanValue(array, nil)
	s.scanner.element = nil
	return b
}

func (s *splitter) atPath(body []byte) (b batch) {
	if b.err = s.scanner.scanObject(body, &s.whole); b.err != nil {
		s.whole.clear()
		return b
	}
	array := s.array.value
	if array.kind != composite || array.raw[0] != '[' {
		return batch{err: fmt.Errorf("the message has no array at `%s`, which the source's `split` names: %s", s.path, quote(body))}
	}
	b = s.elementsOf(array.raw)
	if len(s.outer.children) == 0 {
		return b
	}
	// Each dead letter keeps a copy of the rest.
	start, rest := cap(body)-cap(array.raw), len(body)-len(array.raw)
	if start < 0 || start > rest || &body[start] != &array.raw[0] || rest >= maxOuterBytes || rest*len(b.bodies) > 4*maxMessageBytes {
		b.err = fmt.Errorf("fields are read from round `%s`, so that must be under %d bytes, under 64 MiB for all events together, and not in a string",
			s.path, maxOuterBytes)
		return b
	}
	b.outer = slices.Concat(body[:start], []byte("[]"), body[start+len(array.raw):])
	return b
}

// readOuter scans what the elements of a message share only once.
func (s *splitter) readOuter(outer []byte) {
	if s != nil && len(s.outer.children) > 0 && !bytes.Equal(outer, s.scanned) {
		if s.scanned = outer; s.scanner.scanObject(outer, &s.outer) != nil {
			s.outer.clear()
		}
	}
}
