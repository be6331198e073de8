package decode

import (
	"net/url"
	"strings"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// The headers that the decoder reads, in any letter case.
const (
	// OpHeader, set to "delete", makes the message a delete.
	OpHeader = "Pgjoin-Op"
	// ErrorHeader says why a publisher could not read the row that the message stands for.
	ErrorHeader = "Pgjoin-Error"
	// EventHeader names the event, ahead of the source's own rule. It lets a publisher leave a body unchanged
	// where no subject of the source can carry the name.
	EventHeader = "Pgjoin-Event"
	// ISOHeader lists the keys whose dates a publisher rewrote as ISO 8601, so that a `format` given later for the
	// file's own spelling does not strand them.
	ISOHeader = "Pgjoin-Iso"
	// FeedHeader names the join whose published change the message is. Such a message is never input.
	FeedHeader = "Pgjoin-Feed"
)

// ISOKeys writes the value of ISOHeader.
func ISOKeys(keys []string) string {
	escaped := make([]string, len(keys))
	for i, key := range keys {
		escaped[i] = url.QueryEscape(key)
	}
	return strings.Join(escaped, ",")
}

// headers holds the values of the headers that matter.
type headers struct {
	op, failure, event, iso string
	// fromPublisher says that event is EventHeader's.
	fromPublisher bool
	fromFeed      bool
}

func (d *Decoder) readHeaders(msg catalog.Message) (h headers) {
	if len(msg.Header) == 0 {
		return h
	}
	var ownName string
	for name, values := range msg.Header {
		switch {
		case len(values) == 0:
		case strings.EqualFold(name, OpHeader):
			h.op = values[0]
		case strings.EqualFold(name, ErrorHeader):
			h.failure = values[0]
		case strings.EqualFold(name, FeedHeader):
			h.fromFeed = true
		case strings.EqualFold(name, ISOHeader):
			h.iso = values[0]
		case strings.EqualFold(name, EventHeader):
			h.event, h.fromPublisher = values[0], true
		case strings.EqualFold(name, d.naming.Header):
			ownName = values[0]
			if d.source.Envelope == definition.CloudEvents && strings.HasPrefix(strings.ToLower(name), attributePrefix) {
				ownName = attributeValue(ownName)
			}
		}
	}
	if h.event == "" {
		h.event = ownName
	}
	return h
}

// describeNaming says in words where the event's name is looked for.
func describeNaming(n definition.TypeFrom) string {
	switch {
	case n.Header != "":
		return "the header " + n.Header
	case n.Path == "":
		return "its subject"
	case n.Token == 0:
		return "the body's `" + n.Path + "`"
	}
	return "its subject or the body's `" + n.Path + "`"
}

// subjectToken returns the n-th token, counted from 1, or "" if there is none.
func subjectToken(subject string, n int) (token string) {
	for range n {
		token, subject, _ = strings.Cut(subject, ".")
	}
	return token
}

// NameReader finds the event's name in JSON bodies, as a Decoder would. It is for one goroutine.
type NameReader struct {
	scanner scanner
	body    member
	name    *member
}

// NewNameReader reads names at a dotted path.
func NewNameReader(path string) *NameReader {
	r := &NameReader{}
	r.name = r.body.path(path)
	return r
}

// Name returns "" for a body that has no name or is not a JSON object.
func (r *NameReader) Name(body []byte) string {
	if r.scanner.scanObject(body, &r.body) != nil {
		return ""
	}
	return string(nameIn(r.name, &r.scanner.name))
}

// nameIn returns a member's value as a name, which is empty unless the value is a scalar.
func nameIn(m *member, scratch *[]byte) []byte {
	v := m.value
	if v.kind == absent || v.kind == null || v.kind == composite {
		return nil
	}
	text, err := v.text(scratch)
	if err != nil {
		return v.raw
	}
	return text
}
