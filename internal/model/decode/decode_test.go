package decode

import (
	"bytes"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const paymentBody = `{"type": "payment", "payment_id": "p-1048576", "order_id": "o-524288", "amount": 129.95, ` +
	`"paid_at": "2024-03-31T09:15:00.250Z", "method": "card"}`

type outcomeCase struct {
	name string
	msg  catalog.Message
	want string
}

func checkOutcomes(t *testing.T, spec catalog.Spec, cases []outcomeCase) {
	t.Helper()
	d := newDecoder(t, spec)
	for _, c := range cases {
		if got := outcome(spec, d.Decode(c.msg)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestTheSubjectNamesTheEventOrElseTheBody(t *testing.T) {
	checkOutcomes(t, shopSpec(), []outcomeCase{
		{"subject", message("events.order.eu", `{"type":"payment","order_id":"a","ref":1}`), "order"},
		{"body, last", message("events._", `{"order_id":"a","ref":1,"type":"order"}`), "order"},
		{"body, escaped", message("events", `{"ty\u0070e":"\u006frder","order_id":"a","ref":1}`), "order"},
		{"header", message("events.payment", `{"order_id":"a","ref":1}`, EventHeader, "order"), "order"},
		{"nested type", message("events._", `{"x":{"type":"order"}}`), "unknown_type"},
		{"another join's", message("events._", `{"type":"click"}`), "ignored"},
		{"another join's, malformed", message("events.click", `{`), "ignored"},
		{"unknown", message("events.refund", `{"type":"refund"}`), "unknown_type refund"},
		{"array", message("events._", `[1]`), "invalid"},
		{"empty", message("events.order", ``), "invalid order"},
		{"two objects", message("events._", paymentBody+paymentBody), "invalid"},
		{"unreadable row", message("events.payment", paymentBody, ErrorHeader, "3 cells"), "invalid payment"},
	})
}

func TestUnknownTypesCanBeIgnoredButNotRubbish(t *testing.T) {
	spec := shopSpec()
	spec.Sources[0].IgnoreUnknown = true
	checkOutcomes(t, spec, []outcomeCase{
		{"unknown", message("events._", `{"type":"refund"}`), "ignored"},
		{"rubbish", message("events._", `refund`), "invalid"},
	})
}

func TestTypeFromReplacesTheDefaultRule(t *testing.T) {
	const body = `{"order_id":"a","ref":1,"meta":{"kind":"order"}}`
	for _, from := range []definition.TypeFrom{{Token: 3}, {Header: "Kind"}, {Path: "meta.kind"}} {
		spec := shopSpec()
		spec.Sources[0].TypeFrom = from
		checkOutcomes(t, spec, []outcomeCase{
			{"named", message("shop.payment.order", body, "kind", "order"), "order"},
			{"unnamed", message("shop.payment", paymentBody), "unknown_type"},
		})
	}
}

func TestAnEventNeedsItsKeyAndID(t *testing.T) {
	payment := func(body string) catalog.Message { return message("events.payment", body) }
	long := strings.Repeat("x", maxKeyBytes-len("\x01a\x00\x01\x00"))
	checkOutcomes(t, shopSpec(), []outcomeCase{
		{"no key", payment(`{"payment_id":"1"}`), "no_key payment order_id"},
		{"null key", payment(`{"payment_id":"1","order_id":null}`), `no_key payment order_id {"order_id":null}`},
		{"no id", payment(`{"order_id":"a"}`), `no_key payment payment_id {"order_id":"a"}`},
		{"null id", payment(`{"order_id":7,"payment_id":null}`), `no_key payment payment_id {"order_id":"7"}`},
		{"bad field", payment(`{"payment_id":"\u0000","order_id":"a"}`), `invalid payment payment_id {"order_id":"a"}`},
		{"bad key", payment(`{"payment_id":"1","order_id":[]}`), "invalid payment order_id"},
		{"bad undeclared field", payment(`{"payment_id":"1","order_id":"a","x":"\u0000"}`), "payment"},
		{"longest id", payment(`{"order_id":"a","payment_id":"` + long + `"}`), "payment"},
		{"longer id", payment(`{"order_id":"a","payment_id":"x` + long + `"}`), `invalid payment payment_id {"order_id":"a"}`},
	})
}

func TestADeleteNeedsOnlyWhatNamesItsRow(t *testing.T) {
	spec := shopSpec()
	spec.Inputs[1].NeedsTime = true
	const named = `{"payment_id":"1","order_id":"a"`
	checkOutcomes(t, spec, []outcomeCase{
		{"in the body", message("events.payment", named+`,"_op":"delete"}`), "delete payment"},
		{"in a header", message("events.payment", named+`}`, "pgjoin-op", "delete"), "delete payment"},
		{"no time", message("events.payment", named+`,"_op":null}`), `invalid payment paid_at {"order_id":"a"}`},
		{"misspelt", message("events.payment", named+`,"_op":"remove"}`), `invalid payment _op {"order_id":"a"}`},
		{"bad header", message("events.payment", named+`}`, OpHeader, "x"), `invalid payment _op {"order_id":"a"}`},
		{"no id", message("events.payment", `{"order_id":"a","_op":"delete"}`), `no_key payment payment_id {"order_id":"a"}`},
		{"key is identity", message("events.order", `{"order_id":"a","_op":"delete"}`), "delete order"},
	})
	spec.Inputs[1].Event.ID = nil
	checkOutcomes(t, spec, []outcomeCase{
		{"no declared id", message("events.payment", named+`,"_op":"delete"}`), `invalid payment _op {"order_id":"a"}`},
	})
}

func TestANullClosesOnlyRoutesThatAreNotOuter(t *testing.T) {
	for _, c := range []struct {
		outer bool
		body  string
		want  [2]string
		fault catalog.Reason
	}{
		{body: `{"a":"x","b":"y","t":1}`, want: [2]string{"\x01x\x00", "\x01y\x00"}},
		{body: `{"a":null,"b":"y","t":1}`, want: [2]string{"", "\x01y\x00"}},
		{body: `{"a":"x","b":null,"t":1}`, want: [2]string{"\x01x\x00", ""}},
		{body: `{"a":null,"b":null,"t":1}`, fault: catalog.NoKey},
		{body: `{"a":"x","t":1}`, fault: catalog.NoKey},
		{body: `{"a":"x","b":"y","t":null}`, fault: catalog.Invalid},
		{outer: true, body: `{"a":null,"b":null,"t":1}`, want: [2]string{"\x00", ""}},
		{outer: true, body: `{"a":"x","b":"y","t":"NA"}`, want: [2]string{"\x01x\x00", ""}},
		{outer: true, body: `{"a":"x","b":"y"}`, fault: catalog.Invalid},
	} {
		spec := valueSpec(definition.Text)
		in := &spec.Inputs[0]
		in.Event.Fields, in.Event.Time, in.NeedsTime = fields("a:text", "b:text", "t:bigint"), "t", true
		in.Routes = []catalog.Route{{Key: []string{"a"}, Outer: c.outer}, {Key: []string{"b"}}}
		result := newDecoder(t, spec).Decode(message("events.e", c.body))
		var fault catalog.Reason
		if result.Rejection != nil {
			fault = result.Rejection.Reason
		}
		for i, key := range result.Event.Keys {
			if fault != c.fault || string(key) != c.want[i] || (key == nil) != (c.want[i] == "") {
				t.Errorf("%s, outer %v: key %d is %q with fault %q", c.body, c.outer, i, key, fault)
			}
		}
	}
}

func TestTheEmptyKeyIsNotNil(t *testing.T) {
	event := newDecoder(t, valueSpec(definition.JSONB)).Decode(valueMessage(`1`)).Event
	if event.Keys[0] == nil || len(event.Keys[0]) > 0 || event.Keys[1] != nil || event.ID != nil {
		t.Errorf("keys %#v, id %#v", event.Keys, event.ID)
	}
}

func TestTimeIsInTicks(t *testing.T) {
	for _, c := range []struct {
		typ   definition.Type
		value string
		want  int64
	}{
		{definition.Timestamptz, `"1970-01-01T01:00:01.5+01:00"`, 1_500_000},
		{definition.Date, `"1969-12-31"`, -86_400_000_000},
		{definition.Bigint, `-7`, -7},
	} {
		spec := valueSpec(c.typ)
		spec.Inputs[0].Event.Time = "v"
		d := newDecoder(t, spec)
		if event := d.Decode(valueMessage(c.value)).Event; !event.HasTime || event.Time != c.want {
			t.Errorf("%s gives time %d, %v", c.value, event.Time, event.HasTime)
		}
		if d.Decode(valueMessage("null")).Event.HasTime {
			t.Errorf("a null %s has a time", c.typ)
		}
	}
}

func TestADetailQuotesTheValueShortAndSafe(t *testing.T) {
	d := newDecoder(t, valueSpec(definition.Numeric))
	for msg, want := range map[*catalog.Message]string{
		new(valueMessage(`"five"`)):                             `"five" is not a number`,
		new(valueMessage("\"\xff\"")):                           `"\xff" is not valid UTF-8; if it comes from a file, name the file's encoding with --encoding`,
		new(valueMessage(`"` + strings.Repeat("é", 99) + `"`)):  `"` + strings.Repeat("é", 59) + "… is not a number",
		new(valueMessage("1\x00")):                              `the message is not JSON from byte 7: \x00}`,
		new(message("events.e", "", ErrorHeader, "a\x00 cell")): `a\x00 cell`,
	} {
		if got := d.Decode(*msg).Rejection.Detail; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnEventIsOneAllocationOfItsOwn(t *testing.T) {
	d := newDecoder(t, shopSpec())
	msg := message("events._", paymentBody)
	if n := testing.AllocsPerRun(100, func() { d.Decode(msg) }); n > 2 {
		t.Errorf("%v allocations", n)
	}
	first := d.Decode(msg).Event
	want := bytes.Join([][]byte{first.Fields, first.ID, first.Keys[0]}, nil)
	clear(msg.Body)
	d.Decode(message("events.payment", `{"payment_id":"z","order_id":"z"}`))
	if got := bytes.Join([][]byte{first.Fields, first.ID, first.Keys[0]}, nil); !bytes.Equal(got, want) {
		t.Errorf("the event changed from %q to %q", want, got)
	}
}

// A failure here means that rows already stored would be looked for in another partition.
func TestKeysAndPartitionsAreFrozen(t *testing.T) {
	spec := valueSpec(definition.Text)
	spec.Inputs[0].Event.Fields = fields("a:text", "b:bigint", "c:numeric", "d:date", "e:boolean")
	spec.Inputs[0].Routes[0].Key = []string{"a", "b", "c", "d", "e"}
	key := newDecoder(t, spec).Decode(message("events.e", `{"a":"é","b":-2,"c":10.50,"d":"2000-01-02","e":null}`)).Event.Keys[0]
	if want := "\x01é\x00" + "\x01\xff\xff\xff\xff\xff\xff\xff\xfe" + "\x0110.5\x00" + "\x01\x00\x00\x00\x01" + "\x00"; string(key) != want {
		t.Errorf("key %q, want %q", key, want)
	}
	// These are XXH64's published values.
	for key, hash := range map[string]uint64{"": 0xef46db3751d8e999, "a": 0xd24ec4f1a98c6e5b, "abc": 0x44bc2cf5ad770999} {
		for _, partitions := range []uint64{1, 7, 8, 1000} {
			if got := Partition([]byte(key), int(partitions)); uint64(got) != hash%partitions {
				t.Errorf("%q is in partition %d of %d", key, got, partitions)
			}
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	d := newDecoder(b, shopSpec())
	msg := message("events.payment", paymentBody)
	b.ReportAllocs()
	b.SetBytes(int64(len(msg.Body)))
	for b.Loop() {
		if result := d.Decode(msg); result.Rejection != nil {
			b.Fatal(result.Rejection)
		}
	}
}
