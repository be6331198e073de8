package publish

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/pgjoin/pgjoin/internal/model/decode"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

// outsideField is one that producers send in the subject or in a header. A file has it under the field's name.
type outsideField struct {
	definition.Field
	reader *decode.NameReader
}

// outsideFields lists those of a source by event.
func outsideFields(source definition.Source, joins []procedures.Entry) map[string][]outsideField {
	all := map[string][]outsideField{}
	for _, join := range joins {
		for _, input := range join.Spec.Inputs {
			name := input.Event.Name
			for _, f := range input.Event.Fields {
				known := slices.ContainsFunc(all[name], func(other outsideField) bool { return other.Outside == f.Outside })
				if input.Event.Source == source.Name && (f.Outside.Token > 0 || f.Outside.Header != "") && !known {
					all[name] = append(all[name], outsideField{f, decode.NewNameReader(f.Name)})
				}
			}
		}
	}
	return all
}

// moveOut copies a row's values to where the decoder will look for them. A row that cannot be sent so becomes a dead letter.
func (o *outlet) moveOut(msg *nats.Msg, event string) {
	if len(o.outside[event]) == 0 {
		return
	}
	header := nats.Header{}
	maps.Copy(header, msg.Header)
	msg.Header = header
	for _, f := range o.outside[event] {
		if cause := o.place(msg, f, f.reader.Name(msg.Data)); cause != "" && header.Get(decode.ErrorHeader) == "" {
			header.Set(decode.ErrorHeader, cause)
		}
	}
}

// place says why a value has no place, if it has none.
func (o *outlet) place(msg *nats.Msg, f outsideField, value string) (cause string) {
	n := f.Outside.Token
	switch {
	case n == 0 && (strings.ContainsAny(value, "\r\n") || value != strings.TrimSpace(value)):
		return fmt.Sprintf("%s is read from a header, which cannot hold %.60q", f.Name, value)
	case n == 0:
		if value != "" {
			msg.Header[f.Outside.Header] = []string{value}
		}
		return ""
	case value == "":
		return fmt.Sprintf("%s is read from token %d of the subject, and the row has no %[1]s to put there", f.Name, n)
	case f.Outside.Rest && !slices.ContainsFunc(strings.Split(value, "."), func(token string) bool { return token == "" || asToken(token) != token }):
		msg.Subject = strings.Join(append(strings.Split(msg.Subject+"."+filler, ".")[:n-1], value), ".")
		return ""
	case asToken(value) != value:
		return fmt.Sprintf("%s is read from the subject, which cannot hold %.60q", f.Name, value)
	}
	subject := withToken(msg.Subject+strings.Repeat("."+filler, max(n-1-strings.Count(msg.Subject, "."), 0)), n, value)
	if len(overlaps([]string{subject}, o.stored)) == 0 || len(overlaps([]string{subject}, o.source.Subjects)) == 0 {
		return fmt.Sprintf("%s would make the subject %s, which source %s does not read", f.Name, subject, o.source.Name)
	}
	msg.Subject = subject
	return ""
}
