package decode

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
)

const decimalSchema = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`

func change(op, table, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"table":%q,"lsn":7},"op":%q,"ts_ms":1}`, before, after, table, op)
}

// withSchema is the insert of a row whose one column, v, is described by column.
func withSchema(column, value string) string {
	return `{"schema":{"fields":[{"field":"after","fields":[{"field":"v",` + column + `}]}]},"payload":` +
		change("c", "e", "null", `{"v":`+value+`}`) + `}`
}

func enveloped(spec catalog.Spec, envelope definition.Envelope) catalog.Spec {
	spec.Sources[0].Envelope = envelope
	return spec
}

// keyOrDetail shows what a message of valueSpec became.
func keyOrDetail(t *testing.T, spec catalog.Spec, msg catalog.Message) string {
	result := newDecoder(t, spec).Decode(msg)
	if result.Rejection != nil {
		return result.Rejection.Detail
	}
	return string(EventKey(spec.Inputs[0], result.Event))
}

func TestCloudEventsAreReadInEveryMode(t *testing.T) {
	const row = `{"order_id":"a","ref":1}`
	structured := func(eventType, rest string) catalog.Message {
		return message("shop.payment", `{"specversion":"1.0","type":"`+eventType+`"`+rest+`}`)
	}
	checkOutcomes(t, enveloped(shopSpec(), definition.CloudEvents), []outcomeCase{
		{"whole type", structured("order", `,"data":`+row), "order"},
		{"last segment", structured("com.shop.order", `,"data":`+row), "order"},
		{"base64", structured("order", `,"data_base64":"`+base64.StdEncoding.EncodeToString([]byte(row))+`"`), "order"},
		{"JSON in a string", structured("order", fmt.Sprintf(`,"data":%q`, row)), "order"},
		{"binary", message("shop.x", row, "Ce-Specversion", "1.0", "CE-TYPE", "com.shop.order"), "order"},
		{"delete", structured("order", `,"data":{"order_id":"a","_op":"delete"}`), "delete order"},
		{"another join's", structured("com.shop.click", `,"data":"<x/>"`), "ignored"},
		{"unknown", structured("com.shop.reorder", ""), "unknown_type com.shop.reorder"},
		{"no data", structured("order", ""), "no_key order order_id"},
		{"bad base64", structured("order", `,"data_base64":"*"`), "invalid order"},
		{"not JSON", message("shop.x", "<x/>", "ce-type", "order"), "invalid order"},
		{"no envelope", message("shop.order", row), "invalid"},
		{"a file's row", message("shop.x", row, EventHeader, "order"), "order"},
	})
}

func TestFromReachesACloudEventsAttributes(t *testing.T) {
	spec := enveloped(valueSpec(definition.Text), definition.CloudEvents)
	spec.Inputs[0].Event.Fields[0].From = []string{"$.id", "id", "$.data.id"}
	for _, msg := range []catalog.Message{
		message("x", `{"specversion":"1.0","type":"e","id":"é","data":{"id":2}}`),
		message("x", `{"id":2}`, "ce-type", "e", "ce-id", "%C3%A9"),
	} {
		if got := keyOrDetail(t, spec, msg); got != `{"v":"é 2 2"}` {
			t.Errorf("%s gives %s", msg.Body, got)
		}
	}
}

func TestDebeziumChangesBecomeEvents(t *testing.T) {
	const old, keyless = `{"payment_id":"1","order_id":"a","amount":5}`, `{"payment_id":"1","order_id":"","amount":null}`
	payment := func(op, before, after string) catalog.Message {
		return message("db", change(op, "payment", before, after))
	}
	checkOutcomes(t, enveloped(shopSpec(), definition.Debezium), []outcomeCase{
		{"insert", payment("c", "null", old), "payment"},
		{"wrapped snapshot", message("db", `{"schema":null,"payload":`+change("r", "payment", "null", old)+`}`), "payment"},
		{"update", payment("u", old, `{"payment_id":1,"order_id":"a"}`), "payment"},
		{"update without the old row", payment("u", "null", old), "payment"},
		{"update without the old key", payment("u", keyless, old), "payment"},
		{"new key", payment("u", old, `{"payment_id":"1","order_id":"b"}`), `move payment from {"order_id":"a"}`},
		{"new id", payment("u", old, `{"payment_id":"2","order_id":"a"}`), `move payment from {"order_id":"a"}`},
		{"new id where the key is the identity",
			message("db", change("u", "order", `{"order_id":"a","ref":1}`, `{"order_id":"a","ref":2}`)), "order"},
		{"delete", payment("d", old, "null"), "delete payment"},
		{"delete with a bad amount", payment("d", `{"payment_id":"1","order_id":"a","amount":"?"}`, "null"), "delete payment"},
		{"delete by an empty key", payment("d", `{"payment_id":"1","order_id":"","amount":5}`, "null"), "delete payment"},
		{"tombstone", message("db", ""), "ignored"},
		{"wrapped tombstone", message("db", `{"schema":null,"payload":null}`), "ignored"},
		{"heartbeat", message("db", `{"schema":{},"payload":{"ts_ms":1}}`), "ignored"},
		{"transaction", message("db", `{"status":"BEGIN","id":"1","event_count":null}`), "ignored"},
		{"flattened row", message("db", `{"ts_ms":1,"order_id":"a"}`), "invalid"},
		{"a file's row", message("db", old, EventHeader, "payment"), "payment"},
		{"truncate", payment("t", "null", "null"), "invalid payment"},
		{"another join's truncate", message("db", change("t", "click", "null", "null")), "ignored"},
		{"unknown table", message("db", change("c", "refund", "null", old)), "unknown_type refund"},
	})
}

