package decode

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

const attributePrefix = "ce-"

// These are HTTP's, in which a backslash stands before any character that is meant as it is.
var (
	quotedString = regexp.MustCompile(`^"(?:\\.|[^"\\])*"$`)
	quotedPair   = regexp.MustCompile(`\\(.)`)
)

// cloudEvents reads CloudEvents 1.0 with JSON data, in structured or binary mode.
type cloudEvents struct {
	*Decoder
	version, data, base64 *member
	// attributes holds a binary event's headers as JSON, and row holds data that had to be decoded.
	attributes, row []byte
}

func newCloudEvents(d *Decoder) *cloudEvents {
	return &cloudEvents{
		Decoder: d, version: d.outer.child("specversion"), data: d.outer.child("data"), base64: d.outer.child("data_base64"),
	}
}

func (c *cloudEvents) decode(msg catalog.Message, h headers) Result {
	outer, isBinary := msg.Body, c.readAttributes(msg.Header)
	if isBinary {
		outer = c.attributes
	}
	if err := c.scanner.scanObject(outer, &c.outer); err != nil {
		return invalid("", err.Error())
	}
	if !isBinary && c.version.value.kind == absent {
		return c.bareRow(msg, h, "the message is not a CloudEvent, since it has no specversion and no ce- headers")
	}
	reader, result := c.reader(c.declaredEnding(c.envelopeName(msg, h)))
	if reader == nil {
		return result
	}

	row := msg.Body
	if !isBinary {
		var ok bool
		if row, ok = c.structuredData(); !ok {
			return invalid(reader.name, "the CloudEvent's data_base64 is not base64: "+quote(c.base64.value.raw))
		}
	}
	if len(row) == 0 && reader.protobuf == nil {
		row = []byte("{}")
	}
	row, err := c.scanBody(reader, row)
	if err == nil && len(c.data.children) > 0 {
		// A path through $.data then means the same in every mode.
		err = c.scanner.scanObject(row, c.data)
	}
	if err != nil {
		return invalid(reader.name, "in the CloudEvent's data, "+err.Error())
	}
	return c.event(reader, h)
}

// readAttributes reports whether the headers make the message a binary CloudEvent.
func (c *cloudEvents) readAttributes(header map[string][]string) (isBinary bool) {
	out := append(c.attributes[:0], '{')
	for name, values := range header {
		name = strings.ToLower(name)
		if len(values) == 0 {
			continue
		}
		text := values[0]
		if name == "content-type" && strings.HasPrefix(strings.ToLower(text), "application/cloudevents") {
			return false
		}
		attribute, ok := strings.CutPrefix(name, attributePrefix)
		if !ok {
			continue
		}
		if isBinary {
			out = append(out, ',')
		}
		out, isBinary = appendJSONString(append(appendJSONString(out, attribute), ':'), attributeValue(text)), true
	}
	c.attributes = append(out, '}')
	return isBinary
}

// attributeValue reads a header's value as the bindings say: it is unquoted, and then percent-decoded once.
func attributeValue(text string) string {
	if strings.HasPrefix(text, `"`) && quotedString.MatchString(text) {
		text = quotedPair.ReplaceAllString(text[1:len(text)-1], "$1")
	}
	// Not every producer encodes its percent signs.
	if unescaped, err := url.PathUnescape(text); err == nil && utf8.ValidString(unescaped) {
		return unescaped
	}
	return text
}

// declaredEnding gives the longest run of a type's last segments that names an event, or else the whole type.
func (c *cloudEvents) declaredEnding(eventType string) string {
	for ending := eventType; ; {
		if _, declared := c.readers[ending]; declared {
			return ending
		}
		i := strings.IndexAny(ending, "./:")
		if i < 0 {
			return eventType
		}
		ending = ending[i+1:]
	}
}

// structuredData gives the JSON that data or data_base64 holds, which is empty if there is none.
func (c *cloudEvents) structuredData() (row []byte, ok bool) {
	if encoded := c.base64.value; encoded.kind > null {
		text, err := encoded.text(&c.scratch)
		if err == nil {
			c.row, err = base64.StdEncoding.AppendDecode(c.row[:0], text)
		}
		return c.row, err == nil
	}
	data := c.data.value
	if data.kind <= null {
		return nil, true
	}
	if text, err := data.text(&c.row); err == nil {
		return text, true
	}
	return data.raw, true
}
