package decode

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// outside is a value that a message has beside its body. It stands in for a member.
type outside struct {
	definition.Outside
	member
}

func newOutside(from definition.Outside) *outside {
	o := &outside{Outside: from, member: member{name: string(from.NATS)}}
	if from.Rest {
		o.name = "the key"
	} else if from.Token > 0 {
		o.name = fmt.Sprintf("subject token %d", from.Token)
	} else if from.Header != "" {
		o.name = "header " + from.Header
	}
	return o
}

func (o *outside) read(msg catalog.Message) {
	text, found := o.textIn(msg)
	if o.value.kind = absent; found {
		o.text = appendQuoted(o.text[:0], text)
		o.value = value{codedString, o.text}
	}
}

func (o *outside) textIn(msg catalog.Message) (text string, found bool) {
	switch {
	case o.Rest:
		tokens := strings.SplitN(msg.Subject, ".", o.Token)
		return tokens[len(tokens)-1], len(tokens) == o.Token
	case o.Token > 0:
		text = subjectToken(msg.Subject, o.Token)
		return text, text != ""
	case o.NATS == definition.StoredAt:
		// A dead letter keeps no more than microseconds.
		return msg.StoredAt.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano), true
	case o.NATS == definition.Sequence:
		return strconv.FormatUint(msg.Seq, 10), true
	case o.NATS == definition.Element:
		return strconv.Itoa(max(msg.Element, 1)), true
	case o.NATS == definition.Subject:
		return msg.Subject, true
	}
	// Of several spellings the least counts, so that every worker takes the same.
	var spelling string
	for name, values := range msg.Header {
		if len(values) > 0 && strings.EqualFold(name, o.Header) && (!found || name < spelling) {
			spelling, text, found = name, values[0], true
		}
	}
	return text, found
}