func TestADeleteWithoutItsKeyNamesTheReplicaIdentity(t *testing.T) {
	spec := enveloped(shopSpec(), definition.Debezium)
	spec.Inputs[1].Routes = []catalog.Route{{Key: []string{"order_id"}, Outer: true}}
	for _, before := range []string{`null`, `{"payment_id":"1"}`, `{"payment_id":"1","order_id":null}`,
		`{"payment_id":"1","order_id":"","amount":"AA==","paid_at":"1970-01-01T00:00:00.000000Z"}`} {
		r := newDecoder(t, spec).Decode(message("db", change("d", "payment", before, "null"))).Rejection
		if r == nil || r.Reason != catalog.NoKey || !strings.Contains(r.Detail, "REPLICA IDENTITY FULL") {
			t.Errorf("%s: got %v", before, r)
		}
	}
}

func TestDebeziumsEncodingsAreTranslated(t *testing.T) {
	bare := func(value string) string { return change("c", "e", "null", `{"v":`+value+`}`) }
	timeType := func(name, value string) string { return withSchema(`"name":"io.debezium.time.`+name+`"`, value) }
	for _, c := range []struct {
		typ        definition.Type
		body, want string
	}{
		{definition.Numeric, withSchema(decimalSchema, `"MDk="`), `:123.45}`},
		{definition.Text, withSchema(decimalSchema, `"/zg="`), `:"-2.00"}`},
		{definition.Numeric, withSchema(decimalSchema, `"1234"`), `:-26588.24}`},
		{definition.Numeric, withSchema(decimalSchema, `1.5`), `:1.5}`},
		{definition.Numeric, bare(`{"scale":3,"value":"MDk="}`), `:12.345}`},
		{definition.Numeric, bare(`"12.50"`), `:12.5}`},
		{definition.Numeric, bare(`"MDk="`), "decimal.handling.mode"},
		{definition.Date, timeType("Date", "19813"), `:"2024-03-31"}`},
		{definition.Date, bare("19813"), `:"2024-03-31"}`},
		{definition.Bigint, timeType("Date", "19813"), `:19813}`},
		{definition.Timestamptz, timeType("Timestamp", "1711876500250"), `:"2024-03-31T09:15:00.25+00:00"}`},
		{definition.Timestamptz, timeType("MicroTimestamp", "-1"), `:"1969-12-31T23:59:59.999999+00:00"}`},
		{definition.Timestamptz, timeType("NanoTimestamp", "1711876500000001000"), `:"2024-03-31T09:15:00.000001+00:00"}`},
		{definition.Timestamptz, timeType("MicroTimestamp", "9223372036825200000"), `:"infinity"}`},
		{definition.Timestamptz, timeType("MicroTimestamp", "9223372036825200001"), "years 1 to 9999"},
		{definition.Timestamptz, bare(`"-infinity"`), `:"-infinity"}`},
		{definition.Date, bare(`"infinity"`), `:"infinity"}`},
		{definition.Date, timeType("Date", "-2147472691"), `:"-infinity"}`},
		{definition.Date, bare(`"2024-03-31Z"`), `:"2024-03-31"}`},
		{definition.JSONB, bare(strings.ReplaceAll(fmt.Sprintf("%d", []byte(unavailable)), " ", ", ")), "REPLICA IDENTITY FULL"},
		{definition.JSONB, bare(`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`), "REPLICA IDENTITY FULL"},
		{definition.Timestamptz, bare("1711876500250"), "`format`"},
		{definition.JSONB, withSchema(`"name":"io.debezium.data.Json"`, `"{"`), "not JSON"},
		{definition.Text, bare(`"` + unavailable + `"`), "REPLICA IDENTITY FULL"},
		{definition.Text, bare(`"` + base64.StdEncoding.EncodeToString([]byte(unavailable)) + `"`), "REPLICA IDENTITY FULL"},
		{definition.JSONB, bare(`["` + unavailable + `"]`), "REPLICA IDENTITY FULL"},
	} {
		if got := keyOrDetail(t, enveloped(valueSpec(c.typ), definition.Debezium), message("db", c.body)); !strings.Contains(got, c.want) {
			t.Errorf("%s from %s: got %s, want %s", c.typ, c.body, got, c.want)
		}
	}
}

func TestAPathIntoAColumnMeetsItsPlaceholder(t *testing.T) {
	d := newDecoder(t, specOf(t, "envelope: debezium", "id: v, fields: {v: {type: bigint, from: doc.0}}"))
	for doc, want := range map[string]string{`"[7]"`: "7", `"` + unavailable + `"`: `"` + unavailable + `" is Debezium's…`} {
		expectRead(t, d, message("db", `{"op": "c", "source": {"collection": "e"}, "after": {"doc": `+doc+`}}`), want)
	}
}
