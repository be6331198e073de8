package decode

import (
	"bytes"
	"encoding/base64"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const (
	paymentType = "protobuf: {file: shop.proto, message: shop.Payment}"
	fullPayment = `{"id": "p\"1", "cents": "-9007199254740993", "method": "CARD", "paid_at": "2024-03-31T09:15:00.25Z", "refunded": false,
		"lines": [{"sku": "a", "quantity": -2}, {"parts": [{}]}], "notes": {"-1": "é"}, "first": {"sku": "b"}, "account": "18446744073709551615",
		"codes": [1, -1], "fee": 0.1, "receipt": "AP8=", "extra": {"color": "red"}, "took": "1.5s", "rate": 1e-7, "tries": 4294967295, "shift": -3}`
)

func paymentDescriptor(t testing.TB) protoreflect.MessageDescriptor {
	message, _, err := specOf(t, "", paymentType).Inputs[0].Event.Protobuf.Load()
	testenv.Must(t, err)
	return message
}

func encodePayment(t testing.TB, json string) string {
	message := dynamicpb.NewMessage(paymentDescriptor(t))
	testenv.Must(t, protojson.Unmarshal([]byte(json), message))
	encoded, err := proto.Marshal(message)
	testenv.Must(t, err)
	return string(encoded)
}

func TestProtobufValuesReadAsSQLWouldHaveThem(t *testing.T) {
	d := newDecoder(t, specOf(t, "", paymentType))
	expectRead(t, d, message("events.e", encodePayment(t, fullPayment)),
		`"p\"1" -9007199254740993 "CARD" "2024-03-31T09:15:00.25+00:00" false `+
			`[{"sku":"a","quantity":-2,"parts":[]},{"sku":"","quantity":0,"parts":[{"sku":"","quantity":0,"parts":[]}]}] {"-1":"é"} `+
			`{"sku":"b","quantity":0,"parts":[]} null 18446744073709551615 [1,-1] 0.1 "AP8=" {"color":"red"} "1.500s" 1e-07 4294967295 -3`)
	expectRead(t, d, message("events.e", ""), `"" 0 "METHOD_UNKNOWN" null null [] {} null null null [] null "" null null 0 0 0`)
}

func TestProtobufPathsUnknownFieldsAndBadBytes(t *testing.T) {
	const event = paymentType + `, fields: {id: text, method: text, sku: {type: text, from: first.sku}, n: {type: bigint, from: lines.0.quantity},
  color: {type: text, from: extra.color}, note: {type: text, from: notes.-1}}`
	d := newDecoder(t, specOf(t, "", event))
	const all, none, fault = `"p\"1" "CARD" "b" -2 "red" "é"`, ` null null null null`, "the message is not a Protobuf shop.Payment: "
	full := encodePayment(t, fullPayment)
	lines := "\n[" + string(bytes.Repeat([]byte("\n{}"), 30)) + "]"
	for body, want := range map[string]string{
		full:                                all,
		full + "\xa0\x06\x01":               all,
		"\x18\x07":                          `"" "7"` + none,
		lines:                               `"\n{}\n{}…`,
		`{"id": "as JSON"}`:                 `"as JSON" null` + none,
		full[:len(full)-1]:                  fault + "its bytes are cut short or malformed…",
		"\x72\x07\x0a\x05\x0a\x01k\x08\x01": fault + "it is malformed…",
		"\x08\x01":                          fault + "field 1 is not of the type of id",
		"\x0a\x01\xff":                      `"\xff" is not valid UTF-8…`,
	} {
		expectRead(t, d, message("events.e", body), want)
	}
	cloud := newDecoder(t, specOf(t, "envelope: cloudevents", event))
	expectRead(t, cloud, message("events.x", lines, "ce-specversion", "1.0", "ce-type", "e"), `"\n{}\n{}…`)
	expectRead(t, cloud, message("events.x", full, "ce-specversion", "1.0", "ce-type", "e"), all)
	expectRead(t, cloud, message("events.x", `{"specversion": "1.0", "type": "e", "data_base64": "`+base64.StdEncoding.EncodeToString([]byte(full))+`"}`), all)
}

// FuzzProtobuf has the library read the same bytes, and the JSON that was made of them.
func FuzzProtobuf(f *testing.F) {
	full := encodePayment(f, fullPayment)
	for _, seed := range []string{full, full + full, full + encodePayment(f, `{"email": "a", "rate": "NaN"}`), "\x58\x01\x5a\x01\x02", "\xa3\x06\xa4\x06"} {
		f.Add([]byte(seed))
	}
	d, descriptor := newDecoder(f, specOf(f, "", paymentType)), paymentDescriptor(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		d.Decode(message("events.e", string(body)))
		unmarshal := func(into proto.Message) error {
			return withoutPanic(func() error {
				return proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: 100}.Unmarshal(body, into)
			})
		}
		text, err := d.readers["e"].protobuf.toJSON(body)
		if err != nil {
			// Whatever the library writes must be read.
			if known := dynamicpb.NewMessage(descriptor); unmarshal(known) == nil {
				if _, unfit := protojson.Marshal(known); unfit == nil {
					clean, _ := proto.Marshal(known)
					_, err = d.readers["e"].protobuf.toJSON(clean)
					testenv.Must(t, err)
				}
			}
			return
		}
		testenv.Must(t, new(scanner).scanObject(text, &member{}))
		want, got := dynamicpb.NewMessage(descriptor), dynamicpb.NewMessage(descriptor)
		// protojson takes no bare NaN, no bad UTF-8 and no key twice.
		if unmarshal(want) != nil || protojson.Unmarshal(text, got) != nil || proto.Equal(got, want) {
			return
		}
		// JSON has one null, whichever number stood for it.
		if own, err := protojson.Marshal(want); err == nil && protojson.Unmarshal(own, want) == nil && !proto.Equal(got, want) {
			t.Fatalf("%s\n got %v\nwant %v", text, got, want)
		}
	})
}

// BenchmarkProtobuf decodes the same fields of one message in both forms.
func BenchmarkProtobuf(b *testing.B) {
	const json = `{"id": "p-00012345", "cents": 7000, "method": "CARD", "paid_at": "2024-03-31T09:15:00.25Z", "refunded": false, "receipt": "AP8="}`
	for name, body := range map[string]string{"json": json, "protobuf": encodePayment(b, json)} {
		b.Run(name, func(b *testing.B) {
			d := newDecoder(b, specOf(b, "", paymentType+", fields: {id: text, cents: bigint, method: text, paid_at: timestamptz}"))
			for msg := message("events.e", body); b.Loop(); {
				if result := d.Decode(msg); result.Rejection != nil {
					b.Fatal(result.Rejection)
				}
			}
		})
	}
}
