package decode

import (
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// fields reads declarations such as "order_id:text".
func fields(declarations ...string) []definition.Field {
	var all []definition.Field
	for _, declaration := range declarations {
		name, typ, _ := strings.Cut(declaration, ":")
		all = append(all, definition.Field{Name: name, Type: definition.Type(typ)})
	}
	return all
}

// shopSpec joins orders and payments, on a source that also carries another join's clicks.
func shopSpec() catalog.Spec {
	byOrder := []catalog.Route{{Key: []string{"order_id"}}}
	return catalog.Spec{
		Sources: []definition.Source{{Name: "shop", Events: []string{"order", "payment", "click"}}},
		Lanes:   []catalog.Lane{{Source: "shop", Inputs: []int{0, 1}}},
		Inputs: []catalog.Input{
			{Routes: byOrder, KeyIsIdentity: true, Event: definition.Event{
				Name: "order", Source: "shop", ID: []string{"ref"},
				Fields: fields("order_id:text", "ref:bigint"),
			}},
			{Routes: byOrder, Event: definition.Event{
				Name: "payment", Source: "shop", ID: []string{"payment_id"}, Time: "paid_at",
				Fields: fields("payment_id:text", "order_id:text", "amount:numeric", "paid_at:timestamptz"),
			}},
		},
	}
}

// valueSpec has one event, e, with one field, v, which is the key if it can be.
func valueSpec(typ definition.Type) catalog.Spec {
	route := catalog.Route{Key: []string{"v"}, Outer: true}
	if typ == definition.JSONB {
		route.Key = nil
	}
	return catalog.Spec{
		Sources: []definition.Source{{Name: "s", Events: []string{"e"}}},
		Lanes:   []catalog.Lane{{Source: "s", Inputs: []int{0}}},
		Inputs: []catalog.Input{{
			Routes: []catalog.Route{route},
			Event:  definition.Event{Name: "e", Source: "s", Fields: fields("v:" + string(typ))},
		}},
	}
}

func newDecoder(t testing.TB, spec catalog.Spec) *Decoder {
	t.Helper()
	d, err := New(spec, spec.Lanes[0])
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// message takes headers as names and values in turn.
func message(subject, body string, headers ...string) catalog.Message {
	msg := catalog.Message{Subject: subject, Body: []byte(body), Header: map[string][]string{}}
	for i := 0; i < len(headers); i += 2 {
		msg.Header[headers[i]] = []string{headers[i+1]}
	}
	return msg
}

func valueMessage(json string) catalog.Message { return message("events.e", `{"v":`+json+`}`) }

func outcome(spec catalog.Spec, result Result) string {
	switch r := result.Rejection; {
	case result.Ignored:
		return "ignored"
	case r != nil:
		return strings.Join(strings.Fields(string(r.Reason)+" "+r.Event+" "+r.Field+" "+string(r.Key)), " ")
	case result.Vacated != nil:
		input := spec.Inputs[result.Vacated.Input]
		return "move " + input.Event.Name + " from " + string(EventKey(input, *result.Vacated))
	case result.Event.Delete:
		return "delete " + spec.Inputs[result.Event.Input].Event.Name
	}
	return spec.Inputs[result.Event.Input].Event.Name
}

// specOf takes a source's keys and an event's, for an event named e that has no key.
func specOf(t testing.TB, source, event string) catalog.Spec {
	t.Helper()
	text := "sources: {default: {" + source + "}}\nevents: {e: {" + event + "}}\njoins: {j: {query: table e}}"
	def, err := definition.Parse("testdata/joins.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return catalog.Spec{
		Versions: catalog.Versions{Wire: 2}, Sources: def.Sources, Lanes: []catalog.Lane{{Source: "default", Inputs: []int{0}}},
		Inputs: []catalog.Input{{Event: def.Events[0], Routes: []catalog.Route{{}}}},
	}
}

// readAll gives each event of a message as the JSON of its fields, or as the cause of its dead letter.
func readAll(d *Decoder, msg catalog.Message) string {
	var lines []string
	for _, element := range d.Elements(msg) {
		switch result := d.Decode(element); {
		case result.Ignored:
			lines = append(lines, "ignored")
		case result.Rejection != nil:
			lines = append(lines, result.Rejection.Detail)
		default:
			var values []string
			for _, f := range d.readers["e"].fields {
				if f.typ == definition.JSONB && f.state == fieldSet {
					values = append(values, string(f.encoded[1:]))
				} else {
					values = append(values, string(appendJSONValue(nil, f)))
				}
			}
			lines = append(lines, strings.Join(values, " "))
		}
	}
	return strings.Join(lines, " | ")
}

// expectRead takes the start of what readAll gives, if that ends in an ellipsis.
func expectRead(t *testing.T, d *Decoder, msg catalog.Message, want string) {
	t.Helper()
	start, isStart := strings.CutSuffix(want, "…")
	if got := readAll(d, msg); got != want && (!isStart || !strings.HasPrefix(got, start)) {
		t.Errorf("%.200q\n got %s\nwant %s", msg.Body, got, want)
	}
}
